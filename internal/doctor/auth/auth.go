// Package auth is the subject of doctor that asks whether the kubelet can authenticate. Its checks are the gate's, made
// on the credential as the kubelet sends it, with the causes and the repairs that only doctor can know.
package auth

import (
	"errors"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Facts is what is known of the kubelet's way into its cluster, beside the credential itself.
type Facts struct {
	Kubelet      *kubelet.Facts
	ControlPlane *controlplane.Facts

	// KubeadmCA is the text of that file, or empty.
	KubeadmCA string
	// Join is read only on a node that has never joined.
	Join Join
}

// ReadFiles reads the facts that are in files.
func (f *Facts) ReadFiles() {
	f.KubeadmCA, _ = f.Kubelet.Credential.Files.Options.Machine().ReadFile(string(distro.KubeadmCA))
}

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check {
	return []check.Check{
		{Name: report.KubeconfigCheck, Run: f.checkKubeconfig},
		{Name: report.CertificateCheck, Run: f.checkCertificate},
		{Name: report.ServerCheck, Run: f.checkServer},
		{Name: report.AuthenticationCheck, Run: f.checkAuthentication},
		{Run: f.warnOfCredential},
	}
}

// checkKubeconfig adds to the gate's check that a node may never have joined a cluster.
func (f *Facts) checkKubeconfig() report.Result {
	k, files := f.Kubelet, f.Kubelet.Credential.Files
	if errors.Is(files.Err, kubelet.ErrNotRead) {
		return report.Blocked()
	}
	r := k.Credential.CheckKubeconfig()
	if r.Reason == report.KubeconfigMissing && k.UnitIsUnknown() && files.Options.Kubeconfig == "" {
		return report.Blocked() // The kubelet's unit may name a kubeconfig at another path.
	}
	if k.NeverJoined() {
		found := f.whyNotJoined()
		r = report.Fail(r.Seen, r.Reason, found.Message, found.Steps...)
	}
	return f.ControlPlane.WithRepairFromOwnCA(r)
}

func (f *Facts) checkCertificate() report.Result {
	return f.ControlPlane.WithRepairFromOwnCA(f.withClockAsReason(f.Kubelet.Credential.CheckCertificate()))
}

// checkAuthentication fails for a credential that is no node's if it may not read the Node. To the gate, that is only a
// warning.
func (f *Facts) checkAuthentication() report.Result {
	e := f.Kubelet.Credential
	r := f.withClockAsReason(e.CheckAuthentication())
	if r.Status != report.StatusOK || !e.Answer.Node.Forbidden {
		return r
	}
	for _, warning := range e.Warnings() {
		if warning.Reason == report.NotANode {
			return report.Fail(r.Seen, warning.Reason, warning.Message, warning.Steps...)
		}
	}
	return r
}

// withClockAsReason makes a wrong clock the reason of a failure that it causes.
func (f *Facts) withClockAsReason(r report.Result) report.Result {
	if e := f.Kubelet.Credential; r.Failed() && e.ClockIsToBlame() {
		r.Reason, r.Message = report.ClockSkew, e.Clock().String()+", so good certificates look out of date"
	}
	return r
}
