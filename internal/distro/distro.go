// Package distro lists where each Kubernetes distribution keeps the kubelet's
// files, and how it runs the kubelet.
package distro

import (
	"cmp"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

// The names in a kubelet's pki directory, on every distribution.
const (
	ClientLink  = "kubelet-client-current.pem"
	ServingLink = "kubelet-server-current.pem"
)

// Renewal is how a node gets a new certificate when it has no bootstrap kubeconfig.
type Renewal int

// The kinds of Renewal.
const (
	// ByProvisioner: only the tool that made the node knows how.
	ByProvisioner Renewal = iota
	// ByKubeadm: kubeadm can make a bootstrap credential for the kubelet.
	ByKubeadm
	// ByRestart: the distribution issues the certificate each time it starts.
	ByRestart
	// ByCommand: the distribution issues it on Distribution.Renew.
	ByCommand
)

// Distribution is one row of the table.
type Distribution struct {
	// Name is empty where several distributions share the paths.
	Name       string
	Kubeconfig hostfs.Path
	CertDir    hostfs.Path
	// Bootstrap lists the places of the bootstrap kubeconfig.
	Bootstrap []hostfs.Path

	// Restart and Log are shell commands that restart the kubelet and show its log.
	Restart, Log string
	Renewal      Renewal
	Renew        string
	// SeparateClientCA is set where the kubeconfig's CA never signs clients.
	SeparateClientCA bool
}

// IssuesCertificates reports whether the kubelet leaves its certificate to the distribution.
func (d Distribution) IssuesCertificates() bool {
	return d.Renewal == ByRestart || d.Renewal == ByCommand
}

// Known is in the order in which the locations are searched. For a row with
// its defaults filled in, use At.
var Known = []Distribution{
	{
		Name:       "kubeadm",
		Kubeconfig: "/etc/kubernetes/kubelet.conf",
		Bootstrap:  []hostfs.Path{"/etc/kubernetes/bootstrap-kubelet.conf"},
		Renewal:    ByKubeadm,
	},
	{
		// OpenShift, AKS, GKE, EKS and kOps.
		Kubeconfig: "/var/lib/kubelet/kubeconfig",
		Bootstrap:  []hostfs.Path{"/var/lib/kubelet/bootstrap-kubeconfig", "/etc/kubernetes/kubeconfig"},
	},
	{
		Name:       "Gardener",
		Kubeconfig: "/var/lib/kubelet/kubeconfig-real",
		Bootstrap:  []hostfs.Path{"/var/lib/kubelet/kubeconfig-bootstrap"},
	},
	{
		Name:       "Talos",
		Kubeconfig: "/etc/kubernetes/kubeconfig-kubelet",
		Bootstrap:  []hostfs.Path{"/etc/kubernetes/bootstrap-kubeconfig"},
		Restart:    "talosctl service kubelet restart",
		Log:        "talosctl logs kubelet",
	},
	{
		Name:       "Bottlerocket",
		Kubeconfig: "/etc/kubernetes/kubelet/kubeconfig",
		Bootstrap:  []hostfs.Path{"/etc/kubernetes/kubelet/bootstrap-kubeconfig"},
	},
	{
		Name:             "k3s",
		Kubeconfig:       "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		CertDir:          "/var/lib/rancher/k3s/agent",
		Restart:          "systemctl try-restart 'k3s*.service'",
		Log:              "journalctl -u 'k3s*'",
		Renewal:          ByRestart,
		SeparateClientCA: true,
	},
	{
		Name:             "RKE2",
		Kubeconfig:       "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		CertDir:          "/var/lib/rancher/rke2/agent",
		Restart:          "systemctl try-restart 'rke2-*.service'",
		Log:              "tail -n 50 /var/lib/rancher/rke2/agent/logs/kubelet.log",
		Renewal:          ByRestart,
		SeparateClientCA: true,
	},
	{
		Name:       "k0s",
		Kubeconfig: "/var/lib/k0s/kubelet.conf",
		CertDir:    "/var/lib/k0s/kubelet/pki",
		Bootstrap:  []hostfs.Path{"/var/lib/k0s/kubelet-bootstrap.conf"},
		Restart:    "systemctl restart k0sworker",
		Log:        "journalctl -u k0sworker",
	},
	{
		Name:       "MicroK8s",
		Kubeconfig: "/var/snap/microk8s/current/credentials/kubelet.config",
		CertDir:    "/var/snap/microk8s/current/certs",
		Restart:    "snap restart microk8s",
		Log:        "journalctl -u snap.microk8s.daemon-kubelite",
		Renewal:    ByCommand,
		Renew:      "microk8s refresh-certs",
	},
	{
		Name:       "RKE1",
		Kubeconfig: "/etc/kubernetes/ssl/kubecfg-kube-node.yaml",
		Restart:    "docker restart kubelet",
		Log:        "docker logs kubelet",
		Renewal:    ByCommand,
		Renew:      "rke cert rotate",
	},
}

// At returns the distribution that keeps its kubeconfig at path. Any other path
// gets a plain kubelet.service, with its bootstrap kubeconfig beside path. No
// path at all gets every known bootstrap kubeconfig.
func At(path hostfs.Path) Distribution {
	d := find(path)
	d.CertDir = cmp.Or(d.CertDir, "/var/lib/kubelet/pki")
	d.Restart = cmp.Or(d.Restart, "systemctl restart kubelet")
	d.Log = cmp.Or(d.Log, "journalctl -u kubelet")
	return d
}

func find(path hostfs.Path) Distribution {
	var everyBootstrap []hostfs.Path
	for _, d := range Known {
		if d.Kubeconfig == path {
			return d
		}
		everyBootstrap = append(everyBootstrap, d.Bootstrap...)
	}
	if path == "" {
		return Distribution{Bootstrap: everyBootstrap}
	}
	return Distribution{Bootstrap: []hostfs.Path{path.Dir().Join("bootstrap-kubelet.conf")}}
}
