package doctor

import "github.com/kubelet-ready/kubelet-ready/internal/finding"

// checkAuthentication is the gate's check, on the credential as the kubelet sends it. A credential that is no node's is
// only a warning to the gate. Here it is the fault if it may not read the Node.
func checkAuthentication(f *Facts) finding.Result {
	r := f.withClockAsReason(f.Credential.CheckAuthentication())
	if r.Status != finding.Passed || !f.Credential.Answer.Node.Forbidden {
		return r
	}
	for _, warning := range f.Credential.Warnings() {
		if warning.Reason == finding.NotANode {
			warning.Seen = r.Seen
			return warning
		}
	}
	return r
}
