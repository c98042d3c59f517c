package auth_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestCertificate(t *testing.T) {
	rejectedAsEarly := func(f *doctor.Facts) {
		f.Kubelet.Credential.Files.Client.Leaf.NotBefore = given.Now.Add(time.Hour)
		f.Kubelet.Credential.Answer.AuthFault = &credential.Fault{Reason: report.CertificateNotYetValid}
	}
	clockBehind := func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Clock.Skew = -2 * time.Hour }
	given.Run(t, "certificate", map[string]given.Case{
		"healthy":       {Status: report.StatusOK, Says: "expires in 41d"},
		"no kubeconfig": {Change: given.NeverJoined, Status: report.StatusBlocked},
		"expired": {
			Change: given.CertificateExpired,
			Status: report.StatusFailed, Reason: report.CertificateExpired,
		},
		"too early by both clocks": {
			Change: rejectedAsEarly,
			Status: report.StatusFailed, Reason: report.CertificateNotYetValid,
		},
		"too early by a wrong clock": {
			Change: given.All(rejectedAsEarly, clockBehind),
			Status: report.StatusFailed, Reason: report.ClockSkew,
			Says: "120m behind", Omits: "token",
		},
		"a wrong clock that does no harm": {Change: clockBehind, Status: report.StatusOK},
	})
}
