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
