//go:build e2e

package cluster

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	deadline = 2 * time.Minute
	logTail  = 15
)

// Bin returns the path of a Kubernetes program, such as kubectl, or of etcd.
func Bin(name string) string { return filepath.Join(os.Getenv("E2E_BIN"), name) }

// Eventually polls until done is true, and fails the test after two minutes.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	within(tb, deadline, what, done)
}

func within(tb testing.TB, limit time.Duration, what string, done func() bool) {
	tb.Helper()
	start := time.Now()
	for !done() {
		waited := time.Since(start)
		if waited > limit {
			tb.Fatalf("gave up after %v waiting for %s", limit, what)
		}
		time.Sleep(min(5*time.Millisecond+waited/10, 100*time.Millisecond))
	}
}

// Run runs a program to its end and returns its standard output, trimmed.
// Any exit status but 0 fails the test.
func Run(tb testing.TB, name string, args ...string) string {
	tb.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// WriteFile writes a file that only its owner can read, making the directories
// above it, and returns its path.
func WriteFile(tb testing.TB, path string, data []byte) string {
	tb.Helper()
	check(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	check(tb, os.WriteFile(path, data, 0o600))
	return path
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// daemon is a component that can be started and killed many times. It is
// killed when the test ends, and the end of its log is shown if that failed.
type daemon struct {
	tb         testing.TB
	name, log  string
	cloneflags uintptr

	process *os.Process // nil while it is stopped
	exited  chan struct{}
}

func newDaemon(tb testing.TB, dir, name string) *daemon {
	d := &daemon{tb: tb, name: name, log: filepath.Join(dir, name+".log")}
	tb.Cleanup(func() {
		d.kill()
		showOnFailure(tb, d.log)
	})
	return d
}

func showOnFailure(tb testing.TB, path string) {
	if !tb.Failed() {
		return
	}
	if log, _ := os.ReadFile(path); len(log) > 0 {
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		tb.Logf("%s ends:\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-logTail):], "\n"))
	}
}

func (d *daemon) start(path string, args ...string) {
	d.tb.Helper()
	if d.running() {
		d.tb.Fatalf("%s is already running", d.name)
	}
	log, err := os.OpenFile(d.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(d.tb, err)
	defer func() { _ = log.Close() }()

	cmd := exec.CommandContext(context.Background(), path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: d.cloneflags}
	if err := cmd.Start(); err != nil {
		d.tb.Fatalf("start %s, which test/e2e/run installs: %v", d.name, err)
	}
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

func (d *daemon) running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.process != nil
	}
}

// await is Eventually, but fails at once if the daemon exits.
func (d *daemon) await(what string, done func() bool) {
	d.tb.Helper()
	Eventually(d.tb, what, func() bool {
		d.tb.Helper()
		if !d.running() {
			d.tb.Fatalf("waiting for %s: %s is not running", what, d.name)
		}
		return done()
	})
}

func (d *daemon) kill() {
	if d.process != nil {
		_ = d.process.Kill()
		<-d.exited
		d.process = nil
	}
}
