//go:build e2e

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// AdminKubeconfigPath is the one that kubeadm init writes.
	AdminKubeconfigPath = "/etc/kubernetes/admin.conf"
	// AdvertisedIP is the address for which kubeadm sets a control plane up.
	AdvertisedIP = controlPlaneIP
	// SharedEndpoint is that cluster's controlPlaneEndpoint, which kubeadm would not choose by itself.
	SharedEndpoint = LoadBalancerIP + ":6443"

	pkiDir = "/etc/kubernetes/pki"
)

// The phases that are left out need images of their own. A year later, no one has this file any more.
const realInitConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ` + AdvertisedIP + `}
nodeRegistration: {criSocket: "unix://` + containerdSocket + `", ignorePreflightErrors: [all], taints: []}
skipPhases: [preflight, addon, show-join-command]
patches: {directory: %q}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
controlPlaneEndpoint: ` + SharedEndpoint + `
imageRepository: localhost
etcd: %s
---
`

// The etcd at hand is too old for the paths of kubeadm's probes.
const (
	stackedEtcd       = "{local: {imageTag: 3.4.16}}"
	withoutEtcdProbes = `[{"op": "remove", "path": "/spec/containers/0/livenessProbe"},
		{"op": "remove", "path": "/spec/containers/0/readinessProbe"},
		{"op": "remove", "path": "/spec/containers/0/startupProbe"}]`
)

// InitControlPlane returns a Worker on which the real kubeadm init has made a control plane of static pods. With
// externalEtcd, etcd is a service of the machine, and has a CA whose key kubeadm lacks.
func InitControlPlane(tb testing.TB, externalEtcd bool) *Worker {
	tb.Helper()
	mountEmpty(tb, "/var/lib/etcd", "512m")
	w := NewKubeadmMachine(tb)
	dir, etcd := tb.TempDir(), stackedEtcd
	if externalEtcd {
		etcd = w.startExternalEtcd()
	}
	patch := WriteFile(tb, filepath.Join(dir, "patches", "etcd+json.json"), []byte(withoutEtcdProbes))
	version := Run(tb, "kubeadm", "version", "--output=short")
	text := fmt.Sprintf(realInitConfig, filepath.Dir(patch), version, etcd) + nativeKubeletConfig
	config := WriteFile(tb, filepath.Join(dir, "init.yaml"), []byte(text))

	importControlPlaneImages(tb, config)
	w.Run("kubeadm init --config " + config)
	return w
}

// nativeKubeletConfig is the native node's configuration as kubeadm takes it, which drops an empty list.
var nativeKubeletConfig = strings.Replace(kubeletConfig, "Allocatable: []", "Allocatable: [none]", 1) + noEviction

// NewKubeadmMachine returns a machine that has kubeadm, and is in no cluster.
func NewKubeadmMachine(tb testing.TB) *Worker {
	tb.Helper()
	w := newMachine(tb, "2g")
	addAddress(tb, AdvertisedIP)
	addAddress(tb, LoadBalancerIP)
	Run(tb, "ip", "route", "add", "default", "dev", "eth0")
	tb.Cleanup(func() { Run(tb, "ip", "route", "delete", "default") })
	for _, program := range []string{"kubeadm", "kubectl", "kubelet"} {
		Run(tb, "ln", "-sf", Bin(program), "/usr/bin")
		tb.Cleanup(func() { check(tb, os.Remove("/usr/bin/"+program)) })
	}
	w.Ctl("enable", "kubelet")
	return w
}

// AcceptNativeJoins lets such a machine join with kubeadm. The cluster needs Options.Guests.
func (c *Cluster) AcceptNativeJoins() {
	c.tb.Helper()
	c.prepareForKubeadm(nativeKubeletConfig)
	c.bind("kubeadm:cluster-admins", "cluster-admin")
}

// ShareWithControlPlane gives that machine the images and the keys with which it can join as a control plane.
func (c *Cluster) ShareWithControlPlane() {
	c.tb.Helper()
	if !strings.Contains(Run(c.tb, "ctr", "-n", "k8s.io", "images", "list", "-q"), "kube-apiserver") {
		importControlPlaneImages(c.tb, c.path("init.yaml"))
	}
	const script = `install -D -t ` + pkiDir + ` "$0/ca.crt" "$0/ca.key"; cd ` + pkiDir + `
		cp ca.crt front-proxy-ca.crt; cp ca.key front-proxy-ca.key
		cp "$0/accounts.key" sa.key; openssl pkey -in sa.key -pubout -out sa.pub`
	Run(c.tb, "sh", "-ec", script, c.dir)
}

// importControlPlaneImages makes one image with all programs, under each name that kubeadm asks for.
func importControlPlaneImages(tb testing.TB, config string) {
	tb.Helper()
	archive := writeControlPlaneImages(tb, config, Bin(""))
	ctr(tb, "images", "import", archive)
	check(tb, os.Remove(archive))
}

// writeControlPlaneImages writes their archive beside kubeadm's configuration, with the etcd that is in etcdDir.
func writeControlPlaneImages(tb testing.TB, config, etcdDir string) (path string) {
	tb.Helper()
	sources := map[string]string{"bin/etcd": etcdDir + "/etcd", "bin/etcdctl": etcdDir + "/etcdctl"}
	for _, library := range []string{"lib64/ld-linux-x86-64.so.2", "lib/x86_64-linux-gnu/libc.so.6"} {
		sources[library] = "/" + library
	}
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		sources["bin/"+program] = Bin(program)
	}
	names := strings.Fields(Run(tb, Bin("kubeadm"), "config", "images", "list", "--config", config))
	return WriteFile(tb, filepath.Join(filepath.Dir(config), "images.tar"), imageArchive(tb, sources, names...))
}

const externalEtcdUnit = `[Service]
ExecStart=%s --data-dir=/var/lib/etcd --client-cert-auth --trusted-ca-file=` + pkiDir + `/etcd/ca.crt \
	--cert-file=/var/lib/etcd/server.crt --key-file=/var/lib/etcd/server.key \
	--listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379
`

// startExternalEtcd returns what kubeadm's configuration has to say of that etcd.
func (w *Worker) startExternalEtcd() string {
	w.tb.Helper()
	w.Install("etcd.service", fmt.Sprintf(externalEtcdUnit, Bin("etcd")))
	w.Run(`for part in etcd-ca etcd-server apiserver-etcd-client; do
			kubeadm init phase certs $part --kubernetes-version "$(kubeadm version -o short)"
		done
		cd ` + pkiDir + `/etcd; mv ca.key server.* /var/lib/etcd
		systemctl daemon-reload; systemctl start etcd`)
	return fmt.Sprintf(`{external: {endpoints: ["https://127.0.0.1:2379"], caFile: %[1]s/etcd/ca.crt, `+
		`certFile: %[1]s/apiserver-etcd-client.crt, keyFile: %[1]s/apiserver-etcd-client.key}}`, pkiDir)
}

// Reboot ends every process of the machine as a loss of power would, and starts its units again. While it is off,
// whileOff is run.
func (w *Worker) Reboot(whileOff func()) {
	w.tb.Helper()
	w.Ctl("stop", "kubelet")
	w.Ctl("kill", "--signal=KILL", "containerd")
	w.Ctl("stop", "containerd")
	whileOff()
	// A kubelet that begins before containerd listens exits, which would be a fault of its own.
	w.Ctl("start", "containerd")
	w.Ctl("start", "kubelet")
}

// KubeadmAdmin returns a Cluster that has only its Admin, with the credential that admin.conf holds now.
func KubeadmAdmin(tb testing.TB) *Cluster {
	tb.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", AdminKubeconfigPath)
	check(tb, err)
	config.QPS, config.Burst, config.Timeout = 1000, 1000, 10*time.Second
	admin, err := kubernetes.NewForConfig(config)
	check(tb, err)
	return &Cluster{Admin: admin, tb: tb}
}
