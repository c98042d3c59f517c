package auth

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// whyNotJoined says what can be seen of an attempt to join.
func (f *Facts) whyNotJoined() *report.Finding {
	const message = "this node has not joined a cluster"
	const reach = "check that this machine can reach the server that the join names"
	joinAgain := report.OnNode("join with that token, or put it into whatever makes these machines", "")
	switch j := f.Join; {
	case j.ServerErr != nil:
		const format = "%s; kubeadm join runs as the process %d, and the server that it names does not answer: %v"
		return report.Because(fmt.Sprintf(format, message, j.Kubeadm.PID, j.ServerErr),
			report.OnNode("check that address, that its API server is up, and that no firewall here or on the way drops "+
				"its port; kubeadm goes on by itself for 5 minutes, and its token needs no repair", ""))
	case j.Kubeadm.PID != 0:
		began := report.Ago(f.Kubelet.Now().Add(-j.Kubeadm.Age), f.Kubelet.Now())
		const format = "%s; kubeadm join started %s, as the process %d, and has written no kubeconfig yet; " +
			"it waits without a message if its token is wrong or has expired, or if the server does not answer"
		return report.Because(fmt.Sprintf(format, message, began, j.Kubeadm.PID),
			report.OnControlPlane("see whether the cluster still has the token", "kubeadm token list"),
			report.OnNode("if it has, "+reach+"; if not, stop kubeadm and go on", ""), repair.PrintJoinCommand, joinAgain)
	case j.Unit != "":
		found := report.Because(fmt.Sprintf("%s, though %s has been started", message, j.Unit),
			report.OnNode("correct what keeps it from joining; its log has more", distro.UnitLog(j.Unit)))
		if !j.UnitError.IsEmpty() {
			found.Message += "; its last error is: " + f.Kubelet.Quote(j.UnitError)
		}
		if j.UnitError.Contains("Node password rejected") {
			found.Steps = append(found.Steps, report.OnControlPlane("another machine has or had this one's name: "+
				"give this one a name of its own or, if the other is gone for good, delete its Node", ""))
		}
		return found
	case !j.KubeadmError.IsEmpty():
		found := report.Because(message+"; under cloud-init, kubeadm has failed: "+f.Kubelet.Quote(j.KubeadmError),
			report.OnNode("correct what that error names, and join again; this log has more", "tail -n 50 "+cloudInitLog))
		if j.KubeadmError.Contains("JWS") {
			found.Message += "; so its token is wrong or has expired"
			found.Steps = []report.Step{repair.PrintJoinCommand, joinAgain}
		}
		return found
	}
	const join = "join it to a cluster; if it has joined one, name its kubeconfig with --kubeconfig"
	found := report.Because(message, report.OnNode(join, ""))
	if f.Kubelet.Host.IfInstalled("kubeadm") != "" {
		found.Steps = append(found.Steps,
			report.OnNode("if a join has failed, its token has usually expired; otherwise, "+reach, ""),
			repair.PrintJoinCommand)
	}
	return found
}
