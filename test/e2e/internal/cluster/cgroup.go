//go:build e2e

package cluster

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// newCgroup makes an empty cgroup below this process's own, and returns a
// writable path to it. When the test ends, it is emptied and removed.
func newCgroup(tb testing.TB) string {
	tb.Helper()
	hierarchy := Run(tb, "findmnt", "--first-only", "--noheadings", "--types", "cgroup2", "--output", "TARGET")
	membership, err := os.ReadFile("/proc/self/cgroup")
	check(tb, err)
	_, own, _ := strings.Cut(string(membership), "0::")
	own, _, _ = strings.Cut(own, "\n")

	// A bind mount, since a new mount would reset the hierarchy's options. It is
	// not in tb.TempDir, whose removal must never walk into other cgroups.
	const parent = "/run/e2e-cgroup"
	check(tb, os.MkdirAll(parent, 0o700))
	Run(tb, "mount", "--bind", filepath.Join(hierarchy, own), parent)
	tb.Cleanup(func() { check(tb, syscall.Unmount(parent, syscall.MNT_DETACH)) })
	Run(tb, "mount", "-o", "remount,bind,rw", parent)

	cgroup, err := os.MkdirTemp(parent, "kubelet-ready-e2e") //nolint:usetesting // a cgroup, not a temporary directory
	check(tb, err)
	tb.Cleanup(func() {
		check(tb, os.WriteFile(filepath.Join(cgroup, "cgroup.kill"), []byte("1"), 0))
		Eventually(tb, "systemd's cgroup to be removed", func() bool { return removeCgroup(cgroup) == nil })
	})
	return cgroup
}

func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, syscall.Rmdir(dir))
	}
	return err
}
