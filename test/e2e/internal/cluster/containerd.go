//go:build e2e

package cluster

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

// BusyboxImage is on every node. It holds /bin/busybox, and sleeps by default.
const BusyboxImage = "localhost/busybox:e2e"

const (
	containerdSocket = "/run/containerd/containerd.sock"
	debianCNIDir     = "/usr/lib/cni"
)

const containerdTemplate = `version = 2
root = %q

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
cni = { bin_dir = %q, conf_dir = "/etc/cni/net.d" }
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = %q }
`

// runcWrapper lets runc do without the read-only cgroups. containerd 2 has no setting that leaves them out of a bundle.
// At its start, it also drops each container whose processes runc cannot list, for which runc needs a cgroup.
const runcWrapper = `#!/bin/sh
for word; do
	if test "$last" = --bundle; then
		spec=$(jq -c 'del(.linux.cgroupsPath, .linux.resources)' "$word/config.json") &&
			printf %s "$spec" >"$word/config.json"
	fi
	last=$word
done
case "$*" in
*" ps --format json "*) runc --rootless=true "$1" "$2" state "$last" | jq '[.pid]'; exit ;;
esac
exec runc --rootless=true "$@"
`

// containerdConfig returns a configuration that names a wrapper of runc, which it writes into dir.
func containerdConfig(tb testing.TB, dir, root, sandboxImage, cniDir string) []byte {
	tb.Helper()
	runc := WriteFile(tb, filepath.Join(dir, "runc"), []byte(runcWrapper))
	check(tb, os.Chmod(runc, 0o700))
	return fmt.Appendf(nil, containerdTemplate, root, sandboxImage, cniDir, runc)
}

// startContainerd makes containerd the first process of its own PID and mount
// namespaces, so that its containers and their mounts end with it.
func startContainerd(tb testing.TB, dir string) {
	tb.Helper()
	settings := containerdConfig(tb, dir, filepath.Join(dir, "containerd"), BusyboxImage, debianCNIDir)
	config := WriteFile(tb, filepath.Join(dir, "containerd.toml"), settings)

	d := newDaemon(tb, dir, "containerd")
	d.cloneflags = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS
	d.start("sh", "-ec", `
		mount --make-rslave /
		mount --make-rshared /
		mount -t proc proc /proc
		exec containerd --config "$0"`, config)
	d.await("containerd to listen", func() bool {
		conn, err := new(net.Dialer).DialContext(tb.Context(), "unix", containerdSocket)
		return err == nil && conn.Close() == nil
	})
	ctr(tb, "images", "import", "--no-unpack", WriteFile(tb, filepath.Join(dir, "busybox.tar"), busyboxArchive(tb)))
}

// Import loads an image archive into the node's containerd.
func (k *Kubelet) Import(archive string) {
	k.tb.Helper()
	ctr(k.tb, "images", "import", "--no-unpack", archive)
}

// Tag gives one of the node's images a further, fully qualified name.
func (k *Kubelet) Tag(image, name string) {
	k.tb.Helper()
	ctr(k.tb, "images", "tag", image, name)
}

func ctr(tb testing.TB, args ...string) {
	tb.Helper()
	Run(tb, "ctr", append([]string{"--address", containerdSocket, "--namespace", "k8s.io"}, args...)...)
}

// busyboxArchive returns BusyboxImage, which is also SandboxImage, in the format of `docker save`.
func busyboxArchive(tb testing.TB) []byte {
	tb.Helper()
	path, err := exec.LookPath("busybox")
	check(tb, err)
	return imageArchive(tb, map[string]string{"bin/busybox": path}, BusyboxImage, SandboxImage)
}

// pauseScript stands in for the program of Kubernetes' pause image, which prints its version for -v and else sleeps.
const pauseScript = `test "$0" = -v && echo pause stand-in || exec /bin/busybox sleep inf`

// imageArchive returns an image with those names. The map gives the source of each file in it.
func imageArchive(tb testing.TB, sources map[string]string, names ...string) []byte {
	tb.Helper()
	files := map[string][]byte{}
	for name, source := range sources {
		data, err := os.ReadFile(source)
		check(tb, err)
		files[name] = data
	}
	layer := tarball(tb, files)
	tags, err := json.Marshal(names)
	check(tb, err)
	return tarball(tb, map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": %s, "Layers": ["layer.tar"]}]`, tags),
		"config.json": fmt.Appendf(nil, `{
			"os": "linux", "architecture": %q,
			"config": {"Entrypoint": ["/bin/busybox", "sh", "-c", %q], "Env": ["PATH=/bin"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}
		}`, runtime.GOARCH, pauseScript, sha256.Sum256(layer)),
	})
}

func tarball(tb testing.TB, files map[string][]byte) []byte {
	tb.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, data := range files {
		check(tb, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(data))}))
		_, err := w.Write(data)
		check(tb, err)
	}
	check(tb, w.Close())
	return archive.Bytes()
}
