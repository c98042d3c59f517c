package doctor

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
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
	return fail("", rotationOff, message, turnOn, advice.Restart(f.distro()))
}
