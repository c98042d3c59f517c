package probe

import (
	"cmp"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// steps returns what to do about a fault on this node.
func (e evidence) steps(found *fault) []advice.Step {
	problem := cmp.Or(found.problem, advice.Problem(found.reason))
	return advice.For(problem, e.facts(found.reason))
}

func hint(steps []advice.Step) string { return redact.Printable(advice.Line(steps)) }

// facts returns what advice needs to know about a node that fails with reason.
func (e evidence) facts(reason Reason) advice.Facts {
	f := e.files
	facts := advice.Facts{
		Distribution:   f.distribution(),
		NodeName:       f.claimedNode(),
		Kubeconfig:     f.Path,
		Bootstrap:      f.Bootstrap,
		Link:           f.CertDir.Join(distro.ClientLink),
		HasCertificate: f.Client != nil,
		UsesLink:       f.usesLink(),
		LinkWorks:      e.linkWorks(),
	}
	if f.spareHelps(reason, e.now) {
		facts.Spare = f.Spare.CertPath
	}
	return facts
}

// linkWorks reports whether the rotating link is unused and likely to work.
// Advice to use it gives up the credential that the node has now.
func (e evidence) linkWorks() bool {
	f := e.files
	if f.usesLink() || !f.valid(f.Store, e.now) || !f.ours(f.Store) {
		return false
	}
	if e.answer != nil && e.answer.store != storeUntried {
		return e.answer.store == storeAccepted
	}
	return apiserver.ChainsTo(f.Config.CAData, f.Store.CertPEM)
}
