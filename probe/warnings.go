package probe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const maxClockSkew = time.Minute

// warnings leaves out those that only follow from a failure or from another
// warning.
func (e evidence) warnings() (list []*fault) {
	f, a := e.files, cmp.Or(e.answer, &answer{})
	warn := func(reason Reason, message string) { list = append(list, &fault{reason: reason, message: message}) }

	if f.valid(f.Client, e.now) {
		leaf := f.Client.Leaf
		if leaf.NotAfter.Sub(e.now) < leaf.NotAfter.Sub(leaf.NotBefore)/10 {
			warn(RenewalOverdue, fmt.Sprintf("%s is past 90%% of its lifetime and expires at %s", f.name(f.Client), stamp(leaf.NotAfter)))
		}
	}
	switch {
	case f.Store == nil || !f.usable(e.now):
	case a.store == rejected:
		warn(StoreCertificateRejected, fmt.Sprintf("the server refuses %s, which the kubelet prefers at its next start", f.Store.CertPath))
	case f.Store != f.Client:
		warn(NotRotating, fmt.Sprintf("%s does not name %s, so it misses the kubelet's renewals", f.Path, f.Store.CertPath))
	case f.storeIsRegularFile():
		warn(NotRotating, fmt.Sprintf("%s is a regular file, and the kubelet can only renew a link", cmp.Or(f.Store.Target, f.Store.CertPath)))
	}
	if a.skew.Abs() > maxClockSkew {
		direction := "ahead of"
		if a.skew < 0 {
			direction = "behind"
		}
		warn(ClockSkew, fmt.Sprintf("this node's clock is about %s %s the server's", a.skew.Abs().Round(time.Minute), direction))
	}
	if f.Err == nil && f.Config.Insecure {
		warn(InsecureServer, fmt.Sprintf("%s sets insecure-skip-tls-verify, so anyone could pose as the server", f.Path))
	}
	if who := e.identity(); who.Username != "" && !slices.Contains(who.Groups, nodesGroup) {
		warn(NotANode, fmt.Sprintf("the credential belongs to %s, who is not in %s", who.Username, nodesGroup))
	}
	if len(f.Others) > 0 {
		var others []string
		for _, path := range f.Others {
			others = append(others, string(path))
		}
		warn(SeveralKubeconfigs, fmt.Sprintf("%s was chosen, but there is also %s", f.Path, strings.Join(others, ", ")))
	}
	if !f.opts.RequireHeartbeat && a.lease.fault != nil && !a.lease.renewed.IsZero() {
		list = append(list, a.lease.fault)
	}
	return list
}

// storeIsRegularFile allows for a kubeconfig that reaches it by another link.
func (f files) storeIsRegularFile() bool {
	return cmp.Or(f.Store.Target, f.Store.CertPath).Base() == storeLink
}

// identity returns the identity that the server accepted or, offline, the one
// that the certificate claims.
func (e evidence) identity() Identity {
	switch {
	case e.files.opts.Offline && e.files.usable(e.now):
		return claimed(e.files.Config)
	case e.answer != nil && e.answer.refusal == nil:
		return e.answer.identity
	}
	return Identity{}
}
