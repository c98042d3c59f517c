package doctor

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestRotationOff(t *testing.T) {
	embedded := func(f *Facts) { f.Credential.Files.Client = certificateAt("") }
	testCheck(t, warnOfRotationOff, map[string]testCase{
		"healthy":   {status: finding.Passed},
		"not known": {change: kubeletUnseen, status: finding.Passed},
		"off": {
			change: rotationTurnedOff,
			status: finding.Failed, reason: rotationOff,
			says: "rotateCertificates: true",
		},
		"off, and not needed": {change: all(rotationTurnedOff, embedded), status: finding.Passed},
	})
}

func TestLinkThatTheKubeletNeverReadsGetsNoWarning(t *testing.T) {
	f := healthy()
	files := &f.Credential.Files
	files.Client = certificateAt("")
	files.Sent.Certificate = files.Client
	if warnings := Judge(f).Warnings; len(warnings) != 1 || warnings[0].Reason != finding.NotRotating {
		t.Errorf("with rotation on, got %+v", warnings)
	}
	rotationTurnedOff(f)
	if warnings := Judge(f).Warnings; len(warnings) != 0 {
		t.Errorf("with rotation off, got %+v", warnings)
	}
}
