package doctor

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const rotationOff finding.Reason = "RotationOff"

// warnOfRotationOff fails if the kubeconfig names the rotating certificate, and the kubelet does not rotate it.
func warnOfRotationOff(f *Facts) finding.Result {
	files := f.Credential.Files
	if f.rotates(files) || !files.UsesRotatingCert() {
		return pass("")
	}
	message := fmt.Sprintf("rotateCertificates is off, so nothing renews %s", files.Store.CertPath)
	turnOn := finding.OnNode("set rotateCertificates: true in the kubelet's configuration", "")
	return fail("", rotationOff, message, f.thenRestart(turnOn)...)
}

// isAboutUnusedLink reports whether a warning is about a rotating certificate that this kubelet never reads.
func (f *Facts) isAboutUnusedLink(warning finding.Result) bool {
	config := f.Config.Value
	unused := config != nil && !config.RotateCertificates && !f.Credential.Files.UsesRotatingCert()
	return unused && (warning.Reason == finding.NotRotating || warning.Reason == finding.StoreCertificateRejected)
}
