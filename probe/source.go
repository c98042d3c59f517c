package probe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A source chooses the files to judge, and reads them. The options come first,
// then the kubelet's own flags, then the known locations.
type source struct {
	opts    *Options
	kubelet *kubelet.Kubelet // nil if none can be seen
	loader  kubeconfig.Loader
	// serving also reads the serving certificate where it is not required.
	serving bool
}

// canSeeKubelet is false under a host root, where the processes and the service
// manager that can be seen need not be the node's.
func (o *Options) canSeeKubelet() bool { return o.HostRoot == "/" }

func newSource(ctx context.Context, opts *Options) *source {
	s := &source{opts: opts}
	if opts.canSeeKubelet() {
		s.kubelet = kubelet.Find(ctx)
	}
	return s
}

func (s *source) read() files {
	k := s.kubelet
	if k == nil || k.Kubeconfig == "" || s.opts.Kubeconfig != "" && !sameFile(s.opts.Kubeconfig, string(k.Kubeconfig)) {
		return s.load(nil)
	}
	own := s.load(k)
	joining := k.State == kubelet.Running && own.Bootstrap != ""
	if joining || s.opts.Kubeconfig != "" || !errors.Is(own.Err, kubeconfig.ErrMissing) {
		return own
	}
	// An unused kubelet.service may be left, and crash-loop, on a node of another distribution.
	if known := s.load(nil); !distro.At(known.Path).UsesKubeletService() {
		return known
	}
	return own
}

// load takes the paths that the options leave open from k, unless that is nil.
func (s *source) load(k *kubelet.Kubelet) files {
	var flags kubelet.Flags
	if k != nil {
		flags = k.Flags
	}
	s.loader.HostRoot, s.loader.Serving = s.opts.HostRoot, s.serving || s.opts.RequireServingCertificate
	s.loader.Kubeconfig = cmp.Or(s.opts.Kubeconfig, string(flags.Kubeconfig))
	s.loader.CertDir = cmp.Or(s.opts.CertDir, string(flags.CertDir))
	s.loader.BootstrapKubeconfig = cmp.Or(s.opts.BootstrapKubeconfig, string(flags.Bootstrap))
	snapshot := s.loader.Load()
	if k != nil && s.loader.BootstrapKubeconfig == "" {
		snapshot.Bootstrap = "" // this kubelet would not read one at the usual place
	}
	return files{Snapshot: snapshot, opts: s.opts, kubelet: k}
}

// sameFile also holds for one name of a file that does not exist yet.
func sameFile(a, b string) bool {
	if name, _ := filepath.Abs(a); name == b {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// kubeconfigSource says who chose the kubeconfig.
func (f files) kubeconfigSource() string {
	switch {
	case f.opts.Kubeconfig != "":
		return "flag"
	case f.kubelet != nil:
		return "kubelet"
	}
	return "location"
}
