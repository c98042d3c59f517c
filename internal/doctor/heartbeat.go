package doctor

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkHeartbeat checks that this machine's kubelet renews the node's Lease.
func checkHeartbeat(f *Facts) finding.Result {
	r := f.Credential.CheckHeartbeat()
	if r.Status == finding.Unknown {
		return r
	}
	a := f.Credential.Answer
	if r.Passes() && !f.heartbeatIsLive() {
		last := finding.Stamp(a.Lease.Renewed)
		r = fail(r.Seen, finding.HeartbeatStale, "the kubelet has sent no heartbeat since it started; the last was at "+last)
	}
	switch {
	case r.Status == finding.Failed:
		r.Message += f.quoteLog("the kubelet says")
		if found := f.whyKubeletDoesNotReport(); found != nil {
			r.Message, r.Steps = r.Message+found.message, found.steps
		} else if a.Lease.Known { // If the Lease may not be read, the gate's steps are the right ones.
			const restart = "restart the kubelet, which may be stuck, or hold an older credential"
			r.Steps = append([]finding.Step{advice.ReadLog(f.distro())}, f.restart(restart)...)
		}
	case f.Kubelet.Value == nil && f.claimedElsewhere():
		message := fmt.Sprintf("the heartbeat of %s comes from another machine or an earlier boot, "+
			"and no kubelet can be seen here", a.NodeName())
		return undetermined(message, "if this machine has just booted, try again in a minute",
			"otherwise, check whether its files were copied from that node")
	}
	return r
}

// whyKubeletDoesNotReport returns the end of a message and all steps, if it is known what keeps a running kubelet from
// writing its Node or its Lease.
func (f *Facts) whyKubeletDoesNotReport() *cause {
	if lost := f.kubeconfigFlagIsLost(); lost != nil {
		return because("; "+lost.message, f.thenRestart(lost.steps...)...)
	}
	if refusal := f.etcdRefusal(); refusal != nil {
		return refusal
	}
	list := "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
	switch lastError := f.LastError.Value; {
	case lastError.Contains("ValidatingAdmissionPolicy"):
		list = "kubectl get validatingadmissionpolicies,validatingadmissionpolicybindings"
	case !lastError.Contains("admission webhook") && !lastError.Contains("failed calling webhook"):
		return nil
	}
	return because(faultOfCluster,
		finding.OnControlPlane("find the webhook or the policy that the kubelet's error names", list),
		finding.OnControlPlane("repair it, or let it pass what the kubelet writes; the kubelet tries again by itself", ""),
		f.Credential.AdviceFacts().Wait())
}

const faultOfCluster = "; that fault is the cluster's, and a restart of the kubelet does not help"

// etcdRefusal returns the end of a message and all steps, if the kubelet's last error is one that etcd has passed on.
func (f *Facts) etcdRefusal() *cause {
	var repair string
	switch lastError := f.LastError.Value; {
	case lastError.Contains("etcdserver: mvcc: database space exceeded"):
		repair = "etcd's database is full: compact and defragment it, or raise its --quota-backend-bytes; " +
			"it takes no write until you have also run etcdctl alarm disarm"
	case lastError.Contains("etcdserver: "):
		repair = "read etcd's log, and check its disks and that more than half of its members are up"
	default:
		return nil
	}
	return because(faultOfCluster, finding.OnControlPlane(repair, ""), f.Credential.AdviceFacts().Wait())
}

// heartbeatIsLive reports whether the Lease is in date and was renewed since the kubelet started, if that is known.
func (f *Facts) heartbeatIsLive() bool {
	if k := f.Kubelet.Value; k != nil && k.Age > 0 {
		return f.leaseIsInDate() && f.Credential.Answer.Lease.Renewed.After(f.Credential.Now.Add(-k.Age))
	}
	return f.leaseIsInDate()
}

// leaseIsInDate reports whether the Lease was read, and has not expired.
func (f *Facts) leaseIsInDate() bool {
	a := f.Credential.Answer
	return a != nil && a.Lease.Known && a.Lease.Fault == nil
}
