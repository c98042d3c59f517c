package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// expiredControlPlane returns the failure of a control plane that an expired certificate has stopped, or nil. That
// certificate is on disk, or in a program that began before its renewal.
func (f *Facts) expiredControlPlane() *finding.Result {
	if f.Credential.ClockIsToBlame() {
		return nil
	}
	var message string
	ending := f.endingCertificates()
	if slices.ContainsFunc(ending, f.stopsControlPlane) {
		message = f.describeEnds(ending)
	} else if pod, said := f.proofOfOldCertificate(); said != "" {
		message = fmt.Sprintf("%s began before its certificate was renewed on disk, and the old one has expired; %s",
			pod, said)
		ending = nil
	} else {
		return nil
	}

	explains := slices.Concat(reasonsCausedByServer, []finding.Reason{finding.ServerUntrusted})
	if lacked := f.kubeletsCertificateFault(); lacked != nil && f.ControlPlane.HasCAKey {
		message += "; the kubelet needs a new one too: " + lacked.Message
		explains = append(explains, lacked.Reason)
		if f.kubeletMayFailOf(credentialWords) {
			explains = append(explains, finding.KubeletNotRunning)
		}
	}
	r := fail(f.describeFirstEnd(), controlPlaneCertificateExpired, message, f.stepsToRenewControlPlane(ending)...)
	r.Explains = explains
	return &r
}

// endingCertificates returns those of the control plane that have ended or soon will, the first to end first.
func (f *Facts) endingCertificates() []controlplane.Certificate {
	lasts := func(c controlplane.Certificate) bool { return !endsSoon(c.Certificate, f.Credential.Now) }
	ending := slices.DeleteFunc(slices.Clone(f.ControlPlane.Certificates), lasts)
	slices.SortStableFunc(ending, func(a, b controlplane.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return ending
}

func (f *Facts) stopsControlPlane(c controlplane.Certificate) bool {
	if !f.Credential.Now.After(c.NotAfter) {
		return false
	}
	connectionsFail := !f.leaseIsInDate() || !f.complaintOf(c.Pod).IsEmpty()
	return c.Need == controlplane.ForWorking || (c.Need == controlplane.ForConnecting && connectionsFail)
}

// describeEnds names the certificates that have ended, and then those that will.
func (f *Facts) describeEnds(ending []controlplane.Certificate) string {
	now := f.Credential.Now
	hasEnded := func(c controlplane.Certificate) bool { return now.After(c.NotAfter) }
	var parts []string
	for len(ending) > 0 {
		var names []string
		first := ending[0]
		// kubeadm issues its certificates within seconds of each other.
		for len(ending) > 0 && hasEnded(ending[0]) == hasEnded(first) && ending[0].NotAfter.Sub(first.NotAfter) < time.Hour {
			names, ending = append(names, nameOf(ending[0])), ending[1:]
		}
		parts = append(parts, fmt.Sprintf("%s: %s", describeEnd(first.NotAfter, now), strings.Join(names, ", ")))
	}
	return "certificates of this control plane " + strings.Join(parts, "; others ")
}

func nameOf(c controlplane.Certificate) string {
	if c.IsCA && c.InKubeconfig {
		return "the CA in " + c.File
	}
	return c.File
}

func (f *Facts) describeFirstEnd() string {
	if len(f.ControlPlane.Certificates) == 0 {
		return ""
	}
	first := slices.MinFunc(f.ControlPlane.Certificates, func(a, b controlplane.Certificate) int {
		return a.NotAfter.Compare(b.NotAfter)
	})
	return "its first certificate " + finding.Expiry(first.NotAfter, f.Credential.Now)
}

// renewedSinceStart returns the certificates whose files were written after the last run of their pod began.
func (f *Facts) renewedSinceStart() (renewed []controlplane.Certificate) {
	for _, c := range f.ControlPlane.Certificates {
		last := f.StaticPods.Value[c.Pod].Last
		if last != nil && c.Written.After(last.Created) && !c.Written.After(f.Credential.Now.Add(time.Minute)) {
			renewed = append(renewed, c)
		}
	}
	return renewed
}

// podsWithOldCertificates returns the running pods that hold an older certificate than their file does. When that one
// ends cannot be seen.
func (f *Facts) podsWithOldCertificates() (pods []string) {
	for _, c := range f.renewedSinceStart() {
		// A file may have been written again with the same certificate.
		last := f.StaticPods.Value[c.Pod].Last
		if c.ReadOnce && last.Running && issued(c).After(last.Created) && !slices.Contains(pods, c.Pod) {
			pods = append(pods, c.Pod)
		}
	}
	return pods
}

// issued returns when kubeadm would have made a certificate. It dates one back by five minutes. Older versions date it
// back to the start of its CA, and let it last a year.
func issued(c controlplane.Certificate) time.Time {
	backdated, yearBeforeEnd := c.NotBefore.Add(5*time.Minute), c.NotAfter.Add(-365*24*time.Hour)
	if yearBeforeEnd.After(backdated) && !yearBeforeEnd.After(c.Written) {
		return yearBeforeEnd
	}
	return backdated
}

// proofOfOldCertificate returns a pod whose certificate was renewed after its start, and words which show that it fails
// with the old one. Both are empty if there is none.
func (f *Facts) proofOfOldCertificate() (pod, said string) {
	for _, c := range f.renewedSinceStart() {
		if complaint := f.complaintOf(c.Pod); !complaint.IsEmpty() {
			return c.Pod, "it says: " + f.quote(withoutLogHeader(complaint))
		}
		if c.Pod != controlplane.APIServer {
			continue
		}
		if a := f.Credential.Answer; a != nil && a.AuthFault != nil && a.AuthFault.Server.Kind == apiserver.OutOfDate {
			shown := a.AuthFault.Server.Certificate
			if !shown.IsCA && shown.Subject.CommonName == c.Subject.CommonName {
				return c.Pod, a.AuthFault.Message
			}
		}
		started := f.StaticPods.Value[c.Pod].Last.Created
		for _, entry := range f.Log.Value.Errors {
			rejected := entry.Text.Contains("Unable to authenticate the request") &&
				entry.Text.Contains("certificate has expired")
			if c.ReadOnce && rejected && entry.Time.After(started) {
				return c.Pod, "the kubelet says: " + f.quote(withoutLogHeader(entry.Text))
			}
		}
	}
	return "", ""
}

// complaintOf returns a line in which a pod says that it fails of a certificate. For etcd and an API server that runs,
// such a line is usually about some client's certificate, so it does not count.
func (f *Facts) complaintOf(pod string) redact.Text {
	last := f.StaticPods.Value[pod].Last
	if last == nil || pod == controlplane.Etcd || (pod == controlplane.APIServer && !last.crashed()) {
		return redact.Text{}
	}
	complains := regexp.MustCompile(`: Unauthorized\b|certificate has expired|tls: (expired|bad) certificate`)
	for _, entry := range slices.Backward(last.Log) {
		isCurrent := !last.Running || f.Credential.Now.Sub(entry.Time) < time.Minute
		if isCurrent && entry.Text.Matches(complains) && !entry.Text.Contains("Unable to authenticate") {
			return entry.Text
		}
	}
	return redact.Text{}
}
