package probe

import (
	"cmp"
	"fmt"
	"net/url"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// files is one snapshot, with the options by which it is judged.
type files struct {
	*kubeconfig.Snapshot
	opts *Options
	// kubelet is set if these are known to be that kubelet's files.
	kubelet *kubelet.Kubelet
	// doctor is set by Diagnose.
	doctor *examination
	// named is the certificate that the kubeconfig names, if Diagnose has put the
	// store's in its place as Client.
	named *kubeconfig.KeyPair
}

func (f files) distribution() distro.Distribution {
	if f.kubelet != nil {
		return distro.InUnit(f.kubelet.Unit, f.Path)
	}
	return distro.At(f.Path)
}

func (f files) server() string {
	u, _ := url.Parse(f.Config.Host) // the loader has checked it
	return redact.URL(u)
}

// usesLink reports whether the kubeconfig names the kubelet's rotating link.
func (f files) usesLink() bool { return f.Store != nil && f.Store == f.Client && f.named == nil }

// usable reports whether the credential is worth an attempt. One that is not yet
// valid by this node's clock is, since it is the server's clock that counts.
func (f files) usable(now time.Time) bool {
	found := f.pairFault(f.Client, now)
	return f.Err == nil && (found == nil || found.is(CertificateNotYetValid) && !f.opts.Offline)
}

// valid reports whether pair exists, is intact and is in date.
func (f files) valid(pair *kubeconfig.KeyPair, now time.Time) bool {
	return pair != nil && f.pairFault(pair, now) == nil
}

// pairFault judges a certificate by its files and its dates.
func (f files) pairFault(pair *kubeconfig.KeyPair, now time.Time) *fault {
	switch {
	case pair == nil:
		return nil
	case pair.Err != nil:
		return fileFault(pair.Err)
	case now.After(pair.Leaf.NotAfter):
		return &fault{reason: CertificateExpired, message: fmt.Sprintf("%s expired at %s", f.name(pair), stamp(pair.Leaf.NotAfter))}
	case now.Before(pair.Leaf.NotBefore):
		return &fault{reason: CertificateNotYetValid, message: fmt.Sprintf(
			"%s is valid only from %s, so this node's clock is probably behind", f.name(pair), stamp(pair.Leaf.NotBefore))}
	}
	return nil
}

func (f files) name(pair *kubeconfig.KeyPair) string {
	if pair.CertPath == "" {
		return fmt.Sprintf("the certificate embedded in %s", f.Path)
	}
	return fmt.Sprintf("the certificate %s", pair.CertPath)
}

func (f files) certificateFault(now time.Time) *fault {
	found := f.pairFault(f.Client, now)
	if found != nil && f.named != nil {
		found.message += "; the kubelet reads it in preference to the kubeconfig's certificate"
	}
	if found != nil && f.spareHelps(found.reason, now) {
		found.message += fmt.Sprintf("; %s is still valid by its dates", f.Spare.CertPath)
	}
	return found
}

// spareHelps reports whether to advise an older certificate from the pki
// directory. Not where the kubelet can get a new one by itself: someone may have
// removed the link on purpose, because the server rejects that certificate.
func (f files) spareHelps(reason Reason, now time.Time) bool {
	renewsItself := f.Bootstrap != "" && (reason == CertificateMissing || reason == CertificateExpired)
	return f.valid(f.Spare, now) && f.ours(f.Spare) && !renewsItself
}

func (f files) servingFault(now time.Time) *fault {
	found := f.pairFault(f.Serving, now)
	if found == nil {
		return nil
	}
	switch found.reason {
	case PermissionDenied, NotAFile, FileTooLarge, FileUnreadable, StaleMount, Starting:
	case SymlinkBroken:
		found.problem = cmp.Or(found.problem, advice.LinkTargetMissing)
	default:
		found.reason, found.problem = ServingCertificateNotReady, ""
	}
	return found
}

// untilNextDate returns how long it is until a certificate becomes valid or
// expires, or limit if that is sooner.
func (f files) untilNextDate(now time.Time, limit time.Duration) time.Duration {
	for _, pair := range []*kubeconfig.KeyPair{f.Client, f.Serving} {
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
