// Package distro lists where each Kubernetes distribution keeps the kubelet's
// files, and how it runs the kubelet.
package distro

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// CertDir is the default of the kubelet's --cert-dir.
const CertDir host.Path = "/var/lib/kubelet/pki"

// KubeadmCA is where kubeadm keeps the cluster's CA on every node.
const KubeadmCA host.Path = "/etc/kubernetes/pki/ca.crt"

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
	// ByCommand: the distribution's installer issues it on Distribution.Renew.
	ByCommand
	// ByJoinToken: the distribution gets it as it starts, with a token from
	// Distribution.Renew, but only if its kubeconfig is absent.
	ByJoinToken
	// ByRejoin: the node must leave, and join again as Distribution.Renew prints.
	ByRejoin
	// ByNodeCommand: Distribution.Renew issues it when it is run on the node.
	ByNodeCommand
)

// Distribution is one row of the table.
type Distribution struct {
	// Name is empty where several distributions share the paths.
	Name       string
	Kubeconfig host.Path
	CertDir    host.Path
	// Bootstrap lists the places of the bootstrap kubeconfig.
	Bootstrap []host.Path

	// Supervisor is nil where systemd or a container runs the kubelet.
	Supervisor *Supervisor
	// Restart and Log are shell commands that restart the kubelet and show its log.
	Restart, Log string
	Renewal      Renewal
	Renew        string
	// SeparateClientCA is set where the kubeconfig's CA never signs clients.
	SeparateClientCA bool
	// ServesLoopback is set where the service that Restart restarts also serves the API server's address on the node.
	ServesLoopback bool
	// SharedIdentity is set where all kubelets are one user, whose name tells no Node.
	SharedIdentity bool
	// NoShell is set where no command can be typed on the node.
	NoShell bool
}

// IssuesCertificates reports whether the kubelet leaves its certificate to the distribution.
func (d Distribution) IssuesCertificates() bool {
	return slices.Contains([]Renewal{ByRestart, ByCommand, ByRejoin, ByNodeCommand}, d.Renewal)
}

// UsesKubeletService reports whether the kubelet is a service of its own.
func (d Distribution) UsesKubeletService() bool { return d.Restart == usualRestart }

const usualRestart = "systemctl restart kubelet"

// restartEnabled is for a distribution whose unit differs between workers and
// control planes. A pattern alone would miss one that is stopped.
func restartEnabled(pattern string) string {
	return "systemctl restart $(systemctl list-unit-files --state=enabled --no-legend '" + pattern + "' | cut -d' ' -f1)"
}

// Known is in the order in which the locations are searched. For a row with
// its defaults filled in, use At.
var Known = []Distribution{
	{
		Name:       "kubeadm",
		Kubeconfig: "/etc/kubernetes/kubelet.conf",
		Bootstrap:  []host.Path{"/etc/kubernetes/bootstrap-kubelet.conf"},
		Renewal:    ByKubeadm,
	},
	{
		// OpenShift, AKS, GKE, EKS and kOps.
		Kubeconfig: "/var/lib/kubelet/kubeconfig",
		Bootstrap:  []host.Path{"/var/lib/kubelet/bootstrap-kubeconfig", "/etc/kubernetes/kubeconfig"},
	},
	{
		Name:       "Gardener",
		Kubeconfig: "/var/lib/kubelet/kubeconfig-real",
		Bootstrap:  []host.Path{"/var/lib/kubelet/kubeconfig-bootstrap"},
	},
	{
		Name:       "Talos",
		Kubeconfig: "/etc/kubernetes/kubeconfig-kubelet",
		Bootstrap:  []host.Path{"/etc/kubernetes/bootstrap-kubeconfig"},
		Restart:    "talosctl service kubelet restart",
		Log:        "talosctl logs kubelet",
		NoShell:    true,
	},
	{
		Name:       "Bottlerocket",
		Kubeconfig: "/etc/kubernetes/kubelet/kubeconfig",
		Bootstrap:  []host.Path{"/etc/kubernetes/kubelet/bootstrap-kubeconfig"},
	},
	{
		Name:             "k3s",
		Kubeconfig:       "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		Supervisor:       k3s(),
		Restart:          restartEnabled("k3s*.service"),
		Log:              "journalctl -n 50 --no-pager -u 'k3s*'",
		ServesLoopback:   true,
		Renewal:          ByRestart,
		SeparateClientCA: true,
	},
	{
		Name:             "RKE2",
		Kubeconfig:       "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		Supervisor:       rke2(),
		Restart:          restartEnabled("rke2-*.service"),
		Log:              rke2().Kubelet.Log(""),
		ServesLoopback:   true,
		Renewal:          ByRestart,
		SeparateClientCA: true,
	},
	{
		Name:           "k0s",
		Kubeconfig:     "/var/lib/k0s/kubelet.conf",
		CertDir:        "/var/lib/k0s/kubelet/pki",
		Bootstrap:      []host.Path{"/var/lib/k0s/kubelet-bootstrap.conf"},
		Supervisor:     k0s(),
		Restart:        restartEnabled("k0s*.service"),
		Log:            "journalctl -n 50 --no-pager -u 'k0s*'",
		ServesLoopback: true,
		Renewal:        ByJoinToken,
		Renew:          "k0s token create --role=worker --expiry=15m",
	},
	{
		Name:           "MicroK8s",
		Kubeconfig:     "/var/snap/microk8s/current/credentials/kubelet.config",
		CertDir:        "/var/snap/microk8s/current/certs",
		Restart:        "snap restart microk8s",
		Log:            "journalctl -n 50 --no-pager -u snap.microk8s.daemon-kubelite",
		ServesLoopback: true,
		Renewal:        ByRejoin,
		Renew:          "microk8s add-node",
	},
	{
		Name:           "RKE1",
		Kubeconfig:     "/etc/kubernetes/ssl/kubecfg-kube-node.yaml",
		Restart:        "docker restart kubelet",
		Log:            "docker logs kubelet",
		Renewal:        ByCommand,
		Renew:          "rke cert rotate --service kubelet",
		SharedIdentity: true,
	},
}

// CanonicalUnit is the service in which Canonical Kubernetes runs the kubelet.
const CanonicalUnit = "snap.k8s.kubelet.service"

// Canonical is Canonical Kubernetes. Its kubeconfig is at kubeadm's path, so only CanonicalUnit or one of the
// CanonicalFiles tells it from kubeadm.
var Canonical = Distribution{
	Name:       "Canonical Kubernetes",
	Kubeconfig: "/etc/kubernetes/kubelet.conf",
	CertDir:    CertDir,
	Restart:    "systemctl restart snap.k8s.kubelet",
	Log:        "journalctl -n 50 --no-pager -u snap.k8s.kubelet",
	Renewal:    ByNodeCommand,
	Renew:      "k8s refresh-certs --expires-in 1y",
}

// CanonicalFiles exist only on a node of Canonical Kubernetes.
var CanonicalFiles = []string{"/var/snap/k8s/common/args/kubelet", "/etc/systemd/system/" + CanonicalUnit}

// At returns the distribution that keeps its kubeconfig at path. Any other path
// gets a plain kubelet.service, with its bootstrap kubeconfig beside path. No
// path at all gets every known bootstrap kubeconfig.
func At(path host.Path) Distribution {
	d := find(path)
	d.CertDir = cmp.Or(d.CertDir, CertDir)
	d.Restart = cmp.Or(d.Restart, usualRestart)
	d.Log = cmp.Or(d.Log, UnitLog("kubelet"))
	return d
}

// InUnit is At for a kubelet that is known to run in that systemd service.
func InUnit(unit string, path host.Path) Distribution {
	if unit == CanonicalUnit {
		return Canonical
	}
	d := At(path)
	if i := indexOfSupervisor(unit); i >= 0 {
		d = At(Known[i].Kubeconfig)
	}
	d.Restart = "systemctl restart " + strings.TrimSuffix(unit, ".service")
	if strings.HasPrefix(d.Log, "journalctl") {
		d.Log = UnitLog(unit)
	}
	return d
}

// UnitLog returns a command that shows a service's log.
func UnitLog(unit string) string {
	return "journalctl -n 50 --no-pager -u " + strings.TrimSuffix(unit, ".service")
}

// SupervisorIn returns the supervisor that runs as that systemd service, or nil.
func SupervisorIn(unit string) *Supervisor {
	if i := indexOfSupervisor(unit); i >= 0 {
		return Known[i].Supervisor
	}
	return nil
}

func indexOfSupervisor(unit string) int {
	return slices.IndexFunc(Known, func(d Distribution) bool {
		return d.Supervisor != nil && slices.Contains(d.Supervisor.Units, unit)
	})
}

// IsKnown reports whether a distribution keeps its kubelet's kubeconfig at path.
func IsKnown(path host.Path) bool { return path != "" && find(path).Kubeconfig == path }

func find(path host.Path) Distribution {
	var everyBootstrap []host.Path
	for _, d := range Known {
		if d.Kubeconfig == path {
			return d
		}
		everyBootstrap = append(everyBootstrap, d.Bootstrap...)
	}
	if path == "" {
		return Distribution{Bootstrap: everyBootstrap}
	}
	return Distribution{Bootstrap: []host.Path{path.Dir().Join("bootstrap-kubelet.conf")}}
}

// RunsKubelet reports whether a system service of that name is meant to run a
// process of the node's kubelet. An instance of a template is not, since others than root may
// choose the part of its name after the @.
func RunsKubelet(unit string) bool {
	if s := SupervisorIn(unit); s != nil {
		return !s.HoldsKubelet
	}
	return strings.Contains(unit, "kubelet") && !strings.Contains(unit, "@")
}
