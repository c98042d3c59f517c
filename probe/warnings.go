package probe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
)

const maxClockSkew = time.Minute

// warnings leaves out those that only follow from a failure or from another
// warning.
func (e evidence) warnings() []*fault {
	all := []*fault{
		e.renewalWarning(),
		e.storeWarning(),
		e.clockWarning(),
		e.insecureWarning(),
		e.identityWarning(),
		e.locationWarning(),
		e.heartbeatWarning(),
		e.rotationWarning(),
		e.claimWarning(),
	}
	return slices.DeleteFunc(all, func(w *fault) bool { return w == nil })
}

func (e evidence) renewalWarning() *fault {
	f := e.files
	if !f.valid(f.Client, e.now) {
		return nil
	}
	leaf := f.Client.Leaf
	lifetime := leaf.NotAfter.Sub(leaf.NotBefore)
	if f.distribution().IssuesCertificates() { // these copy their CA's NotBefore
		lifetime = min(lifetime, 365*24*time.Hour)
	}
	if leaf.NotAfter.Sub(e.now) >= lifetime/10 {
		return nil
	}
	return &fault{reason: RenewalOverdue, message: fmt.Sprintf("%s is past 90%% of its lifetime and expires at %s", f.name(f.Client), stamp(leaf.NotAfter))}
}

func (e evidence) storeWarning() *fault {
	f := e.files
	storeAtFault := f.named != nil && !e.authenticated()
	if f.Store == nil || !f.usable(e.now) || storeAtFault || f.distribution().IssuesCertificates() {
		return nil
	}
	// The kubeconfig may reach the pki directory through a link of its own.
	file := cmp.Or(f.Store.Target, f.Store.CertPath)
	switch {
	case e.answer != nil && e.answer.store == rejected:
		return &fault{reason: StoreCertificateRejected, message: fmt.Sprintf("the server rejects %s, which the kubelet prefers at its next start", f.Store.CertPath)}
	case !f.usesLink() && fileFault(f.Store.Err).broken():
		return &fault{reason: StoreCertificateRejected, message: fmt.Sprintf("%s, and a kubelet that rotates its certificate cannot start with that", f.Store.Err)}
	case !f.usesLink():
		return &fault{reason: NotRotating, message: fmt.Sprintf("%s does not name %s, so it misses the kubelet's renewals", f.Path, f.Store.CertPath)}
	case file.Base() == distro.ClientLink:
		return &fault{reason: NotRotating, message: fmt.Sprintf("%s is a regular file, and the kubelet can only renew a link", file)}
	}
	return nil
}

func (e evidence) clockWarning() *fault {
	if a := e.answer; a == nil || !a.clock.wrong() || a.authFault != nil && a.authFault.problem == advice.WrongClock {
		return nil
	}
	return &fault{reason: ClockSkew, message: e.answer.clock.String()}
}

func (e evidence) insecureWarning() *fault {
	if f := e.files; f.Err == nil && f.Config.Insecure {
		return &fault{reason: InsecureServer, message: fmt.Sprintf("%s sets insecure-skip-tls-verify, so anyone could pose as the server", f.Path)}
	}
	return nil
}

func (e evidence) identityWarning() *fault {
	who := e.identity()
	if who.Username == "" {
		return nil
	}
	// A name without groups is one that a server gave in passing.
	groupsUnknown := len(who.Groups) == 0 && apiserver.Claimed(e.files.Config).Username == ""
	if groupsUnknown || slices.Contains(who.Groups, apiserver.NodesGroup) {
		return impossibleName(who)
	}
	return &fault{reason: NotANode, message: fmt.Sprintf("the credential belongs to %s, who is not in %s", who.Username, apiserver.NodesGroup)}
}

// identity returns the identity that the server accepted or, offline, the one
// that the certificate claims.
func (e evidence) identity() apiserver.Identity {
	switch {
	case e.files.opts.Offline && e.files.usable(e.now):
		return apiserver.Claimed(e.files.Config)
	case e.authenticated():
		return e.answer.identity
	}
	return apiserver.Identity{}
}

func (e evidence) locationWarning() *fault {
	var others []string
	for _, path := range e.files.Others {
		others = append(others, string(path))
	}
	if len(others) == 0 {
		return nil
	}
	return &fault{reason: SeveralKubeconfigs, message: fmt.Sprintf("%s was chosen, but there is also %s", e.files.Path, strings.Join(others, ", "))}
}

// heartbeatWarning is for a Lease that has expired, not for one that does not exist yet.
func (e evidence) heartbeatWarning() *fault {
	if e.answer == nil || e.files.opts.RequireHeartbeat || e.answer.lease.renewed.IsZero() {
		return nil
	}
	return e.answer.lease.fault
}
