package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/program"
)

// binary is the program under test, built as a release is.
var binary string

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
	if err := os.Chmod(dir, 0o755); err != nil { // one case runs as another user
		return err
	}
	binary = filepath.Join(dir, "kubelet-ready")
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-ldflags=-s -w -X main.version=test", "-o", binary, ".")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	m.Run()
	return nil
}

// on prepares a command for the node.
func on(tb testing.TB, n *fixture.Node, command string, args ...string) *program.Process {
	return program.Command(tb, binary, append([]string{command, "--host-root", n.Root}, args...)...)
}

func TestCases(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	program.RunCases(t, binary, n.Cluster)
}
