// Package program runs the built kubelet-ready for tests.
package program

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Process is a program that a test started. It is killed when the test ends.
type Process struct {
	*exec.Cmd
	Out, Log fixture.Buffer
	// Done is closed when the process has exited.
	Done chan struct{}

	tb testing.TB
}

// Command prepares a process that inherits no setting of kubelet-ready's.
func Command(tb testing.TB, name string, args ...string) *Process {
	p := &Process{Cmd: exec.CommandContext(tb.Context(), name, args...), Done: make(chan struct{}), tb: tb}
	p.Stdout, p.Stderr, p.Env = &p.Out, &p.Log, []string{"PATH=" + os.Getenv("PATH"), RaceSettings}
	return p
}

// Go starts the process.
func (p *Process) Go() *Process {
	p.tb.Helper()
	fixture.Must(p.tb, p.Start())
	go func() {
		defer close(p.Done)
		_ = p.Wait() // Status has the outcome
	}()
	p.tb.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.Done
		WantNoRace(p.tb, p.Log.String())
		if p.tb.Failed() {
			p.tb.Logf("%s\n%s%s", p.Args, p.Out.String(), p.Log.String())
		}
	})
	return p
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.Done:
		return false
	default:
		return true
	}
}

// Exits waits for the process, which must exit with the given status.
func (p *Process) Exits(want int) *Process {
	p.tb.Helper()
	fixture.Eventually(p.tb, "the process to exit", func() bool { return !p.Running() })
	if got := p.ProcessState.ExitCode(); got != want {
		p.tb.Fatalf("exit status %d, want %d", got, want)
	}
	return p
}

// Logs waits for text on standard error. The process must still be running.
func (p *Process) Logs(text string) *Process {
	p.tb.Helper()
	fixture.Eventually(p.tb, "the log to show "+text, func() bool {
		return strings.Contains(p.Log.String(), text) || !p.Running()
	})
	if !p.Running() {
		p.tb.Fatalf("the process exited, but should be waiting with %s", text)
	}
	return p
}

// Signal sends the process a signal.
func (p *Process) Signal(signal syscall.Signal) *Process {
	p.tb.Helper()
	fixture.Must(p.tb, p.Process.Signal(signal))
	return p
}

// Report waits for the process and decodes its standard output.
func (p *Process) Report() (r probe.Report) {
	p.tb.Helper()
	fixture.Eventually(p.tb, "the process to exit", func() bool { return !p.Running() })
	fixture.Must(p.tb, json.Unmarshal([]byte(p.Out.String()), &r))
	return r
}

// PeakMiB returns the most memory that the running process has held resident.
func (p *Process) PeakMiB() float64 {
	p.tb.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	fixture.Must(p.tb, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	fixture.Must(p.tb, err)
	return kibibytes / 1024
}
