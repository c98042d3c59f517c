package kubelet

import (
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// AsKubeletSends returns the credential as the kubelet makes it from the files. A kubelet has its own name and its own
// variables. If it rotates its certificate, it prefers the one in its pki directory, and sends that alone.
func (f *Facts) AsKubeletSends(files credential.Files, now time.Time) credential.Sent {
	sent := files.Sent
	if f.Rotates(files) && f.prefersRotatingCert(files, now) {
		sent.Certificate = files.Store
	}
	if pair := sent.Certificate; f.Rotates(files) && pair != nil {
		sent.Config = kube.WithCertificateAlone(sent.Config, pair.CertPEM, pair.KeyPEM)
		sent.Config.Proxy = nil // It also ignores the kubeconfig's proxy-url.
	}
	if k := f.Process.Value; k != nil {
		sent.NodeName = k.NodeName
		sent = sent.WithEnvironment(k.Environment)
	}
	return sent
}

// Rotates reports whether the kubelet rotates its certificate. Without its configuration, the kubeconfig has to tell.
func (f *Facts) Rotates(files credential.Files) bool {
	if config := f.Config.Value; config != nil {
		return config.RotateCertificates
	}
	return files.UsesRotatingCert()
}

// prefersRotatingCert reports whether a kubelet that rotates its certificate takes the one in its pki directory.
func (f *Facts) prefersRotatingCert(files credential.Files, now time.Time) bool {
	if files.Store == nil || files.PairFault(files.Store, now).Is(report.CertificateExpired) {
		return false
	}
	// A bad certificate in the kubeconfig keeps a kubelet from starting, but does not stop one that runs.
	k := f.Process.Value
	return files.Usable(now) || (k != nil && k.State == kubelet.Running)
}

// AwaitsFirstCertificate reports whether the kubelet has a token or a plugin that works, and no certificate to send. A
// live heartbeat proves that it sends something.
func (f *Facts) AwaitsFirstCertificate() bool {
	e, config := f.Credential, f.Config.Value
	rotates := config != nil && config.RotateCertificates
	return rotates && e.Authenticated() && e.Files.Sent.Certificate == nil && !f.HeartbeatIsLive()
}
