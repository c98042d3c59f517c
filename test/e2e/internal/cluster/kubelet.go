//go:build e2e

package cluster

import (
	"cmp"
	"os"
	"syscall"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Where kubeadm puts a node's files.
const (
	KubeconfigPath          = "/etc/kubernetes/kubelet.conf"
	BootstrapKubeconfigPath = "/etc/kubernetes/bootstrap-kubelet.conf"
	StaticPodDir            = "/etc/kubernetes/manifests"
	KubeletConfigPath       = kubeletDir + "/config.yaml"
	CertDir                 = kubeletDir + "/pki"
	CurrentCertPath         = CertDir + "/kubelet-client-current.pem"

	kubeletDir = "/var/lib/kubelet"
)

// kubeletConfig turns off whatever would reach beyond the sandbox, such as cgroups and iptables.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
rotateCertificates: true
staticPodPath: ` + StaticPodDir + `
containerRuntimeEndpoint: unix://` + containerdSocket + `
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
`

// noEviction keeps the state of the machine's disk from evicting pods.
const noEviction = "localStorageCapacityIsolation: false\nevictionHard: {memory.available: 1Mi}\n"

// KubeletOptions changes a node from the one that kubeadm join lays out.
type KubeletOptions struct {
	// BootstrapToken replaces the cluster's.
	BootstrapToken string
	// Config is further top-level YAML for the KubeletConfiguration.
	Config string
	// Args are further flags for the kubelet.
	Args []string
}

// Kubelet is the node's kubelet, with a containerd that outlives its restarts.
type Kubelet struct {
	tb     testing.TB
	args   []string
	daemon *daemon
}

// NewKubelet lays out a node that has yet to join: it has a bootstrap
// kubeconfig, but no KubeconfigPath and no CertDir. It starts containerd, but
// not the kubelet. There is one node at a time, which is wiped when tb ends.
func (c *Cluster) NewKubelet(tb testing.TB, opts KubeletOptions) *Kubelet {
	tb.Helper()
	// The kubelet's disk accounting does not know the sandbox's overlay.
	check(tb, os.Mkdir(kubeletDir, 0o755))
	check(tb, syscall.Mount("tmpfs", kubeletDir, "tmpfs", 0, "mode=755"))
	tb.Cleanup(func() {
		check(tb, syscall.Unmount(kubeletDir, syscall.MNT_DETACH))
		dirs := []string{kubeletDir, "/etc/kubernetes", "/run/containerd", "/var/log/pods", "/var/log/containers"}
		for _, dir := range dirs {
			check(tb, os.RemoveAll(dir))
		}
	})
	check(tb, os.MkdirAll(StaticPodDir, 0o755))
	WriteFile(tb, KubeletConfigPath, []byte(kubeletConfig+noEviction+opts.Config))
	WriteFile(tb, BootstrapKubeconfigPath,
		c.Kubeconfig(clientcmdapi.AuthInfo{Token: cmp.Or(opts.BootstrapToken, c.BootstrapToken)}))

	dir := tb.TempDir()
	startContainerd(tb, dir)
	return &Kubelet{
		tb:     tb,
		daemon: newDaemon(tb, dir, "kubelet"),
		args: append([]string{
			"--config", KubeletConfigPath,
			"--kubeconfig", KubeconfigPath,
			"--bootstrap-kubeconfig", BootstrapKubeconfigPath,
			"--hostname-override", NodeName,
			"--node-ip", NodeIP,
		}, opts.Args...),
	}
}

// Start starts the kubelet, and does not wait for it.
func (k *Kubelet) Start() {
	k.tb.Helper()
	k.daemon.start(Bin("kubelet"), k.args...)
}

// Command is the command line that Start runs.
func (k *Kubelet) Command() []string { return append([]string{Bin("kubelet")}, k.args...) }

// Kill ends the kubelet with SIGKILL. Its pods keep running.
func (k *Kubelet) Kill() { k.daemon.kill() }

// Signal sends a signal to the running kubelet.
func (k *Kubelet) Signal(sig os.Signal) {
	k.tb.Helper()
	if !k.daemon.running() {
		k.tb.Fatal("the kubelet is not running")
	}
	check(k.tb, k.daemon.process.Signal(sig))
}
