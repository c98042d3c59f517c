package doctor

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const expiresSoon finding.Reason = "ExpiresSoon"

// warnOfExpiry fails if a certificate that nothing renews by itself is near its end, or past it. One warning names all.
func warnOfExpiry(f *Facts) finding.Result {
	var messages []string
	var steps []finding.Step
	for _, found := range []*cause{f.controlPlaneEnds(), f.kubeconfigCAEnds(), f.clientCAEnds(), f.servingFileEnds()} {
		if found != nil {
			messages, steps = append(messages, found.message), append(steps, found.steps...)
		}
	}
	if messages == nil {
		return pass("")
	}
	return fail("", expiresSoon, strings.Join(messages, "; "), steps...)
}

// endsSoon is also true for a certificate that has ended, and false for nil. The tenth of its lifetime keeps one that
// is meant to be short-lived from being a warning all its life.
func endsSoon(cert *x509.Certificate, now time.Time) bool {
	const month = 30 * 24 * time.Hour
	return cert != nil && cert.NotAfter.Sub(now) < min(month, cert.NotAfter.Sub(cert.NotBefore)/10)
}

// describeEnd is for a subject in the plural.
func describeEnd(end, now time.Time) string {
	if now.After(end) {
		return fmt.Sprintf("expired %s, at %s", finding.Ago(end, now), finding.Stamp(end))
	}
	return fmt.Sprintf("expire in %s, at %s", duration.HumanDuration(end.Sub(now)), finding.Stamp(end))
}

func (f *Facts) describeExpiry(what string, cert *x509.Certificate) string {
	return fmt.Sprintf("%s %s, at %s", what, finding.Expiry(cert.NotAfter, f.Credential.Now), finding.Stamp(cert.NotAfter))
}

func (f *Facts) controlPlaneEnds() *cause {
	if !f.isControlPlane() || slices.Contains(f.Skip, controlPlaneCheck) || f.Credential.ClockIsToBlame() {
		return nil
	}
	if f.expiredControlPlane() != nil {
		return nil
	}
	if ending := f.endingCertificates(); len(ending) > 0 {
		return because(f.describeEnds(ending), f.stepsToRenewControlPlane(ending)...)
	}
	if pods := f.podsWithOldCertificates(); len(pods) > 0 {
		return because("certificates were renewed on disk, but the old ones are still held by what began before that: "+
			strings.Join(pods, ", "), f.stepsToRenewControlPlane(nil)...)
	}
	return nil
}

// kubeconfigCAEnds leaves out a CA whose end is already a failure, or is named as one of the control plane's files.
func (f *Facts) kubeconfigCAEnds() *cause {
	ca := f.Credential.Files.CA()
	if !endsSoon(ca, f.Credential.Now) || f.isControlPlanes(ca) {
		return nil
	}
	if f.Credential.CheckAuthentication().Reason == finding.ServerUntrusted || f.Credential.ClockIsToBlame() {
		return nil
	}
	facts := f.Credential.AdviceFacts()
	repair := advice.EndingCA(apiserver.Succeeds([]byte(f.KubeadmCA), ca, f.Credential.Now))
	what := fmt.Sprintf("the CA %q of %s", ca.Subject.CommonName, facts.Kubeconfig)
	return because(f.describeExpiry(what, ca), repair(facts)...)
}

func (f *Facts) isControlPlanes(ca *x509.Certificate) bool {
	return f.isControlPlane() && slices.ContainsFunc(f.ControlPlane.Certificates, func(c controlplane.Certificate) bool {
		return c.Equal(ca) && !c.InKubeconfig
	})
}

func (f *Facts) clientCAEnds() *cause {
	ca := apiserver.Authority([]byte(f.ClientCA.Value), nil)
	if !endsSoon(ca, f.Credential.Now) || ca.Equal(f.Credential.Files.CA()) || f.isControlPlanes(ca) {
		return nil
	}
	file := f.Config.Value.ClientCAFile
	return because(f.describeExpiry(fmt.Sprintf("the CA in the kubelet's clientCAFile, %s,", file), ca),
		finding.OnNode(fmt.Sprintf("put the current CA into %s, which kubectl logs and exec need", file), ""))
}

func (f *Facts) servingFileEnds() *cause {
	if !endsSoon(f.ServingFile.Value, f.Credential.Now) {
		return nil
	}
	file := f.Config.Value.TLSCertFile
	replace := fmt.Sprintf("have %s issued again, since whatever verifies the kubelet, such as metrics-server, "+
		"fails once it has expired", file)
	return because(f.describeExpiry(fmt.Sprintf("the kubelet's tlsCertFile, %s,", file), f.ServingFile.Value),
		finding.OnNode(replace, ""), f.stepToRestartKubelet())
}
