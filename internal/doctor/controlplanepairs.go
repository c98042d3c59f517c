package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// wrongKey returns the end of a message and the repair, if a pod has crashed of a key that is not its certificate's.
// The pod does not say which one that is, and doctor opens no key.
func (f *Facts) wrongKey(p controlplane.Pod, run *Run) *cause {
	if !run.hasLogged(`tls: private key (type )?does not match public key|tls: .* in key input`) {
		return nil
	}
	var files []string
	var renewable bool
	for _, c := range f.ControlPlane.Certificates {
		if c.Pod == p.Name && !c.IsCA {
			files, renewable = append(files, c.File), renewable || c.Renewable
		}
	}
	// The controller manager also loads the CA's key, which no renewal replaces.
	if !renewable || p.Name == controlplane.ControllerManager {
		return nil
	}
	message := fmt.Sprintf(", since it has a wrong key for one of %s", strings.Join(files, ", "))
	return because(message, slices.Concat([]finding.Step{stepToCheckClock, f.stepToRenew()}, f.stepsToStopStaticPods())...)
}

// wrongIssuer returns what is wrong with the client certificates that their servers do not trust, or nil. It is proven
// if one of them is known to be in use.
func (f *Facts) wrongIssuer() (_ *cause, proven bool) {
	var rejected []controlplane.Certificate
	var messages []string
	for _, c := range f.ControlPlane.Certificates {
		if c.RejectedBy != "" {
			rejected, proven = append(rejected, c), proven || f.failsWith(c)
			messages = append(messages, fmt.Sprintf("%s is from no CA in %s, so its server rejects it", c.File, c.RejectedBy))
		}
	}
	if rejected == nil {
		return nil, false
	}
	return because(strings.Join(messages, "; "), f.stepsToRenewControlPlane(rejected)...), proven
}

// failsWith reports whether the pod of a certificate that is not trusted has come to use it.
func (f *Facts) failsWith(c controlplane.Certificate) bool {
	last := f.StaticPods.Value[c.Pod].Last
	switch {
	case last == nil || c.Need == controlplane.ForExtras:
		return false
	case c.Need == controlplane.ForConnecting:
		return !f.leaseIsInDate()
	case c.Pod == controlplane.APIServer: // It says nothing when a kubelet rejects it.
		return c.Written.Before(last.Created)
	}
	return !f.complaintOf(c.Pod).IsEmpty()
}
