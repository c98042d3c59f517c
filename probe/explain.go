package probe

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

// The functions in this file narrow a fault down to its likely cause.

// explainRejection takes a 401. A foreign issuer is no fault by itself: the
// kubeconfig's CA vouches for the server, not for clients.
func (f files) explainRejection(rejection *fault, sent *rest.Config, a *answer) *fault {
	if early := f.pairFault(f.Client, a.verifiedAt); early.is(CertificateNotYetValid) {
		return early
	}
	if f.named != nil {
		rejection.message += fmt.Sprintf("; it is %s, which the kubelet prefers to the kubeconfig's certificate", f.Store.CertPath)
	}
	leaf := apiserver.Leaf(sent.CertData)
	shouldChain := leaf != nil && len(sent.CAData) > 0 && !f.distribution().SeparateClientCA
	switch {
	case shouldChain && !apiserver.ChainsTo(sent.CAData, sent.CertData):
		rejection.message += fmt.Sprintf("; the certificate, issued by %q, does not chain to the kubeconfig's CA: "+
			"it is from an earlier cluster, or lacks an intermediate", leaf.Issuer.String())
	case a.clock.wrong():
		rejection.problem = advice.WrongClock
	}
	return rejection
}

// explainDistrust takes a fault of the server's certificate.
func (t *attempt) explainDistrust(ctx context.Context, found *fault, a *answer) {
	f, shown := t.files, found.server.Certificate
	switch found.server.Kind {
	case apiserver.OutOfDate:
		if a.clock = compareClocks(t.now(), apiserver.Clock(ctx, f.Config)); a.clock.wrong() {
			found.problem = advice.WrongClock
		}
	case apiserver.UnknownAuthority:
		reader := hostfs.NewReader(f.opts.HostRoot)
		defer reader.Close()
		kubeadmCA, _ := reader.ReadFile(distro.KubeadmCA)
		_, verifies := apiserver.IssuedBy(kubeadmCA.Data, shown)
		sameName, _ := apiserver.IssuedBy(f.Config.CAData, shown)
		switch d := f.distribution(); {
		case len(f.Config.CAData) == 0:
		case verifies && d.Renewal == distro.ByKubeadm:
			found.problem = advice.OldEmbeddedCA
			found.message += fmt.Sprintf(", but it does to %s", distro.KubeadmCA)
		case !sameName && !d.SeparateClientCA: // those name each new cluster's CA by its date
			found.problem = advice.OtherIssuer
		}
	default:
	}
}

// explainOutage takes nil or a fault of the server check.
func (f files) explainOutage(found *fault) *fault {
	if !found.is(ServerUnreachable) {
		return found
	}
	explained, host := *found, f.serverHost()
	switch {
	case found.server.Proxy != "":
		if k := f.doctor.seen(); k != nil && k.ProxyFile != "" {
			explained.message += "; the kubelet's proxy is set in " + k.ProxyFile
		}
	case f.doctor != nil && f.doctor.proxyURLIgnored:
		explained.problem = advice.ProxyURLIgnored
		explained.message += "; a kubelet that rotates its certificate ignores the kubeconfig's proxy-url"
	case found.server.Refused && (host == "localhost" || net.ParseIP(host).IsLoopback()):
		explained.problem = advice.LoopbackRefused
	}
	return &explained
}

func (f files) serverHost() string {
	u, _ := url.Parse(f.Config.Host) // the loader has checked it
	return u.Hostname()
}

// clock returns the newest comparison of the clocks.
func (e evidence) clock() clock {
	switch {
	case e.outlook != nil:
		return e.outlook.clock
	case e.answer != nil:
		return e.answer.clock
	}
	return clock{}
}

// expiredByOwnClockOnly reports whether the certificate is still good by the server's clock.
func (f files) expiredByOwnClockOnly(c clock, now time.Time) bool {
	return c.wrong() && f.pairFault(f.Client, now).is(CertificateExpired) && f.valid(f.Client, now.Add(-c.skew))
}

// explainClock takes nil or any fault, and blames the clock where that is the
// cause. Only Diagnose changes the reason for it.
func (e evidence) explainClock(found *fault) *fault {
	c := e.clock()
	switch {
	case found == nil || !c.wrong():
		return found
	case found.problem == advice.WrongClock, found.is(CertificateNotYetValid):
	case found.is(CertificateExpired) && e.files.expiredByOwnClockOnly(c, e.now):
	default:
		return found
	}
	explained := *found
	explained.problem, explained.message = advice.WrongClock, fmt.Sprintf("%s; by this node's clock, %s", c, found.message)
	if e.files.doctor != nil {
		explained.reason, explained.message = ClockSkew, c.String()+", so good certificates look out of date"
	}
	return &explained
}

func (c clock) String() string {
	direction := "ahead of"
	if c.skew < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("this node's clock is about %s %s the server's", duration.HumanDuration(c.skew.Abs().Round(time.Minute)), direction)
}
