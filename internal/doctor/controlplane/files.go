package controlplane

import (
	"errors"
	"io/fs"
	"net/netip"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The names of the static pods, which are also those of their containers.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// Where kubeadm keeps its files, unless it is told otherwise.
const (
	ManifestDir     = "/etc/kubernetes/manifests"
	CertDir         = "/etc/kubernetes/pki"
	AdminKubeconfig = "/etc/kubernetes/admin.conf"

	etcdDataDir = "/var/lib/etcd"
	// healthCheckName is that of a client certificate and its key, which lie beside etcd's CA.
	healthCheckName = "healthcheck-client"
)

// Files is what a machine's files say of its control plane.
type Files struct {
	// Pods has each pod before those that need it. It leaves etcd out if that has no manifest.
	Pods []Pod
	// Certificates lists a certificate once, however many files hold it.
	Certificates []Certificate
	// Unread says which of those that are named could not be read.
	Unread []error
	// Secrets are those in the manifests, which the pods' errors may repeat.
	Secrets redact.Secrets
	// CertDir is the directory that is kubeadm's --cert-dir. HasCAKey is set if the cluster CA's key is there.
	CertDir  string
	HasCAKey bool
	// CA holds the cluster's CAs. Endpoint is the server in admin.conf, unless that file names a proxy.
	CA       []byte
	Endpoint string
	// AwaitsEtcd is set if the API server is set up for an etcd on this machine, which has no manifest and no data.
	AwaitsEtcd bool
	// Ignored is set if the kubelet does not read the manifests' directory.
	Ignored bool
}

// ReadManifests reads the manifests, and the certificates that those name. It opens no key's file.
//
// It returns nil unless the machine is a kubeadm control plane, or has been one until its manifests were taken away.
// kubeletClientCA is the kubelet's clientCAFile, and may be empty.
func ReadManifests(m host.Machine, manifestDir, kubeletClientCA string) *Files {
	c := &Files{}
	c.readPods(m, manifestDir)
	byKubeadm := func(p Pod) bool { return p.labelled && p.Name != Etcd }
	hasKubeadmsFiles := m.IsFile(CertDir+"/apiserver.crt") && m.IsFile(AdminKubeconfig)
	if !slices.ContainsFunc(c.Pods, byKubeadm) && !hasKubeadmsFiles {
		return nil
	}
	c.Pods = slices.DeleteFunc(c.Pods, func(p Pod) bool { return p.Name == Etcd && p.IsMissing() })
	c.readCertificates(m, kubeletClientCA)
	server, _ := netip.ParseAddr(hostOf(c.Pod(APIServer).Flags["etcd-servers"]))
	isStacked := server.IsLoopback() && m.IsFile(c.CertDir+"/etcd/peer.crt")
	c.AwaitsEtcd = isStacked && c.Pod(Etcd).Name == "" && m.Lacks(etcdDataDir+"/member")
	return c
}

// Pod returns the pod of that name, or zero.
func (c *Files) Pod(name string) Pod {
	for _, p := range c.Pods {
		if p.Name == name {
			return p
		}
	}
	return Pod{}
}

// IsMissing reports whether the pod has no manifest.
func (p Pod) IsMissing() bool { return errors.Is(p.Err, fs.ErrNotExist) }
