package auth_test

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/auth"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestRotationOff(t *testing.T) {
	embedded := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Client = given.CertificateAt("") }
	given.RunWarning(t, auth.RotationOff, map[string]given.Case{
		"healthy":   {Status: report.StatusOK},
		"not known": {Change: given.KubeletUnseen, Status: report.StatusOK},
		"off": {
			Change: given.RotationTurnedOff,
			Status: report.StatusFailed, Reason: auth.RotationOff,
			Says: "rotateCertificates: true",
		},
		"off, and not needed": {Change: given.All(given.RotationTurnedOff, embedded), Status: report.StatusOK},
	})
}

func TestLinkThatTheKubeletNeverReadsGetsNoWarning(t *testing.T) {
	f := given.Healthy()
	files := &f.Kubelet.Credential.Files
	files.Client = given.CertificateAt("")
	files.Sent.Certificate = files.Client
	if warnings := given.Judge(f).Warnings; len(warnings) != 1 || warnings[0].Reason != report.NotRotating {
		t.Errorf("with rotation on, got %+v", warnings)
	}
	given.RotationTurnedOff(f)
	if warnings := given.Judge(f).Warnings; len(warnings) != 0 {
		t.Errorf("with rotation off, got %+v", warnings)
	}
}
