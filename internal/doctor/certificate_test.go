package doctor

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestCertificate(t *testing.T) {
	rejectedAsEarly := func(f *Facts) {
		f.Credential.Files.Client.Leaf.NotBefore = now.Add(time.Hour)
		f.Credential.Answer.AuthFault = &credential.Fault{Reason: finding.CertificateNotYetValid}
	}
	clockBehind := func(f *Facts) { f.Credential.Answer.Clock.Skew = -2 * time.Hour }
	testCheck(t, checkCertificate, map[string]testCase{
		"healthy":       {status: finding.Passed, says: "expires in 41d"},
		"no kubeconfig": {change: neverJoined, status: finding.Unknown},
		"expired": {
			change: certificateExpired,
			status: finding.Failed, reason: finding.CertificateExpired,
		},
		"too early by both clocks": {
			change: rejectedAsEarly,
			status: finding.Failed, reason: finding.CertificateNotYetValid,
		},
		"too early by a wrong clock": {
			change: all(rejectedAsEarly, clockBehind),
			status: finding.Failed, reason: finding.ClockSkew,
			says: "120m behind", omits: "token",
		},
		"a wrong clock that does no harm": {change: clockBehind, status: finding.Passed},
	})
}
