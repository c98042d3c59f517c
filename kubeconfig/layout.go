package kubeconfig

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

const usualCertDir Path = "/var/lib/kubelet/pki"

// A layout is where one distribution keeps its files.
type layout struct {
	distribution string
	kubeconfig   Path
	certDir      Path
	bootstrap    []Path
}

// layouts are searched in this order.
var layouts = []layout{
	{"kubeadm", "/etc/kubernetes/kubelet.conf", usualCertDir, []Path{"/etc/kubernetes/bootstrap-kubelet.conf"}},
	// OpenShift, AKS, GKE, EKS and kOps share this one.
	{"", "/var/lib/kubelet/kubeconfig", usualCertDir, []Path{"/var/lib/kubelet/bootstrap-kubeconfig", "/etc/kubernetes/kubeconfig"}},
	{"Gardener", "/var/lib/kubelet/kubeconfig-real", usualCertDir, []Path{"/var/lib/kubelet/kubeconfig-bootstrap"}},
	{"Talos", "/etc/kubernetes/kubeconfig-kubelet", usualCertDir, []Path{"/etc/kubernetes/bootstrap-kubeconfig"}},
	{"Bottlerocket", "/etc/kubernetes/kubelet/kubeconfig", usualCertDir, []Path{"/etc/kubernetes/kubelet/bootstrap-kubeconfig"}},
	{"k3s", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "/var/lib/rancher/k3s/agent", nil},
	{"RKE2", "/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "/var/lib/rancher/rke2/agent", nil},
	{"k0s", "/var/lib/k0s/kubelet.conf", "/var/lib/k0s/kubelet/pki", []Path{"/var/lib/k0s/kubelet-bootstrap.conf"}},
	{"MicroK8s", "/var/snap/microk8s/current/credentials/kubelet.config", "/var/snap/microk8s/current/certs", nil},
	{"RKE1", "/etc/kubernetes/ssl/kubecfg-kube-node.yaml", usualCertDir, nil},
}

// layoutOf returns the layout that has its kubeconfig at path. Any other path
// gets kubeadm's, moved there; no path at all gets every bootstrap file.
func layoutOf(path Path) layout {
	unknown := layout{certDir: usualCertDir}
	for _, l := range layouts {
		if l.kubeconfig == path {
			return l
		}
		unknown.bootstrap = append(unknown.bootstrap, l.bootstrap...)
	}
	if path != "" {
		unknown.bootstrap = []Path{path.Dir().Join("bootstrap-kubelet.conf")}
	}
	return unknown
}

// discover chooses the first known location that holds anything other than a
// document of another kind, even something broken: a later file that works is
// not the one that the kubelet reads.
func (p *pass) discover() *document {
	var (
		chosen *document
		files  []Path // after links, so that two names for one file count once
		looked []string
	)
	for _, l := range layouts {
		doc := p.document(l.kubeconfig)
		var unread *hostfs.Error
		switch errors.As(doc.err, &unread); {
		case errors.Is(doc.err, hostfs.ErrNoRoot):
			return &document{err: doc.err}
		case errors.Is(doc.err, fs.ErrNotExist):
			looked = append(looked, string(l.kubeconfig))
		case doc.foreign:
			looked = append(looked, string(l.kubeconfig)+" (another kind of document)")
		case chosen == nil:
			chosen, files = doc, append(files, doc.file)
		case unread == nil && !slices.Contains(files, doc.file):
			p.Others, files = append(p.Others, doc.path), append(files, doc.file)
		}
	}
	if chosen != nil {
		return chosen
	}
	return &document{err: &fault{kind: ErrMissing, message: "no kubeconfig" + p.files.Where() + " at any of " + strings.Join(looked, ", ")}}
}
