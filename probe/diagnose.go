package probe

import (
	"context"
	"os"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

// kubeletStartUp is how long a kubelet is given to register and send a heartbeat.
const kubeletStartUp = 15 * time.Second

// Diagnose says whether the node works: its credential as the kubelet uses it,
// the kubelet, its Node and its heartbeat. The report's reason is the root cause.
// A report that is not ready and has no failed check means that it cannot tell.
//
// It waits up to 15 s for a kubelet that has just started, and ends within that
// plus opts.RequestTimeout. An error means that opts are invalid or that ctx has ended.
func Diagnose(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, sum(o.RequestTimeout, kubeletStartUp))
	defer cancel()
	var first *kubelet.Details
	for start := time.Now(); ; {
		s := newSource(bounded, o)
		x := s.examine(bounded)
		if first == nil {
			first = x.kubelet
		}
		x.noteRestartSince(bounded, first)
		report := s.diagnose(bounded, x, time.Now)
		if ctx.Err() != nil {
			return Report{}, context.Cause(ctx)
		}
		if !x.mayYetChange(report) || time.Since(start) >= kubeletStartUp {
			return report, nil
		}
		select {
		case <-bounded.Done():
		case <-time.After(min(time.Second, kubeletStartUp-time.Since(start))):
		}
	}
}

// An examination is what Diagnose knows of the machine, beyond the files.
// Its methods take a nil one, which is what the other verbs have.
type examination struct {
	kubelet *kubelet.Details
	unseen  string // why kubelet is nil
	bootID  string

	neverJoined     bool
	proxyURLIgnored bool
}

func (x *examination) seen() *kubelet.Details {
	if x == nil {
		return nil
	}
	return x.kubelet
}

func (x *examination) nodeName() string {
	if k := x.seen(); k != nil {
		return k.NodeName
	}
	return ""
}

// environment returns the settings with which to run a credential plugin.
func (x *examination) environment() []string {
	if k := x.seen(); k != nil {
		return k.Environment
	}
	return os.Environ()
}

func (s *source) examine(ctx context.Context) *examination {
	x := &examination{bootID: kubelet.BootID()}
	f, k := s.read(), s.kubelet
	// A script can hide the flags of a unit whose state is plain to see.
	hidden := k != nil && k.Kubeconfig == "" && s.opts.Kubeconfig == "" && f.distribution().UsesKubeletService()
	switch {
	case !s.opts.canSeeKubelet():
		x.unseen = "the kubelet cannot be seen under --host-root"
	case k == nil:
		x.unseen = "no kubelet can be seen among systemd's services"
	case f.kubelet == nil && !hidden:
		x.unseen = k.Unit + " does not use this kubeconfig"
	default:
		x.kubelet, x.unseen = kubelet.Inspect(ctx, k), "a kubelet runs outside "+k.Unit
	}
	return x
}

// noteRestartSince catches a crash loop so quick that the kubelet always seems to run.
func (x *examination) noteRestartSince(ctx context.Context, first *kubelet.Details) {
	if k := x.kubelet; k != nil && k.State == kubelet.Running && k.Restarts > first.Restarts {
		k.State, k.LastError = kubelet.CrashLooping, k.LastFailure(ctx)
	}
}

// mayYetChange reports whether a kubelet that has just started may soon end the
// report's fault, or may be about to crash again.
func (x *examination) mayYetChange(r Report) bool {
	k := x.kubelet
	if k == nil || k.State != kubelet.Running || k.Age >= kubeletStartUp {
		return false
	}
	return k.Restarts > 0 || !r.Ready && r.Reason != Undetermined
}

// diagnose is a check with everything required, on the files as the kubelet uses them.
func (s *source) diagnose(ctx context.Context, x *examination, now func() time.Time) Report {
	opts := *s.opts
	opts.RequireNode, opts.RequireHeartbeat, opts.RequireNodeReady = true, true, true
	if x.kubelet != nil && x.kubelet.ServerTLSBootstrap {
		opts.RequireServingCertificate = true
	}
	s.opts = &opts
	f := readPastGap(ctx, s, rotationGap)
	f.doctor = x
	if f.Err != nil {
		x.neverJoined = f.neverJoined()
		return f.check(ctx, now)
	}
	return f.asKubeletUsesThem(now()).check(ctx, now)
}

// neverJoined reports whether the node has no kubeconfig, no means to get one, and
// no trace of an earlier one. In a container, a missing mount would look the same.
func (f files) neverJoined() bool {
	reader := hostfs.NewReader(f.opts.HostRoot)
	defer reader.Close()
	traces := f.Bootstrap != "" || reader.IsFile(f.CertDir.Join(distro.ClientLink))
	return fileFault(f.Err).is(KubeconfigMissing) && !traces && f.opts.Kubeconfig == "" && (f.opts.canSeeKubelet() || f.kubelet != nil)
}

// asKubeletUsesThem follows a kubelet that rotates its certificate. That sends the
// certificate alone, prefers the one in its store, and ignores proxy-url.
func (f files) asKubeletUsesThem(now time.Time) files {
	k := f.doctor.kubelet
	rotates := f.usesLink()
	if k != nil && k.Known {
		rotates = k.RotateCertificates
	}
	f.Snapshot = new(*f.Snapshot)
	if rotates && f.prefersStore(now) {
		f.named, f.Client = f.Client, f.Store
	}
	if rotates && f.Client != nil {
		f.Config = apiserver.WithCertificateAlone(f.Config, f.Client.CertPEM, f.Client.KeyPEM)
		f.doctor.proxyURLIgnored, f.Config.Proxy = f.Config.Proxy != nil, nil
	}
	if k != nil && f.Config.Proxy == nil {
		f.Config = apiserver.WithProxyOf(f.Config, k.Environment)
	}
	return f
}

// prefersStore is false for a kubelet that the kubeconfig's own certificate keeps from starting.
func (f files) prefersStore(now time.Time) bool {
	if f.Store == nil || f.usesLink() || f.pairFault(f.Store, now).is(CertificateExpired) {
		return false
	}
	return f.usable(now) || f.doctor.kubelet.State == kubelet.Running
}

// examineFurther gathers what is worth having only once a check has failed.
func (e *evidence) examineFurther(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, extrasTimeout)
	defer cancel()
	f, k := e.files, e.files.doctor.kubelet
	switch {
	case e.outage != nil || f.opts.Offline:
	case !e.authenticated():
		if f.valid(f.named, e.now) {
			e.namedTrial = f.try(ctx, f.named)
		}
	case k == nil:
	case e.answer.node.fault != nil:
		e.logged = k.RegistrationError(ctx)
	case !e.heartbeatIsLive(e.answer):
		e.logged = k.LeaseError(ctx)
	}
}
