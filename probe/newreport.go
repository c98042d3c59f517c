package probe

import (
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// newReport turns a judgement into a Report. All text from files, servers and programs is escaped in this file.
func newReport(e credential.Evidence, j report.Judgement) Report {
	headline := j.Headline.Finding.Printable()
	r := Report{
		Ready:        j.Headline.Passes(),
		Reason:       headline.Reason,
		Message:      headline.Message,
		Hint:         redact.Printable(report.Hint(j.Headline.Steps)),
		Steps:        headline.Steps,
		Warnings:     []Warning{},
		WarningSteps: map[Reason][]Step{},
	}
	for _, check := range j.Checks {
		r.Checks = append(r.Checks, check.Printable())
	}
	for _, warning := range j.Warnings {
		w := warning.Printable()
		r.Warnings = append(r.Warnings, Warning{w.Reason, w.Message, redact.Printable(report.Hint(warning.Steps))})
		r.WarningSteps[w.Reason] = w.Steps
	}
	for _, fault := range j.Also {
		r.Also = append(r.Also, fault.Printable())
	}
	for _, note := range j.Notes {
		r.Notes = append(r.Notes, redact.Printable(note))
	}
	r.addFiles(e.ReportedFiles())
	if serving := e.Files.Serving; serving != nil && serving.Err == nil {
		r.ServingCertificate = newCertificate(serving)
	}
	if e.Answer != nil {
		r.addAnswer(e.Answer)
	}
	for _, fault := range append([]Fault{headline}, j.Also...) {
		if status := e.BootstrapFor(fault.Reason); status != nil {
			r.Bootstrap = newBootstrap(status, e.Files.Bootstrap)
		}
	}
	return r
}

func (r *Report) addFiles(f credential.Files) {
	r.Kubeconfig, r.KubeconfigSource = string(f.Path), f.ChosenBy()
	r.CertDir, r.NodeName = redact.Printable(f.CertDir), redact.Printable(f.Options.NodeName)
	if f.Err == nil {
		r.Server, r.Credential = redact.Printable(f.Server()), f.Sent.Kind()
	}
	if f.Sent.Certificate != nil {
		r.Certificate = newCertificate(f.Sent.Certificate)
	}
}

func (r *Report) addAnswer(a *credential.Answer) {
	r.VerifiedAt, r.NodeName = a.VerifiedAt.UTC(), redact.Printable(a.NodeName())
	if a.ServerCertificate != nil {
		r.ServerCertificate = newCertificate(&kubeconfig.KeyPair{Leaf: a.ServerCertificate})
	}
	if a.Identity.Username != "" {
		r.Identity = &Identity{Username: redact.Printable(a.Identity.Username)}
		for _, group := range a.Identity.Groups {
			r.Identity.Groups = append(r.Identity.Groups, redact.Printable(group))
		}
	}
	if a.Node.Known {
		r.Node = &Node{Registered: a.Node.Fault == nil, LastHeartbeat: a.Lease.Renewed.UTC()}
		r.Node.Ready, r.Node.Message = a.Node.Ready, a.Node.Message.String()
	} else if a.Node.Fault != nil {
		r.NodeError = redact.Printable(a.Node.Fault.Message)
	}
}

func newCertificate(pair *kubeconfig.KeyPair) *Certificate {
	c := &Certificate{
		Path:    redact.Printable(pair.CertPath),
		KeyPath: redact.Printable(pair.KeyPath),
		Target:  redact.Printable(pair.Target),
	}
	if leaf := pair.Leaf; leaf != nil {
		c.Subject, c.Issuer = redact.Printable(leaf.Subject.String()), redact.Printable(leaf.Issuer.String())
		c.Serial, c.SHA256 = redact.Printable(leaf.SerialNumber.Text(16)), kube.Fingerprint(leaf)
		c.NotBefore, c.NotAfter = leaf.NotBefore, leaf.NotAfter
	}
	return c
}

func newKubelet(k *kubelet.Details, lastError, version string) *Kubelet {
	reported := &Kubelet{State: "unknown", Version: redact.Printable(version)}
	if k != nil {
		reported.State, reported.PID, reported.Restarts = string(k.State), k.PID, k.Restarts
		reported.NodeName, reported.LastError = redact.Printable(k.NodeName), lastError
	}
	return reported
}

func newRuntime(name, version string) *Runtime {
	return &Runtime{redact.Printable(name), redact.Printable(version)}
}

func newBootstrap(s *credential.BootstrapStatus, path kubeconfig.Path) *Bootstrap {
	b := &Bootstrap{State: s.State, Message: redact.Printable(s.Message)}
	b.Kubeconfig = redact.Printable(path)
	if csr := s.CSR; csr != nil {
		b.Request = &SigningRequest{redact.Printable(csr.Name), redact.Printable(csr.Requester), csr.Created}
	}
	return b
}
