//go:build e2e

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Where a Worker keeps the files that tests change.
const (
	ContainerdConfigPath = "/etc/containerd/config.toml"
	NetworkConfigPath    = "/etc/cni/net.d/10-pods.conflist"
	CNIProgramDir        = "/opt/cni/bin"
	ClientCAPath         = "/etc/kubernetes/pki/ca.crt"
	// ExtraArgsPath may set KUBELET_EXTRA_ARGS.
	ExtraArgsPath = "/etc/default/kubelet"
	// SandboxImage is the worker's. SandboxArchivePath holds it and BusyboxImage, as a registry would.
	SandboxImage       = "localhost/pause:e2e"
	SandboxArchivePath = "/opt/pause.tar"
)

const networkConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
`

// workerConfig adds what kubeadm sets for the kubelet's own API, and shortens the kubelet's periods.
const workerConfig = `evictionHard: {memory.available: 1Mi, nodefs.available: 10%, pid.available: "1"}
evictionPressureTransitionPeriod: 1s
nodeStatusUpdateFrequency: 1s
nodeStatusReportFrequency: 5m
nodeLeaseDurationSeconds: 8
authentication:
  x509:
    clientCAFile: ` + ClientCAPath + "\n"

// In both units, nsenter gives the program the sandbox's view of the mounts and the cgroups, not systemd's.
const (
	containerdUnit = `[Unit]
StartLimitIntervalSec=0
[Service]
Type=notify
ExecStart=nsenter --target %d --mount --cgroup containerd
KillMode=process
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
`
	workerKubeletUnit = `[Unit]
StartLimitIntervalSec=0
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=` + BootstrapKubeconfigPath +
		` --kubeconfig=` + KubeconfigPath + `"
EnvironmentFile=-` + ExtraArgsPath + `
ExecStart=nsenter --target %d --mount --cgroup %s $KUBELET_KUBECONFIG_ARGS --config=` + KubeletConfigPath +
		` --node-ip=` + NodeIP + ` $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
`
)

// Worker is the native node as an operator meets one: containerd and the kubelet are units with a journal, and pods
// get a network.
type Worker struct {
	*Systemd
	tb testing.TB
}

// StartWorker starts both units, and does not wait for the node to join. The cluster needs Options.AutoApprove.
func (c *Cluster) StartWorker() *Worker {
	tb := c.tb
	tb.Helper()
	w := newMachine(tb, "256m")
	WriteFile(tb, KubeletConfigPath, []byte(kubeletConfig+workerConfig))
	// The worker has an address of the server to itself, so that a test can cut it off alone.
	addAddress(tb, LoadBalancerIP)
	WriteFile(tb, BootstrapKubeconfigPath, c.BalancedKubeconfig(c.BootstrapToken))
	WriteFile(tb, ClientCAPath, c.CA.Cert)
	w.Ctl("enable", "--now", "kubelet")
	return w
}

func addAddress(tb testing.TB, address string) {
	tb.Helper()
	Run(tb, "ip", "address", "add", address+"/32", "dev", "lo")
	tb.Cleanup(func() { Run(tb, "ip", "address", "flush", "dev", "lo", "to", address) })
}

// newMachine starts containerd, with that much room for images. The kubelet has a unit, and none of its own files.
func newMachine(tb testing.TB, roomForImages string) *Worker {
	tb.Helper()
	for dir, size := range map[string]string{
		kubeletDir: "64m", "/var/lib/containerd": roomForImages, "/var/log/pods": "64m", "/var/log/containers": "1m",
		"/run/containerd": "64m", "/run/netns": "1m", "/var/lib/cni": "8m", "/opt/cni": "64m",
		"/etc/kubernetes": "1m", "/etc/containerd": "1m", "/etc/cni": "1m",
	} {
		mountEmpty(tb, dir, size)
	}
	tb.Cleanup(func() { Run(tb, "rm", "-f", ExtraArgsPath, SandboxArchivePath) })
	check(tb, os.MkdirAll(StaticPodDir, 0o755))
	WriteFile(tb, NetworkConfigPath, []byte(networkConfig))
	Run(tb, "install", "-D", "-t", CNIProgramDir,
		debianCNIDir+"/loopback", debianCNIDir+"/ptp", debianCNIDir+"/host-local")
	dir := tb.TempDir()
	WriteFile(tb, ContainerdConfigPath, containerdConfig(tb, dir, "/var/lib/containerd", SandboxImage, CNIProgramDir))

	w := &Worker{StartSystemd(tb), tb}
	w.startJournal()
	w.Install("containerd.service", fmt.Sprintf(containerdUnit, os.Getpid()))
	w.Install("kubelet.service", fmt.Sprintf(workerKubeletUnit, os.Getpid(), Bin("kubelet")))
	w.Ctl("daemon-reload")
	w.Ctl("enable", "--now", "containerd")
	ctr(tb, "images", "import", "--no-unpack", WriteFile(tb, SandboxArchivePath, busyboxArchive(tb)))
	return w
}

// mountEmpty puts an empty file system of that size at dir. It goes when the test ends, with all mounts below it.
func mountEmpty(tb testing.TB, dir, size string) {
	tb.Helper()
	check(tb, os.MkdirAll(dir, 0o755))
	check(tb, syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,size="+size))
	tb.Cleanup(func() {
		Run(tb, "sh", "-ec", `while mountpoint -q "$0"; do umount --lazy "$0"; done; rm -rf "$0"`, dir)
	})
}

// In returns the same worker for a subtest, which its failures then fail.
func (w *Worker) In(tb testing.TB) *Worker {
	systemd := *w.Systemd
	systemd.tb = tb
	return &Worker{&systemd, tb}
}

// Try runs a script with sh -e as root, and returns all its output, trimmed, and its exit status. The script sees the
// cgroups as the manager does, and its mounts reach the kubelet and containerd.
func (w *Worker) Try(script string) (string, int) {
	w.tb.Helper()
	const inSandbox = `mount() { nsenter --target %[1]d --mount mount "$@"; }
		umount() { nsenter --target %[1]d --mount umount "$@"; }
		`
	return tryCommand(w.tb, w.Beside("sh", "-ec", fmt.Sprintf(inSandbox, os.Getpid())+script))
}

// tryCommand returns all of a command's output, trimmed, and its exit status.
func tryCommand(tb testing.TB, command []string) (string, int) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), guestDeadline)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		tb.Fatal(err)
	}
	return strings.TrimSpace(string(output)), cmd.ProcessState.ExitCode()
}

// Run is Try for a script that must succeed.
func (w *Worker) Run(script string) string {
	w.tb.Helper()
	output, status := w.Try(script)
	if status != 0 {
		w.tb.Fatalf("on the worker, %s: status %d\n%s", script, status, output)
	}
	return output
}

// Write writes a file, with the directories above it.
func (w *Worker) Write(path string, data []byte) {
	w.tb.Helper()
	WriteFile(w.tb, path, data)
}
