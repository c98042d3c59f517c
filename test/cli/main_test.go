// Package cli tests the built program against a stand-in server.
package cli

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	// The tests build the program themselves. This import makes go test run them again when its code changes.
	_ "github.com/kubelet-ready/kubelet-ready/internal/cli"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
)

// repository is the top of the source tree.
const repository = "../.."

var (
	// binary is the program under test, built as a release is. replay stands in for the programs that it runs.
	binary, replay string
	// raceBinary is for doctor and nodes, which the race detector sees in no other way. Without -race, it is binary.
	raceBinary string
)

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "kubelet-ready-test-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.Chmod(dir, 0o755); err != nil { // One case runs as another user.
		return err
	}
	ctx := context.Background()
	binary, replay = filepath.Join(dir, "kubelet-ready"), filepath.Join(dir, "replay")
	if err := program.Build(ctx, dir, "test", repository, "./internal/replay"); err != nil {
		return err
	}
	if raceBinary, err = program.BuildForRaces(ctx, binary, "test", repository); err != nil {
		return err
	}
	m.Run()
	return nil
}

// nodeCommand prepares a command of the program, with the node's root as --host-root. It does not start it.
func nodeCommand(tb testing.TB, n *fixture.Node, command string, args ...string) *program.Process {
	return program.Command(tb, binary, append([]string{command, "--host-root", n.Root}, args...)...)
}

// typed starts the program with the words of line as its arguments. Leading NAME=value words are its environment.
func typed(t *testing.T, line string) *program.Process {
	args := strings.Fields(line)
	var env []string
	for len(args) > 0 && args[0][0] != '-' && strings.Contains(args[0], "=") {
		env, args = append(env, args[0]), args[1:]
	}
	p := program.Command(t, binary, args...)
	p.Env = append(p.Env, env...)
	return p.Go()
}

func TestCases(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	program.RunCases(t, binary, n.Cluster)
}

var update = flag.Bool("update", false, "rewrite the golden files and the scripts' expected output in testdata")

// golden compares text with a file in testdata.
func golden(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		fixture.Must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	compare := program.Command(t, "diff", "-u", path, "-")
	compare.Stdin = strings.NewReader(text)
	if compare.Run() != nil {
		difference := compare.Out.String() + compare.Log.String()
		t.Errorf("%s differs; if that is meant, run go test ./test/cli -update:\n%s", path, difference)
	}
}

func TestScreensOfCheck(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	golden(t, "check-screens.txt", program.Screens(t, binary, n.Cluster, "check",
		"healthy", "link not written yet", "embedded fine, link another", "nothing listens"))
}

func TestOutcomesOfCheck(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	golden(t, "check-outcomes.txt", program.Summaries(t, binary, n.Cluster, "check"))
}

// The help pages are in a golden file, not in a script, because the tests of the docs read that file too.
func TestHelpPages(t *testing.T) {
	t.Parallel()
	var pages strings.Builder
	for _, command := range []string{"", "doctor", "check", "wait", "serve", "nodes", "explain", "edit-kubeconfig"} {
		fmt.Fprintf(&pages, "## help %s\n\n%s\n", command, typed(t, "help "+command).Exits(0).Out.String())
	}
	golden(t, "help.txt", pages.String())
}
