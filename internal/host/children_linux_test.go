package host_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// inheritingOrphans runs the test again in a process of its own that inherits orphans, as PID 1 does.
// It returns true in that process, and false in the one that has waited for it.
func inheritingOrphans(t *testing.T) bool {
	const variable = "SUBPROCESS_TEST_INHERITS_ORPHANS"
	if os.Getenv(variable) != "" {
		fixture.Must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
	return false
}

// printedProcess returns the process whose id a script has printed. It is killed when the test ends.
func printedProcess(t *testing.T, output host.ProgramOutput) *os.Process {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(string(output.Stdout)))
	fixture.Must(t, err)
	process, err := os.FindProcess(pid)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	return process
}

// exists is true also for a process that has exited and has not been collected.
func exists(process *os.Process) bool { return unix.Kill(process.Pid, 0) == nil }

// startChild starts a child that holds the pipes open. It leaves a file if it is allowed to finish.
const startChild = `(sleep 60; touch "$0/finished") & echo $!; `

func wantChildKilled(t *testing.T, output host.ProgramOutput, dir string) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(dir, "finished")); exists(printedProcess(t, output)) || err == nil {
		t.Error("the program's child was not killed and collected")
	}
}

func TestChildDoesNotOutliveAProgramThatExits(t *testing.T) {
	if !inheritingOrphans(t) {
		return
	}
	dir := t.TempDir()
	output, err := host.RunProgram(t.Context(), host.ProgramSetting{}, "sh", "-c", startChild, dir)
	fixture.Must(t, err)
	wantChildKilled(t, output, dir)
}

func TestProgramAndChildAreKilledWhenTimeIsUp(t *testing.T) {
	if !inheritingOrphans(t) {
		return
	}
	dir := t.TempDir()
	started := filepath.Join(dir, "started")
	fixture.Must(t, unix.Mkfifo(started, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = os.ReadFile(started) // This returns once the script has opened and closed the pipe.
	}()
	output, err := host.RunProgram(ctx, host.ProgramSetting{}, "sh", "-c", startChild+`: >"$0/started"; wait`, dir)
	fixture.Contains(t, fmt.Sprint(err), "timed out")
	wantChildKilled(t, output, dir)
}

func TestReapOrphansCollectsAnOrphanAndLeavesExitStatusesToRun(t *testing.T) {
	if !inheritingOrphans(t) {
		return
	}
	host.ReapOrphans()
	const leaveOrphan = "sleep 120 >/dev/null 2>&1 & echo $!"
	output, err := host.RunProgram(t.Context(), host.ProgramSetting{}, "setsid", "-w", "sh", "-c", leaveOrphan)
	fixture.Must(t, err)
	orphan := printedProcess(t, output)
	fixture.Must(t, orphan.Kill())
	fixture.Eventually(t, "the orphan to be collected", func() bool { return !exists(orphan) })

	// The reaper and Run race for each status, so one try would prove little.
	for range 200 {
		if _, err := host.RunProgram(t.Context(), host.ProgramSetting{}, "true"); err != nil {
			t.Fatal(err)
		}
	}
}
