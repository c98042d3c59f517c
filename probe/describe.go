package probe

import (
	"cmp"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// describe fills in a report's facts. Where there is an answer, they are those
// of the files that the server was shown.
func (e evidence) describe(r *Report) {
	f := e.files
	r.NodeName = redact.Printable(f.opts.NodeName)
	if a := e.answer; a != nil {
		a.describe(r)
		if !a.files.Same(f.Snapshot) {
			f = a.files
		}
	}
	r.Kubeconfig, r.CertDir = string(f.Path), redact.Printable(f.CertDir)
	if serving := e.files.Serving; serving != nil && serving.Err == nil {
		r.ServingCertificate = describeCertificate(serving)
	}
	r.KubeconfigSource = f.kubeconfigSource()
	if f.doctor != nil {
		r.Kubelet = e.describeKubelet()
	}
	if f.Err != nil {
		return
	}
	r.Server, r.Credential = redact.Printable(f.server()), f.credentialKind()
	if f.Client != nil {
		r.Certificate = describeCertificate(f.Client)
	}

}

func (a *answer) describe(r *Report) {
	r.VerifiedAt, r.NodeName = a.verifiedAt.UTC(), redact.Printable(a.nodeName())
	if a.identity.Username != "" {
		r.Identity = &Identity{Username: redact.Printable(a.identity.Username)}
		for _, group := range a.identity.Groups {
			r.Identity.Groups = append(r.Identity.Groups, redact.Printable(group))
		}
	}
	if a.node.known {
		r.Node = &Node{Registered: a.node.fault == nil, LastHeartbeat: a.lease.renewed.UTC()}
		r.Node.Ready, r.Node.Message = a.node.Ready, redact.Printable(a.node.Message)
	} else if a.node.fault != nil {
		r.NodeError = redact.Printable(a.node.fault.message)
	}
}

func (e evidence) describeKubelet() *Kubelet {
	k := e.files.doctor.seen()
	if k == nil {
		return &Kubelet{State: "unknown"}
	}
	lastError := e.quoteLog(cmp.Or(k.LastError, e.logged))
	return &Kubelet{string(k.State), k.PID, k.Restarts, redact.Printable(k.NodeName), redact.Printable(lastError)}
}

func describeCertificate(pair *kubeconfig.KeyPair) *Certificate {
	c := &Certificate{
		Path:    redact.Printable(pair.CertPath),
		KeyPath: redact.Printable(pair.KeyPath),
		Target:  redact.Printable(pair.Target),
	}
	if leaf := pair.Leaf; leaf != nil {
		c.Subject, c.Issuer = redact.Printable(leaf.Subject.String()), redact.Printable(leaf.Issuer.String())
		c.Serial, c.SHA256 = redact.Printable(leaf.SerialNumber.Text(16)), apiserver.Fingerprint(leaf)
		c.NotBefore, c.NotAfter = leaf.NotBefore, leaf.NotAfter
	}
	return c
}

func (f files) credentialKind() string {
	switch {
	case f.Client != nil:
		return "certificate"
	case f.Config.BearerToken != "":
		return "token"
	case f.Config.ExecProvider != nil:
		return "plugin"
	}
	return "password"
}
