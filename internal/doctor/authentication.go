package doctor

import "github.com/kubelet-ready/kubelet-ready/internal/finding"

// checkAuthentication is the gate's check, on the credential as the kubelet sends it.
func checkAuthentication(f *Facts) finding.Result {
	return f.withClockAsReason(f.Credential.CheckAuthentication())
}
