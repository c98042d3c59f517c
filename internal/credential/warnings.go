package credential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Warnings returns the trouble that does not yet keep the credential from working. It leaves out whatever only follows
// from a failure or from another warning.
func (e Evidence) Warnings() (warnings []report.Finding) {
	for _, found := range []*Fault{
		e.renewalWarning(),
		e.rotatingCertWarning(),
		e.clockWarning(),
		e.insecureWarning(),
		e.identityWarning(),
		e.locationWarning(),
		e.heartbeatWarning(),
		e.backendWarning(),
	} {
		if found != nil {
			warnings = append(warnings, e.result("", found).Finding)
		}
	}
	return warnings
}

func (e Evidence) renewalWarning() *Fault {
	f, pair := e.Files, e.Files.Sent.Certificate
	if !f.valid(pair, e.Now) {
		return nil
	}
	end := pair.Leaf.NotAfter
	lifetime := end.Sub(pair.Leaf.NotBefore)
	if f.Distro().IssuesCertificates() { // Such a distribution gives each certificate its CA's NotBefore.
		lifetime = min(lifetime, 365*24*time.Hour)
	}
	if end.Sub(e.Now) >= lifetime/10 {
		return nil
	}
	message := fmt.Sprintf("%s is past 90%% of its lifetime and expires at %s", f.nameOf(pair), report.Stamp(end))
	return &Fault{Reason: report.RenewalOverdue, Message: message}
}

// rotatingCertWarning is about a rotating certificate that is unused, or that the kubelet cannot use or renew.
func (e Evidence) rotatingCertWarning() *Fault {
	f := e.Files
	isTheFailure := f.sendsOtherCertificate() && !e.Authenticated()
	if f.Store == nil || !f.Usable(e.Now) || isTheFailure || f.Distro().IssuesCertificates() || e.IsUserKubeconfig() {
		return nil
	}
	unread := fileFault(f.Store.Err)
	broken := unread.Is(report.CertificateInvalid) || unread.Is(report.KeyMismatch)
	// The kubeconfig may reach the pki directory through a link of its own.
	file := cmp.Or(f.Store.Target, f.Store.CertPath)
	switch {
	case e.Answer != nil && e.Answer.rotatingCertResult == rejected:
		message := fmt.Sprintf("the server rejects %s, which the kubelet prefers at its next start", f.Store.CertPath)
		return &Fault{Reason: report.StoreCertificateRejected, Message: message}
	case !f.UsesRotatingCert() && broken:
		message := unread.Message + ", and a kubelet that rotates its certificate cannot start with that"
		return &Fault{Reason: report.StoreCertificateRejected, Message: message}
	case !f.UsesRotatingCert():
		message := fmt.Sprintf("%s does not name %s, so it misses the kubelet's renewals", f.Path, f.Store.CertPath)
		return &Fault{Reason: report.NotRotating, Message: message}
	case file.Base() == distro.ClientLink:
		message := fmt.Sprintf("%s is a regular file, and the kubelet can only renew a symlink", file)
		return &Fault{Reason: report.NotRotating, Message: message}
	}
	return nil
}

func (e Evidence) clockWarning() *Fault {
	a := e.Answer
	if a == nil || !a.Clock.wrong() || (a.AuthFault != nil && a.AuthFault.causedByClock) {
		return nil
	}
	return &Fault{Reason: report.ClockSkew, Message: a.Clock.String()}
}

func (e Evidence) insecureWarning() *Fault {
	if f := e.Files; f.Err == nil && f.Config.Insecure {
		message := fmt.Sprintf("%s sets insecure-skip-tls-verify, so anyone could pose as the server", f.Path)
		return &Fault{Reason: report.InsecureServer, Message: message}
	}
	return nil
}

// identityWarning is about the identity that the server accepted or, offline, the one that the certificate claims.
func (e Evidence) identityWarning() *Fault {
	var who kube.Identity
	if e.Files.Options.Offline && e.Files.Usable(e.Now) {
		who = kube.Claimed(e.Files.Sent.Config)
	} else if e.Authenticated() {
		who = e.Answer.Identity
	}
	if who.Username == "" {
		return nil
	}
	// A server without SelfSubjectReview tells a token's user name, but not its groups.
	groupsUnknown := len(who.Groups) == 0 && kube.Claimed(e.Files.Sent.Config).Username == ""
	if groupsUnknown || slices.Contains(who.Groups, kube.NodesGroup) {
		return impossibleName(who)
	}
	message := fmt.Sprintf("the credential belongs to %s, who is not in %s", who.Username, kube.NodesGroup)
	return &Fault{Reason: report.NotANode, Message: message}
}

func (e Evidence) locationWarning() *Fault {
	var others []string
	for _, path := range e.Files.Others {
		others = append(others, string(path))
	}
	if len(others) == 0 {
		return nil
	}
	message := fmt.Sprintf("%s was chosen, but there is also %s", e.Files.Path, strings.Join(others, ", "))
	return &Fault{Reason: report.SeveralKubeconfigs, Message: message}
}

// heartbeatWarning is for a Lease that has expired, not for one that does not exist yet.
func (e Evidence) heartbeatWarning() *Fault {
	if e.Answer == nil || e.Files.Options.RequireHeartbeat || e.Answer.Lease.Renewed.IsZero() {
		return nil
	}
	return e.Answer.Lease.Fault
}

func (e Evidence) backendWarning() *Fault {
	if e.Answer == nil {
		return nil
	}
	return e.Answer.BadBackend
}
