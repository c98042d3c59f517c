package credential

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A Source chooses the files to judge, and reads them. The options come first, then the kubelet's own flags, and then
// the known locations.
type Source struct {
	Options *Options
	// Kubelet is nil if none can be seen. KubeletErr is set if the search for it failed.
	Kubelet    *kubelet.Kubelet
	KubeletErr error
	// Serving also reads the serving certificate where it is not required.
	Serving bool

	loader kubeconfig.Loader
}

// NewSource looks for the kubelet, and returns a Source whether or not it finds one.
func NewSource(ctx context.Context, opts *Options) *Source {
	s := &Source{Options: opts}
	if opts.CanSeeKubelet() {
		s.Kubelet, s.KubeletErr = kubelet.Find(ctx, host.Local)
	}
	return s
}

// Read reads the files once.
func (s *Source) Read() Files {
	k, given := s.Kubelet, s.Options.Kubeconfig
	if k == nil || k.Kubeconfig == "" {
		return s.load(nil)
	}
	if given != "" && !sameFile(given, string(k.Kubeconfig)) {
		f := s.load(nil)
		f.otherKubelet = k.State == kubelet.Running
		return f
	}
	own := s.load(k)
	joining := k.State == kubelet.Running && own.Bootstrap != ""
	if joining || given != "" || !errors.Is(own.Err, kubeconfig.ErrMissing) {
		return own
	}
	// An unused kubelet.service may be left, and crash-loop, on a node of another distribution.
	if known := s.load(nil); !distro.At(known.Path).UsesKubeletService() {
		return known
	}
	return own
}

// ReadPastGap reads again, for at most limit, while a rotation could explain a missing or broken file.
func (s *Source) ReadPastGap(ctx context.Context, limit time.Duration) Files {
	gap := GapFilter{Limit: limit, expected: kubeconfigFile | clientFile | servingFile}
	for {
		f := s.Read()
		if gap.Accepts(f, time.Now()) || ctx.Err() != nil {
			return f
		}
		time.Sleep(GapPoll)
	}
}

// load takes the paths that the options leave open from k, unless that is nil.
func (s *Source) load(k *kubelet.Kubelet) Files {
	var flags kubelet.Flags
	if k != nil {
		flags = k.Flags
	}
	s.loader.HostRoot, s.loader.Serving = s.Options.HostRoot, s.Serving || s.Options.RequireServingCertificate
	s.loader.Kubeconfig = cmp.Or(s.Options.Kubeconfig, string(flags.Kubeconfig))
	s.loader.CertDir = cmp.Or(s.Options.CertDir, string(flags.CertDir))
	s.loader.BootstrapKubeconfig = cmp.Or(s.Options.BootstrapKubeconfig, string(flags.Bootstrap))
	snapshot := s.loader.Load()
	if k != nil && s.loader.BootstrapKubeconfig == "" {
		snapshot.Bootstrap = "" // This kubelet would not read one at the usual place.
	}
	f := Files{Snapshot: snapshot, Options: s.Options, Kubelet: k, Sent: asWritten(snapshot)}
	unitTells := k != nil && k.State == kubelet.Running
	f.canonical = !unitTells && f.Path == distro.Canonical.Kubeconfig &&
		slices.ContainsFunc(distro.CanonicalFiles, s.Options.Machine().IsFile)
	return f
}

// sameFile reports whether both paths lead to one file, or are one name of a file that does not exist yet.
func sameFile(a, b string) bool {
	if name, _ := filepath.Abs(a); name == b {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// ChosenBy says who chose the kubeconfig: "flag", "kubelet" or "location".
func (f Files) ChosenBy() string {
	switch {
	case f.Options.Kubeconfig != "":
		return "flag"
	case f.Kubelet != nil:
		return "kubelet"
	}
	return "location"
}
