package doctor

import "github.com/kubelet-ready/kubelet-ready/internal/finding"

// checkCertificate is the gate's check, on the certificate that the kubelet sends.
func checkCertificate(f *Facts) finding.Result {
	r := f.withClockAsReason(f.Credential.CheckCertificate())
	return f.asCauseOfExit(f.withRepairForControlPlane(r))
}

// withClockAsReason makes a wrong clock the reason of a failure that it causes.
func (f *Facts) withClockAsReason(r finding.Result) finding.Result {
	if r.Status == finding.Failed && f.Credential.ClockIsToBlame() {
		r.Reason, r.Message = finding.ClockSkew, f.Credential.Clock().String()+", so good certificates look out of date"
	}
	return r
}
