package doctor

import (
	"cmp"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

const nodeNameMismatch finding.Reason = "NodeNameMismatch"

// checkNode checks that the Node exists, and that it is this kubelet's.
func checkNode(f *Facts) finding.Result {
	if f.Credential.Files.Options.Offline {
		const message = "the files are in order, but only the server can say whether the node works"
		return undetermined(message, "run doctor without --offline")
	}
	r := f.Credential.CheckNode()
	kubeletIsDown := f.Kubelet.Value != nil && f.Kubelet.Value.State != kubelet.Running
	// A kubelet whose Node is refused gives up after a while, and is then started again.
	endsForLackOfNode := r.Status == finding.Failed && f.kubeletMayFailOf(kubelet.NotRegistered) &&
		!f.LastError.Value.IsEmpty()
	if r.Status == finding.Unknown || (kubeletIsDown && !endsForLackOfNode) {
		return finding.Result{}
	}
	a := f.Credential.Answer
	// A live heartbeat from this machine overrules another name. The kubelet may have its name from a cloud provider,
	// or from before the host was renamed.
	own := f.Credential.Files.Sent.NodeName
	if own != "" && own != a.NodeName() && (!f.heartbeatIsLive() || f.claimedElsewhere()) {
		message := fmt.Sprintf("the kubelet calls itself %s, but its credential is for the node %s", own, a.NodeName())
		return fail(r.Seen, nodeNameMismatch, message, f.stepsToRestoreName(a.NodeName())...)
	}
	if endsForLackOfNode {
		r.Explains = []finding.Reason{finding.KubeletNotRunning}
	}
	if r.Status == finding.Failed {
		r.Message += f.quoteLog("the kubelet says")
		if found := f.whyKubeletDoesNotReport(); found != nil {
			r.Message, r.Steps = r.Message+found.message, found.steps
		} else if a.Node.Known { // If the Node may not be read, the gate's steps are the right ones.
			r.Steps = f.stepsToRegisterNode()
		}
	}
	return r
}

// stepsToRestoreName gives the kubelet the name in its credential, but only on the machine that was that Node. On any
// other machine, the kubelet would take the Node over.
func (f *Facts) stepsToRestoreName(name string) []finding.Step {
	const joinAgain = "do not rename this host; reset it, and join it under its own name"
	switch k := f.Kubelet.Value; {
	case f.heartbeatIsLive() || f.nodeIsAnotherMachine():
		return []finding.Step{
			finding.OnNode("another machine is that node, so this one's credential is a copy: "+joinAgain, ""),
		}
	case !f.nodeIsThisMachine():
		return []finding.Step{
			finding.OnControlPlane(fmt.Sprintf("find out whether this machine joined the cluster as %s", name), ""),
			finding.OnNode("if it did, give the kubelet that name back; if not, its credential is a copy: "+joinAgain, ""),
		}
	case k.HostnameOverride != "":
		file := cmp.Or(k.NameFile, "the kubelet's unit")
		return f.stepsToEditUnit(fmt.Sprintf("set --hostname-override=%s in %s", name, file))
	}
	text := fmt.Sprintf("give the host its name back, or else add --hostname-override=%s to the kubelet's flags; "+
		"the credential needs no repair", name)
	return f.thenRestart(finding.OnNode(text, "hostnamectl set-hostname "+advice.Quote(name)))
}

func (f *Facts) stepsToRegisterNode() []finding.Step {
	if !f.LastError.Value.IsEmpty() {
		return []finding.Step{finding.OnNode("correct what the kubelet's error names", ""), advice.ReadLog(f.distro())}
	}
	var steps []finding.Step
	if f.Kubelet.Value == nil {
		steps = append(steps, finding.OnNode("check that the kubelet is running, and read its log", f.distro().Log))
	}
	steps = append(steps, finding.OnControlPlane("if the Node was deleted, find out why before you go on: "+
		"it comes back open to pods, without the cordon, taints and labels that were set on it", ""))
	return append(steps, f.restart("restart the kubelet, which registers its Node only as it starts")...)
}
