//go:build e2e

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func bind(t *testing.T, source, target string) {
	t.Helper()
	fixture.Must(t, os.MkdirAll(filepath.Dir(target), 0o755))
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		fixture.Must(t, os.MkdirAll(target, 0o755))
	} else {
		fixture.Must(t, os.WriteFile(target, nil, 0o600))
	}
	fixture.Must(t, syscall.Mount(source, target, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { fixture.Must(t, syscall.Unmount(target, syscall.MNT_DETACH)) })
}

func TestMountThatTheHostDeletesIsStale(t *testing.T) {
	for _, mounted := range []string{"/etc/kubernetes", fixture.Kubeconfig, "/"} {
		t.Run(mounted, func(t *testing.T) {
			n, _ := fixture.StandIn(t)
			n.Embed(n.Good())
			root := filepath.Join(t.TempDir(), "host")
			bind(t, n.Path(mounted), filepath.Join(root, mounted))
			sidecar := program.Serve(t, binary, "--host-root", root)
			sidecar.Becomes(probe.Ready)

			n.Remove(mounted)
			n.WriteKubeconfig()
			sidecar.Becomes(probe.StaleMount)
			sidecar.Answers("/livez", 503)
			fixture.Contains(t, run(t, "wait", "--timeout=0", "--host-root", root).Exits(1).Log.String(),
				"gave up", "StaleMount")
			_, err := probe.Wait(t.Context(), probe.Options{HostRoot: root})
			if !errors.Is(err, probe.ErrGaveUp) || !strings.Contains(err.Error(), "StaleMount") {
				t.Errorf("the library's error is %v", err)
			}
		})
	}
}

func TestMountThatTheHostRenamesIsStale(t *testing.T) {
	for _, tc := range []struct{ mounted, renamed string }{
		{"/etc/kubernetes", "/etc/kubernetes"}, {"/etc/kubernetes", "/etc"}, {fixture.Kubeconfig, fixture.Kubeconfig},
	} {
		t.Run(tc.renamed, func(t *testing.T) {
			n, _ := fixture.StandIn(t)
			n.Embed(n.Good())
			root := filepath.Join(t.TempDir(), "host")
			bind(t, n.Path(tc.mounted), filepath.Join(root, tc.mounted))
			sidecar := program.Serve(t, binary, "--host-root", root)
			sidecar.Becomes(probe.Ready)

			fixture.Must(t, os.Rename(n.Path(tc.renamed), n.Path(tc.renamed+".old")))
			fixture.Must(t, os.MkdirAll(n.Path("/etc/kubernetes"), 0o755))
			sidecar.Becomes(probe.StaleMount)
			sidecar.Answers("/livez", 503)

			n.Remove(tc.renamed)
			fixture.Must(t, os.Rename(n.Path(tc.renamed+".old"), n.Path(tc.renamed)))
			sidecar.Becomes(probe.Ready)
		})
	}
}

// A mount causes no event, so this takes the slow poll.
func TestMountOverAWatchedDirectoryIsNoticed(t *testing.T) {
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	fixture.Must(t, os.MkdirAll(n.Path(fixture.CertDir), 0o755))
	gate := run(t, "wait", "--host-root", n.Root).Logs("CertificateMissing")
	bind(t, t.TempDir(), n.Path(fixture.CertDir))
	n.Install(n.Good())
	gate.Exits(0)
}
