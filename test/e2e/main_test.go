//go:build e2e

// Package e2e runs the built program against real Kubernetes components,
// containerd and systemd. Start it with test/e2e/run.
//
// The tests share the paths of one node, so none of them may call t.Parallel.
package e2e

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/sandbox"
)

var (
	// binary is the path of the program under test, built as a release is.
	binary string
	// raceBinary is for doctor and nodes, which the race detector sees in no other way. Without -race, it is binary.
	raceBinary string
)

func TestMain(m *testing.M) {
	os.Exit(sandbox.Run(build, func(dir string) int {
		if sandbox.IsMachine() {
			cluster.RunMachine()
		}
		binary = filepath.Join(dir, "kubelet-ready")
		raceBinary = program.RaceBinary(binary)
		return m.Run()
	}))
}

func build(ctx context.Context, dir string) error {
	if err := program.Build(ctx, dir, "e2e", "../.."); err != nil {
		return err
	}
	if err := program.Build(ctx, dir, "e2e", "-tags=e2e", "./internal/supervisor"); err != nil {
		return err
	}
	_, err := program.BuildForRaces(ctx, filepath.Join(dir, "kubelet-ready"), "e2e", "../..")
	return err
}
