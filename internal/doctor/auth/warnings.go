package auth

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// RotationOff is the warning for a kubeconfig that names the rotating certificate, which the kubelet does not rotate.
const RotationOff report.Reason = "RotationOff"

// warnOfCredential adds to the gate's warnings those about certificates that nothing renews.
func (f *Facts) warnOfCredential() report.Result {
	k, files := f.Kubelet, f.Kubelet.Credential.Files
	r := report.Pass("")
	r.Warnings = slices.DeleteFunc(k.Credential.Warnings(), f.isAboutUnusedLink)
	if !k.Rotates(files) && files.UsesRotatingCert() {
		turnOn := report.OnNode("set rotateCertificates: true in the kubelet's configuration", "")
		r.Warn(RotationOff, fmt.Sprintf("rotateCertificates is off, so nothing renews %s", files.Store.CertPath),
			k.ThenRestart(turnOn)...)
	}
	for _, found := range []*report.Finding{
		f.kubeconfigCAExpires(), f.clientCAExpires(), f.servingFileExpires(), f.serverCertificateExpires(),
	} {
		if found != nil {
			r.Warn(report.ExpiresSoon, found.Message, found.Steps...)
		}
	}
	return r
}

// isAboutUnusedLink reports whether a warning is about a rotating certificate that this kubelet never reads.
func (f *Facts) isAboutUnusedLink(warning report.Finding) bool {
	config := f.Kubelet.Config.Value
	unused := config != nil && !config.RotateCertificates && !f.Kubelet.Credential.Files.UsesRotatingCert()
	return unused && (warning.Reason == report.NotRotating || warning.Reason == report.StoreCertificateRejected)
}

// kubeconfigCAExpires leaves out a CA whose expiry is already a failure, or is named as one of the control plane's
// files.
func (f *Facts) kubeconfigCAExpires() *report.Finding {
	e := f.Kubelet.Credential
	ca := e.Files.CA()
	if !kube.ExpiresSoon(ca, e.Now) || f.ControlPlane.IsControlPlaneCA(ca) {
		return nil
	}
	if e.CheckAuthentication().Reason == report.ServerUntrusted || e.ClockIsToBlame() {
		return nil
	}
	renew := repair.ExpiringCA(kube.Succeeds([]byte(f.KubeadmCA), ca, e.Now))
	what := fmt.Sprintf("the CA %q of %s", ca.Subject.CommonName, e.Files.Path)
	return report.Because(f.describeExpiry(what, ca), renew(e.RepairFacts())...)
}

func (f *Facts) clientCAExpires() *report.Finding {
	k := f.Kubelet
	ca := kube.Authority([]byte(k.ClientCA.Value), nil)
	if !kube.ExpiresSoon(ca, k.Now()) || ca.Equal(k.Credential.Files.CA()) || f.ControlPlane.IsControlPlaneCA(ca) {
		return nil
	}
	file := k.Config.Value.ClientCAFile
	return report.Because(f.describeExpiry(fmt.Sprintf("the CA in the kubelet's clientCAFile, %s,", file), ca),
		report.OnNode(fmt.Sprintf("put the current CA into %s, which kubectl logs and exec need", file), ""))
}

func (f *Facts) servingFileExpires() *report.Finding {
	k := f.Kubelet
	if !kube.ExpiresSoon(k.ServingFile.Value, k.Now()) {
		return nil
	}
	file := k.Config.Value.TLSCertFile
	replace := fmt.Sprintf("have %s reissued, since whatever verifies the kubelet, such as metrics-server, "+
		"fails once it has expired", file)
	return report.Because(f.describeExpiry(fmt.Sprintf("the kubelet's tlsCertFile, %s,", file), k.ServingFile.Value),
		report.OnNode(replace, ""), k.RestartStep())
}

// serverCertificateExpires leaves a kubeadm control plane to its own check, which knows each machine's certificates.
// One that has expired is already a failure, or the warning BackendUnhealthy.
func (f *Facts) serverCertificateExpires() *report.Finding {
	e := f.Kubelet.Credential
	if !e.Authenticated() || f.ControlPlane.Exists() {
		return nil
	}
	cert := e.Answer.ServerCertificate
	if !kube.ExpiresSoon(cert, e.Now) || e.Now.After(cert.NotAfter) {
		return nil
	}
	return report.Because(f.describeExpiry("the certificate of an API server", cert),
		report.OnControlPlane("renew it, and the other certificates there; this node needs no repair", ""))
}

func (f *Facts) describeExpiry(what string, cert *x509.Certificate) string {
	return fmt.Sprintf("%s %s, at %s", what, report.Expiry(cert.NotAfter, f.Kubelet.Now()), report.Stamp(cert.NotAfter))
}
