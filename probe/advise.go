package probe

import (
	"cmp"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// advise returns what to do about a fault on this node, as steps and on one line.
func (e evidence) advise(found *fault) (steps []Step, hint string) {
	advised := e.advice(found)
	for _, step := range advised {
		steps = append(steps, Step{redact.Printable(step.Text), redact.Printable(step.Command), string(step.On)})
	}
	return steps, redact.Printable(advice.Line(advised))
}

func (e evidence) advice(found *fault) []advice.Step {
	facts := e.facts(found)
	own := advice.For(cmp.Or(found.problem, advice.Problem(found.reason)), facts)
	s := e.bootstrapFor(found)
	// The reason's own advice is better where a good certificate is already at
	// hand, or where a restart would make the missing request.
	if s == nil || s.problem == "" || facts.LinkWorks || s.state == NoRequest && found.is(CertificateExpired) {
		return own
	}
	facts.BootstrapGroup = s.group
	if s.pending == 1 {
		facts.Request, facts.Requester = s.request.Name, s.request.Requester
	}
	if found.is(CertificateExpired) {
		return facts.AfterClock(advice.For(s.problem, facts))
	}
	return advice.For(s.problem, facts)
}

// bootstrapFor returns how the request for a certificate stands, if a new one would end found.
func (e evidence) bootstrapFor(found *fault) *bootstrapStatus {
	if e.outlook == nil || !found.wantsCertificate() {
		return nil
	}
	return e.outlook.bootstrap
}

func (e evidence) facts(found *fault) advice.Facts {
	f := e.files
	facts := advice.Facts{
		Distribution:   f.distribution(),
		NodeName:       f.claimedNode(),
		Kubeconfig:     f.Path,
		Bootstrap:      f.Bootstrap,
		BootstrapPlace: f.bootstrapPlace(),
		Link:           f.CertDir.Join(distro.ClientLink),
		HasLink:        f.Store != nil,
		HasCertificate: f.Client != nil,
		UsesLink:       f.usesLink(),
		LinkWorks:      e.linkWorks(),
		Proxy:          found.server.Proxy,
	}
	if f.spareHelps(found.reason, e.now) {
		facts.Spare = f.Spare.CertPath
	}
	if f.Err == nil {
		facts.ServerHost = f.serverHost()
	}
	if c := e.clock(); c.wrong() {
		facts.Clock = advice.ClockWrong
	} else if c.known {
		facts.Clock = advice.ClockRight
	}
	if f.doctor != nil {
		e.addDiagnosis(&facts)
	}
	return facts
}

// bootstrapPlace returns where the kubelet would look for a bootstrap kubeconfig.
func (f files) bootstrapPlace() kubeconfig.Path {
	if f.kubelet != nil {
		return f.kubelet.Bootstrap
	}
	if places := f.distribution().Bootstrap; len(places) > 0 {
		return places[0]
	}
	return ""
}

func (e evidence) addDiagnosis(facts *advice.Facts) {
	f := e.files
	facts.Diagnosing = true
	facts.WorksWithoutLink = f.valid(f.named, e.now) && e.namedTrial != rejected
	if e.authenticated() {
		facts.NodeName = e.answer.nodeName()
	}
	if k := f.doctor.seen(); k != nil {
		facts.Kubelet = advice.Kubelet{
			Unit:           k.Unit,
			Masked:         k.Masked,
			NameOverridden: k.HostnameOverride != "",
			NameFile:       k.NameFile,
			ProxyFile:      k.ProxyFile,
			DeadRuntime:    k.DeadRuntime,
		}
	}
}

// linkWorks reports whether the rotating link is unused and likely to work.
// Advice to use it gives up the credential that the node has now.
func (e evidence) linkWorks() bool {
	f := e.files
	if f.usesLink() || !f.valid(f.Store, e.now) || !f.ours(f.Store) {
		return false
	}
	// Someone else's kubeconfig, such as admin.conf, must keep its identity.
	if c := f.Client; c != nil && c.Leaf != nil && apiserver.NodeName(c.Leaf.Subject.CommonName) == "" {
		return false
	}
	if f.Store == f.Client {
		return e.authenticated()
	}
	if e.answer != nil && e.answer.store != untried {
		return e.answer.store == accepted
	}
	return apiserver.ChainsTo(f.Config.CAData, f.Store.CertPEM)
}
