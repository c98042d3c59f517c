package credential

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// Files is one snapshot, with the options by which it is judged.
//
// It has up to three client certificates, which are usually the same one. Client is the one that the kubeconfig names.
// Store is the rotating certificate in the pki directory. Sent.Certificate is the one that is shown to the server.
type Files struct {
	*kubeconfig.Snapshot
	Options *Options
	// Kubelet is set if these are known to be that kubelet's files.
	Kubelet *kubelet.Kubelet
	// Sent is the credential to judge. A Source makes it from the kubeconfig as that is written. To speak for a client
	// that uses the same files in another way, put what that client sends in its place.
	Sent Sent

	// otherKubelet is set if this machine's kubelet runs with another kubeconfig.
	otherKubelet bool
	// canonical is set if files show that this is a node of Canonical Kubernetes.
	canonical bool
}

// isKubeletKubeconfig reports whether there is evidence that the kubeconfig is that of this machine's kubelet.
func (f Files) isKubeletKubeconfig() bool {
	namesRotatingCert := f.Client != nil && f.Client == f.Store
	return f.Kubelet != nil || (!f.otherKubelet && (distro.IsKnown(f.Path) || namesRotatingCert))
}

// Distro returns the distribution that the files belong to.
func (f Files) Distro() distro.Distribution {
	if f.canonical {
		return distro.Canonical
	}
	if f.Kubelet != nil {
		return distro.InUnit(f.Kubelet.Unit, f.Path)
	}
	return distro.At(f.Path)
}

// Server returns the server's URL without any secret, or "" if the kubeconfig is of no use.
func (f Files) Server() string { return redact.URL(f.serverURL()) }

// CA returns the one of the kubeconfig's CAs whose expiry matters. It returns nil if the kubeconfig names none.
func (f Files) CA() *x509.Certificate {
	if f.Err != nil {
		return nil
	}
	var leaf *x509.Certificate
	if f.Sent.Certificate != nil {
		leaf = f.Sent.Certificate.Leaf
	}
	return kube.Authority(f.Config.CAData, leaf)
}

// ServerHost returns the name or the address in the server's URL.
func (f Files) ServerHost() string { return f.serverURL().Hostname() }

func (f Files) serverURL() *url.URL {
	if f.Err != nil {
		return &url.URL{}
	}
	u, _ := url.Parse(f.Config.Host) // The loader has checked it.
	return u
}

// UsesRotatingCert reports whether the rotating certificate is sent, and the kubeconfig names no other.
func (f Files) UsesRotatingCert() bool {
	return f.Store != nil && f.Store == f.Sent.Certificate && !f.sendsOtherCertificate()
}

// Usable reports whether the credential is worth an attempt. A certificate that is not yet valid by this node's clock
// is, since it is the server's clock that counts.
func (f Files) Usable(now time.Time) bool {
	found := f.PairFault(f.Sent.Certificate, now)
	leftToServer := found.Is(report.CertificateNotYetValid) && !f.Options.Offline
	return f.Err == nil && (found == nil || leftToServer)
}

// valid reports whether pair exists, is intact and is in date.
func (f Files) valid(pair *kubeconfig.KeyPair, now time.Time) bool {
	return pair != nil && f.PairFault(pair, now) == nil
}

// PairFault judges a certificate by its files and its dates. It returns nil for a nil pair.
func (f Files) PairFault(pair *kubeconfig.KeyPair, now time.Time) *Fault {
	switch {
	case pair == nil:
		return nil
	case pair.Err != nil:
		return fileFault(pair.Err)
	case now.After(pair.Leaf.NotAfter):
		message := fmt.Sprintf("%s expired at %s", f.nameOf(pair), report.Stamp(pair.Leaf.NotAfter))
		return &Fault{Reason: report.CertificateExpired, Message: message}
	case now.Before(pair.Leaf.NotBefore):
		message := fmt.Sprintf("%s is valid only from %s, so this node's clock is probably behind",
			f.nameOf(pair), report.Stamp(pair.Leaf.NotBefore))
		return &Fault{Reason: report.CertificateNotYetValid, Message: message}
	}
	return nil
}

func (f Files) nameOf(pair *kubeconfig.KeyPair) string {
	if pair.CertPath == "" {
		return fmt.Sprintf("the certificate embedded in %s", f.Path)
	}
	return fmt.Sprintf("the certificate %s", pair.CertPath)
}

// spareHelps reports whether to advise an older certificate from the pki directory. It does not where the kubelet can
// get a new one by itself: someone may have removed the link on purpose, because the server rejects that certificate.
func (f Files) spareHelps(reason report.Reason, now time.Time) bool {
	renewsItself := f.Bootstrap != "" && reason.Has(report.NeedsCertificate)
	return f.valid(f.Spare, now) && f.isThisNodes(f.Spare) && !renewsItself && !reason.Has(report.Untested)
}

// ServingFault judges the kubelet's serving certificate, if that was read.
func (f Files) ServingFault(now time.Time) *Fault {
	found := f.PairFault(f.Serving, now)
	switch {
	case found.Is(report.SymlinkBroken) && found.repair == nil:
		found.repair = repair.LinkTargetMissing // The usual repair is that of the client certificate.
	case found != nil && !found.has(report.Unreadable|report.Outage|report.Untested):
		found.Reason, found.repair = report.ServingCertificateNotReady, nil
	}
	return found
}

// AwaitsCertificate reports whether a new certificate would end the files' fault.
func (f Files) AwaitsCertificate(now time.Time) bool {
	// Without rotation, a kubelet writes its kubeconfig only after it has got a certificate with the bootstrap one.
	if f.Err != nil && f.Bootstrap == "" {
		return false
	}
	return cmp.Or(fileFault(f.Err), f.PairFault(f.Sent.Certificate, now)).has(report.NeedsCertificate)
}

// Forever is what TimeLeft returns for files that never expire.
const Forever = time.Duration(math.MaxInt64)

// TimeLeft returns how long it is until a certificate that the verdict needs expires. It is negative if one has.
func (f Files) TimeLeft(now time.Time) time.Duration {
	needed := []*kubeconfig.KeyPair{f.Sent.Certificate}
	if f.Options.RequireServingCertificate {
		needed = append(needed, f.Serving)
	}
	left := Forever
	for _, pair := range needed {
		if pair != nil && pair.Leaf != nil {
			left = min(left, pair.Leaf.NotAfter.Sub(now))
		}
	}
	return left
}

// UntilNextDate returns how long it is until a certificate becomes valid or expires, or limit if that is sooner.
func (f Files) UntilNextDate(now time.Time, limit time.Duration) time.Duration {
	for _, pair := range []*kubeconfig.KeyPair{f.Sent.Certificate, f.Serving} {
		if pair == nil || pair.Leaf == nil {
			continue
		}
		for _, date := range []time.Time{pair.Leaf.NotBefore, pair.Leaf.NotAfter} {
			if !now.After(date) {
				limit = min(limit, date.Sub(now))
			}
		}
	}
	return limit
}
