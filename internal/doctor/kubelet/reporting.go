package kubelet

import (
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// WhyNotReporting returns the end of a message and all steps, if it is known what keeps a running kubelet from writing
// its Node or its Lease.
func (f *Facts) WhyNotReporting() *report.Finding {
	if lost := f.kubeconfigFlagIsLost(); lost != nil {
		return report.Because("; "+lost.Message, f.ThenRestart(lost.Steps...)...)
	}
	if fault := f.EtcdFault(); fault != nil {
		return fault
	}
	list := "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
	switch lastError := f.LastError.Value; {
	case lastError.Contains(deniedByPolicy):
		list = "kubectl get validatingadmissionpolicies,validatingadmissionpolicybindings"
	case !lastError.Contains(deniedByWebhook) && !lastError.Contains(webhookIsDown):
		return nil
	}
	return report.Because(faultOfCluster,
		report.OnControlPlane("find the webhook or the policy that the kubelet's error names", list),
		report.OnControlPlane("repair it, or let it admit the kubelet's requests; the kubelet retries by itself", ""),
		f.WaitStep())
}

const faultOfCluster = "; that fault is the cluster's, and a restart of the kubelet does not help"

// EtcdFault returns the end of a message and all steps, if the kubelet's last error is one that etcd has passed on.
func (f *Facts) EtcdFault() *report.Finding {
	var repair string
	switch lastError := f.LastError.Value; {
	case lastError.Contains(etcdIsFull):
		repair = "etcd's database is full: compact and defragment it, or raise its --quota-backend-bytes; " +
			"it accepts no write until you have also run etcdctl alarm disarm"
	case lastError.Contains(etcdError):
		repair = "read etcd's log, and check its disks and that it has a quorum"
	default:
		return nil
	}
	return report.Because(faultOfCluster, report.OnControlPlane(repair, ""), f.WaitStep())
}
