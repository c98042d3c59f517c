package credential

import (
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// steps returns what to do about a fault on this node.
func (e Evidence) steps(found *Fault) []report.Step {
	switch useNodes := repair.UseNodes(e.Files.Path); {
	case e.IsUserKubeconfig() && found.Is(report.NotANode):
		return []report.Step{useNodes}
	case e.mayBeUserKubeconfig() && e.Files.Err == nil && !e.Authenticated():
		return append(slices.Clone(e.repairSteps(found)), useNodes)
	}
	return e.repairSteps(found)
}

func (e Evidence) repairSteps(found *Fault) []report.Step {
	facts, chosen := e.RepairFacts(), found.repair
	facts.Proxy, facts.MayHoldEtcd = found.Server.Proxy, found.mayHoldEtcd
	if e.Files.spareHelps(found.Reason, e.Now) {
		facts.Spare = e.Files.Spare.CertPath
	}
	// Where the request for a certificate is stuck, that is the thing to repair. The fault's own repair is better where
	// a good certificate is already at hand, or where a restart would make the missing request.
	s := e.BootstrapFor(found.Reason)
	if s != nil && s.repair != nil && facts.IsKubeletKubeconfig && !facts.RotatingCertWorks {
		if !found.Is(report.CertificateExpired) {
			chosen = s.repair
		} else if s.State != noRequest {
			chosen = repair.ClockFirst(s.repair)
		}
	}
	if chosen == nil {
		return repair.For(found.Reason, facts)
	}
	return chosen(facts)
}

// RepairFacts returns what repairs need to know of this node, whatever its fault.
func (e Evidence) RepairFacts() repair.Facts {
	f := e.Files
	facts := repair.Facts{
		Distribution:        f.Distro(),
		Kubeconfig:          f.Path,
		NamedByFlag:         f.Options.Kubeconfig != "",
		IsKubeletKubeconfig: f.isKubeletKubeconfig(),
		KubeletDiffers:      f.kubeletDiffers(),
		NotANode:            e.identityWarning().Is(report.NotANode),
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
	case e.outlastsRotatingCert():
		return false
	case e.Answer != nil && e.Answer.rotatingCertResult != untried:
		return e.Answer.rotatingCertResult == accepted
	}
	return kube.ChainsTo(f.Config.CAData, f.Store.CertPEM)
}

// outlastsRotatingCert reports whether the certificate in use works, and will do so for much longer than the rotating
// one. That one may be left over from a time when the kubelet rotated its certificate.
func (e Evidence) outlastsRotatingCert() bool {
	f, sent := e.Files, e.Files.Sent.Certificate
	rejected := e.Answer != nil && e.Answer.AuthFault != nil
	return f.valid(sent, e.Now) && !rejected && sent.Leaf.NotAfter.Sub(f.Store.Leaf.NotAfter) > 24*time.Hour
}
