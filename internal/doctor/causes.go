package doctor

import (
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file holds all that is known of how faults relate: which of them explains another, and which is repaired first.

// rootCauses returns the failures that nothing else explains, in the order in which to repair them. Without any, it
// returns the first check that says why it could not look. It returns none if all checks pass.
func (f *Facts) rootCauses(results []report.Result) (causes []report.Result) {
	byUrgency := func(a, b report.Result) int { return f.urgency(b) - f.urgency(a) }
	results = slices.SortedStableFunc(slices.Values(results), byUrgency)
	var explained []report.Reason
	for _, r := range results {
		explained = append(explained, f.explains(r)...)
	}
	for _, r := range results {
		if r.Failed() && !slices.Contains(explained, r.Reason) {
			causes = append(causes, r)
		}
	}
	if len(causes) > 0 {
		// The node cannot work before the last repair, so an earlier one must not wait for that.
		for i := range len(causes) - 1 {
			causes[i].Steps = slices.DeleteFunc(slices.Clone(causes[i].Steps), func(s report.Step) bool { return s.Waits })
		}
		return causes
	}
	for _, r := range results {
		if r.Status == report.StatusBlocked && r.Reason != "" {
			return []report.Result{r}
		}
	}
	for _, r := range results {
		if !r.Passes() {
			message := "the check " + r.Name + " needs a check that was skipped or could not run"
			step := report.OnNode("run doctor again, and without --skip", "")
			return []report.Result{report.CouldNotLook(report.Undetermined, message, step)}
		}
	}
	return nil
}

// urgency is highest for a fault in what the kubelet itself runs on, since other repairs need the kubelet to run. After
// those comes a control plane without certificates, since other repairs need its server. Faults of one urgency are
// repaired in the order of their checks.
func (f *Facts) urgency(r report.Result) int {
	switch {
	case r.Reason == disk.Unusable:
		return 4
	case r.Reason == report.RuntimeNotReady:
		return 3
	case r.Reason == report.KubeletNotRunning && f.Kubelet.ExitCause() != nil:
		return 2
	case r.Reason == controlplane.CertificateExpired:
		return 1
	}
	return 0
}

type reasons = []report.Reason

var (
	// causedByStart are the reasons that a node shows until its kubelet has reported for the first time.
	causedByStart = reasons{report.NodeNotRegistered, report.HeartbeatStale, report.NodeNotReady}
	// causedByServer are those that an API server causes while it, or its etcd, does not work.
	causedByServer = slices.Concat(causedByStart,
		reasons{report.ServerUnreachable, report.ServerError, report.IdentityUnverified})
)

// explains returns the reasons of other checks that a result's fault, or its slow start, can cause.
func (f *Facts) explains(r report.Result) (caused reasons) {
	if !r.Failed() && r.Reason != report.Starting {
		return nil
	}
	k := &f.Kubelet
	addIf := func(holds bool, more ...report.Reason) {
		if holds {
			caused = append(caused, more...)
		}
	}

	switch r.Name {
	case report.KubeconfigCheck, report.CertificateCheck:
		endsKubelet := k.ExitMayMatch(kubelet.CredentialErrors) || (k.NeverJoined() && k.ExitCause() == nil)
		addIf(r.Failed() && endsKubelet && !slices.Contains(f.causedByStoppedKubelet(), r.Reason), report.KubeletNotRunning)
	case kubelet.Check:
		addIf(r.Failed(), f.causedByStoppedKubelet()...)
		addIf(r.Reason == report.Starting, causedByStart...)
	case report.NodeCheck:
		addIf(r.Reason == report.NodeNotRegistered && k.ExitsForLackOfNode(), report.KubeletNotRunning)
	case disk.Check:
		if f.Disk.Hung != nil {
			return reasons{report.NodeNotReady, report.HeartbeatStale}
		}
		caused = reasons{report.NodeNotReady, report.PodsCannotStart}
		addIf(slices.Equal(k.Credential.Node().Pressures, []string{"DiskPressure"}), report.NodeUnderPressure)
		addIf(k.ExitMayMatch(kubelet.DiskErrors), report.KubeletNotRunning)
	case pods.RuntimeCheck:
		caused = reasons{report.NodeNotReady, report.HeartbeatStale}
		addIf(k.ExitMayMatch(kubelet.RuntimeErrors), report.KubeletNotRunning)
	case pods.Check:
		addIf(!f.Pods.Runtime.Status.NetworkFault.IsEmpty(), report.NodeNotReady)
		addIf(r.Reason == report.Starting, causedByStart...)
	case controlplane.Check:
		return f.causedByControlPlane(r.Reason)
	}
	return caused
}

func (f *Facts) causedByStoppedKubelet() reasons {
	k := &f.Kubelet
	// The server may be one of this kubelet's static pods.
	caused := reasons{report.ServerUnreachable, report.ServerError}
	// A running kubelet would ask for a certificate, but that brings none where its CSR is bound to fail.
	canAsk := k.Credential.Files.Bootstrap != "" || k.AwaitsFirstCertificate()
	// On a control plane, the bootstrap credential is untested while the kubelet's own API server is down.
	untested := k.OnControlPlane && !k.Credential.Bootstrap.WasAnswered()
	if canAsk && !untested && !k.Credential.Bootstrap.IsHopeless() {
		caused = append(caused, report.KubeconfigMissing, report.CertificateMissing, report.CertificateExpired)
	}
	return caused
}

func (f *Facts) causedByControlPlane(reason report.Reason) reasons {
	c, k := &f.ControlPlane, &f.Kubelet
	switch {
	case reason == controlplane.CertificateExpired:
		caused := slices.Concat(causedByServer, reasons{report.ServerUntrusted})
		// The renewal's steps give the kubelet a certificate too.
		if lacked := c.KubeletCertificateToIssue(); lacked != nil {
			caused = append(caused, lacked.Reason)
			if k.ExitMayMatch(kubelet.CredentialErrors) {
				caused = append(caused, report.KubeletNotRunning)
			}
		}
		return caused
	case c.JoinIsUnfinished():
		return slices.Concat(causedByServer,
			reasons{report.KubeconfigMissing, report.CertificateMissing, report.KubeletNotRunning})
	case c.UsesUntrustedCertificate():
		if !k.Credential.LeaseIsInDate() {
			return causedByServer
		}
	case reason == report.Starting, c.EndpointStopsKubelet(), c.ServerPodIsDown():
		caused := slices.Concat(causedByServer, reasons{report.CertificateMissing})
		// A kubelet that runs with a bootstrap kubeconfig gets its certificate once a server answers.
		if k.Runs() && k.Credential.Files.Bootstrap != "" && !k.Credential.Bootstrap.IsHopeless() {
			caused = append(caused, report.CertificateExpired)
		}
		return caused
	}
	return nil
}
