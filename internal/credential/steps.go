package credential

import (
	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// steps returns what to do about a fault on this node.
func (e Evidence) steps(found *Fault) []finding.Step {
	facts, repair := e.adviceFacts(found), found.repair
	// Where the request for a certificate is stuck, that is the thing to repair. The fault's own repair is better where
	// a good certificate is already at hand, or where a restart would make the missing request.
	if s := e.BootstrapFor(found.Reason); s != nil && s.repair != nil && !facts.RotatingCertWorks {
		if !found.Is(finding.CertificateExpired) {
			repair = s.repair
		} else if s.State != noRequest {
			repair = advice.ClockFirst(s.repair)
		}
	}
	if repair == nil {
		return advice.For(found.Reason, facts)
	}
	return repair(facts)
}

func (e Evidence) adviceFacts(found *Fault) advice.Facts {
	f := e.Files
	facts := advice.Facts{
		Distribution:        f.Distro(),
		Kubeconfig:          f.Path,
		Bootstrap:           f.Bootstrap,
		RotatingCert:        f.CertDir.Join(distro.ClientLink),
		HasRotatingCert:     f.Store != nil,
		HasCertificate:      f.Sent.Certificate != nil,
		UsesRotatingCert:    f.UsesRotatingCert(),
		RotatingCertWorks:   e.rotatingCertWorks(),
		KubeconfigCertWorks: f.sendsOtherCertificate() && f.valid(f.Client, e.Now) && e.kubeconfigCertResult != rejected,
		ClockKnown:          e.Clock().Known,
		ClockWrong:          e.Clock().wrong(),
		ServerHost:          f.ServerHost(),
		Proxy:               found.Server.Proxy,
	}
	if f.spareHelps(found.Reason, e.Now) {
		facts.Spare = f.Spare.CertPath
	}
	if f.Kubelet != nil {
		facts.BootstrapPlace = f.Kubelet.Bootstrap
	} else if places := facts.Distribution.Bootstrap; len(places) > 0 {
		facts.BootstrapPlace = places[0]
	}
	return facts
}

// rotatingCertWorks reports whether the rotating certificate is likely to work, where the kubeconfig does not name
// it. The advice to use it gives up the credential that the node has now, so it needs a good reason.
func (e Evidence) rotatingCertWorks() bool {
	f, sent := e.Files, e.Files.Sent.Certificate
	switch {
	case f.UsesRotatingCert() || !f.valid(f.Store, e.Now) || !f.isThisNodes(f.Store):
		return false
	case sent != nil && sent.Leaf != nil && nodeOf(sent) == "":
		return false // Someone else's kubeconfig, such as admin.conf, must keep its identity.
	case sent == f.Store:
		return e.Authenticated()
	case e.Answer != nil && e.Answer.rotatingCertResult != untried:
		return e.Answer.rotatingCertResult == accepted
	}
	return apiserver.ChainsTo(f.Config.CAData, f.Store.CertPEM)
}
