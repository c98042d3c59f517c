package controlplane

import (
	"crypto/x509"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// expiryThatStopsIt returns the expired certificates that have stopped the control plane, or nil. They are on disk, or
// in a process that started before their renewal.
func (f *Facts) expiryThatStopsIt() *report.Finding {
	if f.Kubelet.Credential.ClockIsToBlame() {
		return nil
	}
	var message string
	expiring := f.expiringCertificates()
	if slices.ContainsFunc(expiring, f.stopsControlPlane) {
		message = f.describeExpiries(expiring)
	} else if pod, said := f.proofOfOldCertificate(); said != "" {
		message = fmt.Sprintf("%s started before its certificate was renewed on disk, and the old one has expired; %s",
			pod, said)
		expiring = nil
	} else {
		return nil
	}
	if lacked := f.KubeletCertificateToIssue(); lacked != nil {
		message += "; the kubelet needs a new one too: " + lacked.Message
	}
	return report.Because(message, f.stepsToRenew(expiring)...)
}

// expiryToWarnOf returns the certificates that are near their expiry or past it, or nil.
func (f *Facts) expiryToWarnOf() *report.Finding {
	if f.Kubelet.Credential.ClockIsToBlame() {
		return nil
	}
	if expiring := f.expiringCertificates(); len(expiring) > 0 {
		return report.Because(f.describeExpiries(expiring), f.stepsToRenew(expiring)...)
	}
	if names := f.podsWithOldCertificates(); len(names) > 0 {
		return report.Because("certificates were renewed on disk, but these static pods still use the old ones: "+
			strings.Join(names, ", "), f.stepsToRenew(nil)...)
	}
	return nil
}

// IsControlPlaneCA reports whether a CA is in one of the control plane's files, whose expiry this subject reports.
func (f *Facts) IsControlPlaneCA(ca *x509.Certificate) bool {
	inFile := func(c Certificate) bool { return c.Equal(ca) && !c.InKubeconfig }
	return f.Exists() && slices.ContainsFunc(f.Files.Certificates, inFile)
}

// expiringCertificates returns those that have expired or soon will, the first to expire first.
func (f *Facts) expiringCertificates() []Certificate {
	lasts := func(c Certificate) bool { return !kube.ExpiresSoon(c.Certificate, f.Kubelet.Now()) }
	expiring := slices.DeleteFunc(slices.Clone(f.Files.Certificates), lasts)
	slices.SortStableFunc(expiring, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return expiring
}

func (f *Facts) stopsControlPlane(c Certificate) bool {
	if !f.Kubelet.Now().After(c.NotAfter) {
		return false
	}
	connectionsFail := !f.Kubelet.Credential.LeaseIsInDate() || !f.certificateErrorOf(c.Pod).IsEmpty()
	return c.Need == ForWorking || (c.Need == ForConnecting && connectionsFail)
}

// describeExpiries names the certificates that have expired, and then those that will.
func (f *Facts) describeExpiries(expiring []Certificate) string {
	now := f.Kubelet.Now()
	hasExpired := func(c Certificate) bool { return now.After(c.NotAfter) }
	var parts []string
	for len(expiring) > 0 {
		var names []string
		first := expiring[0]
		// kubeadm issues its certificates within seconds of each other.
		withFirst := func(c Certificate) bool {
			return hasExpired(c) == hasExpired(first) && c.NotAfter.Sub(first.NotAfter) < time.Hour
		}
		for len(expiring) > 0 && withFirst(expiring[0]) {
			names, expiring = append(names, nameOf(expiring[0])), expiring[1:]
		}
		// A report's JSON lists them all.
		subject, when := strings.Join(names, ", "), report.Expiry(first.NotAfter, now)
		if len(names) > 3 {
			subject = fmt.Sprintf("%d certificates of this control plane", len(names))
		}
		if len(names) > 1 {
			when = strings.Replace(when, "expires", "expire", 1)
		}
		parts = append(parts, fmt.Sprintf("%s %s, at %s", subject, when, report.Stamp(first.NotAfter)))
	}
	return strings.Join(parts, "; ")
}

func nameOf(c Certificate) string {
	if c.IsCA && c.InKubeconfig {
		return "the CA in " + c.File
	}
	return c.File
}

func (f *Facts) describeFirstExpiry() string {
	if len(f.Files.Certificates) == 0 {
		return ""
	}
	first := slices.MinFunc(f.Files.Certificates, func(a, b Certificate) int {
		return a.NotAfter.Compare(b.NotAfter)
	})
	return "its first certificate " + report.Expiry(first.NotAfter, f.Kubelet.Now())
}

// renewedSinceStart returns the certificates whose files were written after the last run of their pod began.
func (f *Facts) renewedSinceStart() (renewed []Certificate) {
	for _, c := range f.Files.Certificates {
		if last := f.StaticPods.Value[c.Pod].Last; last != nil && f.isWrittenSince(c, last) {
			renewed = append(renewed, c)
		}
	}
	return renewed
}

// isWrittenSince is false for a file from the future, which was written before the clock was set back.
func (f *Facts) isWrittenSince(c Certificate, run *Run) bool {
	return c.Written.After(run.Created) && !c.Written.After(f.Kubelet.Now().Add(time.Minute))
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
	if f.etcdHoldsOldCA() {
		pods = append(pods, Etcd)
	}
	return pods
}

// issued returns when kubeadm would have made a certificate. It dates one back by five minutes. Older versions date it
// back to the start of its CA, and let it last a year.
func issued(c Certificate) time.Time {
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
		if line := f.certificateErrorOf(c.Pod); !line.IsEmpty() {
			return c.Pod, "it says: " + f.Kubelet.Quote(withoutLogHeader(line))
		}
		if c.Pod != APIServer {
			continue
		}
		if a := f.Kubelet.Credential.Answer; a != nil && a.AuthFault != nil && a.AuthFault.Server.Kind == kube.OutOfDate {
			shown := a.AuthFault.Server.Certificate
			if !shown.IsCA && shown.Subject.CommonName == c.Subject.CommonName {
				return c.Pod, a.AuthFault.Message
			}
		}
		started := f.StaticPods.Value[c.Pod].Last.Created
		for _, entry := range f.Kubelet.Log.Value.Errors {
			rejected := entry.Text.Contains(rejectedClient) && entry.Text.Contains(expiredClient)
			if c.ReadOnce && rejected && entry.Time.After(started) {
				return c.Pod, "the kubelet says: " + f.Kubelet.Quote(withoutLogHeader(entry.Text))
			}
		}
	}
	return "", ""
}

// certificateErrorOf returns a line in which a pod says that a certificate makes it fail. For etcd and an API server
// that runs, such a line is usually about some client's certificate, so it does not count.
func (f *Facts) certificateErrorOf(pod string) redact.Text {
	last := f.StaticPods.Value[pod].Last
	if last == nil || pod == Etcd || (pod == APIServer && !last.crashed()) {
		return redact.Text{}
	}
	fails := regexp.MustCompile(certificateFails)
	for _, entry := range slices.Backward(last.Log) {
		isCurrent := !last.Running || f.Kubelet.Now().Sub(entry.Time) < time.Minute
		if isCurrent && entry.Text.Matches(fails) && !entry.Text.Contains(rejectedClient) {
			return entry.Text
		}
	}
	return redact.Text{}
}
