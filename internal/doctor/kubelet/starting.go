package kubelet

import (
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file tells a kubelet that is still starting from one that is broken.

// reconnectTime is how long a kubelet may go on using a connection that it made before it had its certificate.
const reconnectTime = 10 * time.Second

// Starting returns the result of a check whose subject needs only time.
func (f *Facts) Starting(message string) report.Result {
	r := report.CouldNotLook(report.Starting, message, f.ThenWaitForDoctor()...)
	r.NotSeen = "it is still starting"
	return r
}

// TimeToReport returns for how long the running kubelet has been able to report: since its start or, if it has got its
// certificate after that, since then. It returns zero if no kubelet is known to run.
func (f *Facts) TimeToReport() time.Duration {
	if !f.Runs() {
		return 0
	}
	if f.hasNewCertificate() {
		return f.Now().Sub(f.CertificateWritten)
	}
	return f.Process.Value.Age
}

// hasNewCertificate reports whether a certificate that works was written while this kubelet ran.
func (f *Facts) hasNewCertificate() bool {
	age := f.Now().Sub(f.CertificateWritten)
	return f.Credential.Authenticated() && age > 0 && age < f.Process.Value.Age
}

// PredatesCertificate reports whether an error that was logged at that time may be from a request without the
// certificate that the kubelet has just got. A joining kubelet logs many of those.
func (f *Facts) PredatesCertificate(logged time.Time) bool {
	isNew := f.hasNewCertificate() && f.TimeToReport() < kube.KubeletStartUpTime
	return isNew && !logged.IsZero() && logged.Before(f.CertificateWritten.Add(reconnectTime))
}

func (f *Facts) describeStart() string {
	ago := report.Ago(f.Now().Add(-f.TimeToReport()), f.Now())
	if f.hasNewCertificate() {
		return "it got its certificate " + ago
	}
	return "it started " + ago
}

// isStarting reports whether a young kubelet has yet to make its first report, with no sign that it will fail.
func (f *Facts) isStarting() bool {
	k, age := f.Process.Value, f.TimeToReport()
	young := age > 0 && age < kube.KubeletStartUpTime && (k.Restarts == 0 || f.hasNewCertificate())
	quiet := f.LastError.Value.IsEmpty() && f.LastError.Err == nil && !k.LackKubeconfig()
	if !young || !quiet || !f.Credential.Authenticated() {
		return false
	}
	a, log := f.Credential.Answer, f.Log.Value
	switch {
	case !a.Node.Known || !a.Lease.Known:
		return false
	case a.Node.Fault != nil: // The Node may also have been deleted since the kubelet made it.
		return !log.Empty && !log.Registered
	case !a.Lease.Renewed.After(f.Started()):
		return true
	}
	return f.HeartbeatIsLive() && a.Node.IsStarting(age)
}
