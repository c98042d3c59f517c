//go:build e2e

// Package e2e runs the built program against real Kubernetes components,
// containerd and systemd. Start it with test/e2e/run.
//
// The tests share the paths of one node, so none of them may call t.Parallel.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/sandbox"
)

// binary is the path of the program under test, built as a release is.
var binary string

func TestMain(m *testing.M) {
	os.Exit(sandbox.Run(build, func(dir string) int {
		binary = filepath.Join(dir, "kubelet-ready")
		return m.Run()
	}))
}

func build(ctx context.Context, dir string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", "-s -w -X main.version=e2e",
		"-o", filepath.Join(dir, "kubelet-ready"), "../..")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build kubelet-ready: %w\n%s", err, out)
	}
	return nil
}
