package host_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestRunReportsWhatTheProgramPrintedAndHowItEnded(t *testing.T) {
	const mebibyte, longLine = "head -c 1048576 /dev/zero", "head -c 70000 /dev/zero >&2"
	for name, c := range map[string]struct{ script, stdout, lastError, err string }{
		"success":             {`echo out; printf 'first\nlast\n\n' >&2`, "out\n", "last", "<nil>"},
		"failure":             {"echo out; echo why >&2; exit 3", "out\n", "why", "failed (exit status 3)"},
		"signal":              {"kill -KILL $$", "", "", "failed (signal: killed)"},
		"no input":            {"cat", "", "", "<nil>"},
		"output at the cap":   {mebibyte, strings.Repeat("\x00", 1<<20), "", "<nil>"},
		"output over the cap": {mebibyte + "; echo", "", "", "printed more than 1 MiB"},
		"endless output":      {"yes", "", "", "printed more than 1 MiB"},
		"line that was cut":   {longLine, "", "", "<nil>"},
		"line after a cut":    {longLine + `; printf '\nlast' >&2`, "", "last", "<nil>"},
	} {
		got, err := host.RunProgram(t.Context(), host.ProgramSetting{}, "sh", "-c", c.script)
		if errors.Is(err, host.ErrTooMuchOutput) && len(got.Stdout) > 1<<19 {
			got.Stdout = nil // How much came before the cap depends on the sizes of the writes.
		}
		if string(got.Stdout) != c.stdout || got.LastError.String() != c.lastError || fmt.Sprint(err) != c.err {
			t.Errorf("%s: got output %.40q, last error %.40q and %v", name, got.Stdout, got.LastError, err)
		}
	}
}

func TestMissingProgramIsToldFromOneThatCannotStart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "program")
	for _, name := range []string{"kubelet-ready-no-such-program", file} {
		if _, err := host.RunProgram(t.Context(), host.ProgramSetting{}, name); !errors.Is(err, host.ErrProgramNotFound) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	fixture.Must(t, os.WriteFile(file, nil, 0o600))
	_, err := host.RunProgram(t.Context(), host.ProgramSetting{}, file)
	fixture.Contains(t, fmt.Sprint(err), "cannot be started", "permission denied")
}

func TestProgramOutsideTheRootIsNotRun(t *testing.T) {
	_, err := host.RunProgram(t.Context(), host.ProgramSetting{Root: t.TempDir()}, "/bin/sh", "-c", "true")
	if !errors.Is(err, host.ErrProgramNotFound) {
		fixture.Contains(t, fmt.Sprint(err), "without the capability SYS_CHROOT")
	}
}

func TestProgramSeesOnlyTheGivenEnvironmentAsGetenvDoes(t *testing.T) {
	t.Setenv("INHERITED", "yes")
	env := []string{"A=first", "A=last=one", "AB=other"}
	got, err := host.RunProgram(t.Context(), host.ProgramSetting{Env: env}, "env")
	if err != nil || string(got.Stdout) != "A=last=one\nAB=other\n" {
		t.Errorf("got %d bytes of environment and %v, want only A and AB", len(got.Stdout), err)
	}
	for name, want := range map[string]string{"A": "last=one", "AB": "other", "INHERITED": ""} {
		if got := host.Getenv(env, name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
