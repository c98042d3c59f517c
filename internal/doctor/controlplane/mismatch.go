package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// wrongKey returns the end of a message and the repair, if a pod has crashed of a key that is not its certificate's.
// The pod does not say which one that is, and doctor opens no key.
func (f *Facts) wrongKey(p Pod, run *Run) *report.Finding {
	if !run.hasLogged(keyMismatch) {
		return nil
	}
	var files []string
	var renewable bool
	for _, c := range f.Files.Certificates {
		if c.Pod == p.Name && !c.IsCA {
			files, renewable = append(files, c.File), renewable || c.Renewable
		}
	}
	// The controller manager also loads the CA's key, which no renewal replaces.
	if !renewable || p.Name == ControllerManager {
		return nil
	}
	message := fmt.Sprintf(", since it has a wrong key for one of %s", strings.Join(files, ", "))
	renew := []report.Step{stepToCheckClock, f.kubeadmRenewStep()}
	return report.Because(message, slices.Concat(renew, f.stepsToStopStaticPods(false))...)
}

// untrustedCertificates returns what is wrong with the client certificates that their servers do not trust, or nil.
func (f *Facts) untrustedCertificates() *report.Finding {
	var rejected []Certificate
	var messages []string
	for _, c := range f.Files.Certificates {
		if c.RejectedBy != "" {
			rejected = append(rejected, c)
			messages = append(messages,
				fmt.Sprintf("%s was not issued by a CA in %s, so its server rejects it", c.File, c.RejectedBy))
		}
	}
	if rejected == nil {
		return nil
	}
	return report.Because(strings.Join(messages, "; "), f.stepsToRenew(rejected)...)
}

// UsesUntrustedCertificate reports whether a pod is known to use one of those.
func (f *Facts) UsesUntrustedCertificate() bool {
	isInUse := func(c Certificate) bool { return c.RejectedBy != "" && f.failsWith(c) }
	return slices.ContainsFunc(f.Files.Certificates, isInUse)
}

// failsWith reports whether the pod of a certificate that is not trusted has come to use it.
func (f *Facts) failsWith(c Certificate) bool {
	last := f.StaticPods.Value[c.Pod].Last
	switch {
	case last == nil || c.Need == ForExtras:
		return false
	case c.Need == ForConnecting:
		return !f.Kubelet.Credential.LeaseIsInDate()
	case c.Pod == APIServer: // It says nothing when a kubelet rejects it.
		return c.Written.Before(last.Created)
	}
	return !f.certificateErrorOf(c.Pod).IsEmpty()
}
