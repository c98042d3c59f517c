package doctor

import (
	"errors"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// neverJoined reports whether the node has no kubeconfig, no means to get one, and no trace of an earlier one. Under a
// host root it is false, since a missing mount would look the same.
func (f *Facts) neverJoined() bool {
	files := f.Credential.Files
	missing := errors.Is(files.Err, kubeconfig.ErrMissing)
	traces := files.Bootstrap != "" || f.HasRotatingCert || f.isControlPlane()
	return missing && !traces && files.Options.Kubeconfig == "" && files.Options.CanSeeKubelet()
}

// whyNotJoined says what can be seen of an attempt to join.
func (f *Facts) whyNotJoined() *cause {
	const message = "this node has not joined a cluster"
	const reach = "check that this machine can reach the server that the join names"
	joinAgain := finding.OnNode("join with that token, or put it into whatever makes these machines", "")
	switch j := f.Join; {
	case j.ServerErr != nil:
		const format = "%s; kubeadm join runs as the process %d, and the server that it names does not answer: %v"
		return because(fmt.Sprintf(format, message, j.Kubeadm.PID, j.ServerErr),
			finding.OnNode("check that address, that its API server is up, and that no firewall here or on the way drops "+
				"its port; kubeadm goes on by itself for 5 minutes, and its token needs no repair", ""))
	case j.Kubeadm.PID != 0:
		began := finding.Ago(f.Credential.Now.Add(-j.Kubeadm.Age), f.Credential.Now)
		return because(fmt.Sprintf("%s; kubeadm join began %s, as the process %d, and has written no kubeconfig yet; "+
			"it waits in silence if its token is wrong or has expired, or if the server does not answer",
			message, began, j.Kubeadm.PID),
			finding.OnControlPlane("see whether the cluster still has the token", "kubeadm token list"),
			finding.OnNode("if it has, "+reach+"; if not, end kubeadm and go on", ""), advice.PrintJoinCommand, joinAgain)
	case j.Unit != "":
		found := because(fmt.Sprintf("%s, though %s has been started", message, j.Unit),
			finding.OnNode("correct what keeps it from joining; its log has more",
				"journalctl -n 50 --no-pager -u "+unitWord(j.Unit)))
		if !j.UnitError.IsEmpty() {
			found.message += "; its last error is: " + f.quote(j.UnitError)
		}
		if j.UnitError.Contains("Node password rejected") {
			found.steps = append(found.steps, finding.OnControlPlane("another machine has or had this one's name: "+
				"give this one a name of its own or, if the other is gone for good, delete its Node", ""))
		}
		return found
	case !j.KubeadmError.IsEmpty():
		found := because(fmt.Sprintf("%s; under cloud-init, kubeadm has failed: %s", message, f.quote(j.KubeadmError)),
			finding.OnNode("correct what that error names, and join again; this log has more", "tail -n 50 "+cloudInitLog))
		if j.KubeadmError.Contains("JWS") {
			found.message += "; so its token is wrong or has expired"
			found.steps = []finding.Step{advice.PrintJoinCommand, joinAgain}
		}
		return found
	}
	const join = "join it to a cluster; if it has joined one, name its kubeconfig with --kubeconfig"
	found := because(message, finding.OnNode(join, ""))
	if f.ifPresent("kubeadm") != "" {
		found.steps = append(found.steps,
			finding.OnNode("if a join has failed, its token has usually expired; otherwise, "+reach, ""),
			advice.PrintJoinCommand)
	}
	return found
}
