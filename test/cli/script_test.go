package cli

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// testKey is the key under which a script's commands find the test that runs the script.
type testKey struct{}

// TestScripts runs the scenarios in testdata/script, with the built program on PATH.
// A script can write the escape character as $ESC.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:                filepath.Join("testdata", "script"),
		UpdateScripts:      *update,
		RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+":"+env.Getenv("PATH"))
			env.Setenv("ESC", "\x1b")
			env.Values[testKey{}] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":     withoutNegation(scriptExits),
			"bad-usage": withoutNegation(scriptBadUsage),
			"one-line":  withoutNegation(scriptOneLine),
			"node":      withoutNegation(scriptNode),
		},
	})
}

// withoutNegation makes a script command that fails if it is written after "!".
func withoutNegation(run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		run(ts, args)
	}
}

// scriptExits is "exits STATUS PROGRAM [ARG...]". It runs the program, which must exit with exactly that status.
func scriptExits(ts *testscript.TestScript, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM [ARG...]")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit status %d, want %d", got, want)
	}
}

// scriptBadUsage is "bad-usage PROGRAM [ARG...]". It runs the program, which must exit with status 2, print one line
// on standard error, and print nothing on standard output.
func scriptBadUsage(ts *testscript.TestScript, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: bad-usage PROGRAM [ARG...]")
	}
	scriptExits(ts, append([]string{"2"}, args...))
	if strings.Count(ts.ReadFile("stderr"), "\n") != 1 || ts.ReadFile("stdout") != "" {
		ts.Fatalf("want one line on standard error, and nothing on standard output")
	}
}

// scriptOneLine is "one-line BYTES". The last program's standard output must be one line of valid UTF-8, with at most
// that many bytes.
func scriptOneLine(ts *testscript.TestScript, args []string) {
	if len(args) != 1 {
		ts.Fatalf("usage: one-line BYTES")
	}
	limit, err := strconv.Atoi(args[0])
	ts.Check(err)
	line := ts.ReadFile("stdout")
	if len(line) > limit || strings.Count(line, "\n") != 1 || !utf8.ValidString(line) {
		ts.Fatalf("got %d bytes: %q", len(line), line)
	}
}

// scriptNode is "node STATE". It lays out a new node with a stand-in server, and sets $ROOT to the node's root.
//
//	node empty         The node has no files.
//	node joined        The node has a kubeconfig and a certificate that the server accepts.
//	node overdue       The node has joined, and its certificate is overdue for renewal.
//	node plugin FILE   The node's exec plugin runs the shell commands in FILE, and then prints a valid token.
func scriptNode(ts *testscript.TestScript, args []string) {
	n, _ := fixture.StandIn(ts.Value(testKey{}).(testing.TB))
	ts.Setenv("ROOT", n.Root)
	switch state := strings.Join(args, " "); {
	case state == "empty":
	case state == "joined":
		n.Join()
	case state == "overdue":
		n.WriteKubeconfig()
		n.Install(n.Dated(-100*time.Hour, time.Hour))
	case len(args) == 2 && args[0] == "plugin":
		n.UsePlugin(ts.ReadFile(args[1]) + fixture.PrintToken(n.Token))
	default:
		ts.Fatalf("usage: node empty|joined|overdue|plugin FILE")
	}
}
