package doctor

import (
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// This file tells a node that is still starting from one that is broken.

const (
	// slowStartTime is how long a kubelet on a slow machine may take to report, without any fault.
	slowStartTime = 90 * time.Second
	// reconnectTime is how long a kubelet may go on using a connection that it made before it had its certificate.
	reconnectTime = 10 * time.Second
)

// starting returns the result of a check whose subject needs only time.
func (f *Facts) starting(message string) finding.Result {
	return finding.Result{
		Reason:   finding.Starting,
		Message:  message,
		Steps:    f.thenWait(),
		Explains: []finding.Reason{finding.NodeNotRegistered, finding.HeartbeatStale, finding.NodeNotReady},
		NotSeen:  "it is still starting",
	}
}

// timeToReport returns for how long the running kubelet has been able to report: since its start or, if it has got its
// certificate after that, since then. It returns zero if no kubelet is known to run.
func (f *Facts) timeToReport() time.Duration {
	if !f.kubeletRuns() {
		return 0
	}
	if f.hasNewCertificate() {
		return f.Credential.Now.Sub(f.CertificateWritten)
	}
	return f.Kubelet.Value.Age
}

// hasNewCertificate reports whether a certificate that works was written while this kubelet ran.
func (f *Facts) hasNewCertificate() bool {
	age := f.Credential.Now.Sub(f.CertificateWritten)
	return f.Credential.Authenticated() && age > 0 && age < f.Kubelet.Value.Age
}

// predatesCertificate reports whether an error that was logged at that time may be from a request without the
// certificate that the kubelet has just got. A joining kubelet logs many of those.
func (f *Facts) predatesCertificate(logged time.Time) bool {
	isNew := f.hasNewCertificate() && f.timeToReport() < slowStartTime
	return isNew && !logged.IsZero() && logged.Before(f.CertificateWritten.Add(reconnectTime))
}

func (f *Facts) describeStart() string {
	ago := finding.Ago(f.Credential.Now.Add(-f.timeToReport()), f.Credential.Now)
	if f.hasNewCertificate() {
		return "it got its certificate " + ago
	}
	return "it began " + ago
}

// kubeletIsStarting reports whether a young kubelet has yet to make its first report, with no sign that it will fail.
func (f *Facts) kubeletIsStarting() bool {
	k, age := f.Kubelet.Value, f.timeToReport()
	young := age > 0 && age < slowStartTime && (k.Restarts == 0 || f.hasNewCertificate())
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
	case !a.Lease.Renewed.After(f.Credential.Now.Add(-k.Age)):
		return true
	}
	awaitsStatus := noderules.KubeletIsStarting(a.Node.Node) || !a.Node.UnknownSince.IsZero()
	return f.heartbeatIsLive() && !a.Node.Ready && awaitsStatus
}

// awaitsNetworkPlugin reports whether the Node is so new that the pod of its network plugin may not have started.
func (f *Facts) awaitsNetworkPlugin() bool {
	serversTime := f.Credential.Now.Add(-f.Credential.Clock().Skew)
	isNew := f.kubeletRuns() && serversTime.Sub(f.Node().Created) < noderules.StartUpTime
	return isNew && !f.Runtime.Status.NetworkFault.IsEmpty() && len(f.Pods.NetworkConfigs) == 0
}
