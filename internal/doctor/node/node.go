package node

import (
	"cmp"
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// NameMismatch is the reason where the kubelet has another name than its credential.
const NameMismatch report.Reason = "NodeNameMismatch"

// checkNode checks that the Node exists, and that it is this kubelet's.
func (f *Facts) checkNode() report.Result {
	k, e := f.Kubelet, f.Kubelet.Credential
	if e.Files.Options.Offline {
		const message = "the files are in order, but only the server can say whether the node works"
		return report.CouldNotLook(report.Undetermined, message, report.OnNode("run doctor without --offline", ""))
	}
	r := e.CheckNode()
	explainsExit := r.Failed() && k.ExitsForLackOfNode()
	if r.Status == report.StatusBlocked || (k.IsDown() && !explainsExit) {
		return report.Blocked()
	}

	// A live heartbeat from this machine overrules another name. The kubelet may have its name from a cloud provider,
	// or from before the host was renamed.
	own, inCredential := e.Files.Sent.NodeName, e.Answer.NodeName()
	if own != "" && own != inCredential && (!k.HeartbeatIsLive() || f.claimedElsewhere()) {
		message := fmt.Sprintf("the kubelet calls itself %s, but its credential is for the node %s", own, inCredential)
		return report.Fail(r.Seen, NameMismatch, message, f.stepsToRestoreName(inCredential)...)
	}
	if r.Failed() {
		r.Message += k.QuoteLastError("the kubelet says")
		if found := k.WhyNotReporting(); found != nil {
			r.Message, r.Steps = r.Message+found.Message, found.Steps
		} else if e.Answer.Node.Known { // If the Node may not be read, the gate's steps are the right ones.
			r.Steps = f.stepsToRegisterNode()
		}
	}
	return r
}

// stepsToRestoreName gives the kubelet the name in its credential, but only on the machine that was that Node. On any
// other machine, the kubelet would take the Node over.
func (f *Facts) stepsToRestoreName(name string) []report.Step {
	const joinAgain = "do not rename this host; reset it, and join it under its own name"
	k := f.Kubelet
	switch process := k.Process.Value; {
	case k.HeartbeatIsLive() || f.nodeIsAnotherMachine():
		return []report.Step{
			report.OnNode("another machine is that node, so this one's credential is a copy: "+joinAgain, ""),
		}
	case !f.nodeIsThisMachine():
		return []report.Step{
			report.OnControlPlane(fmt.Sprintf("find out whether this machine joined the cluster as %s", name), ""),
			report.OnNode("if it did, give the kubelet that name back; if not, its credential is a copy: "+joinAgain, ""),
		}
	case process.HostnameOverride != "":
		file := cmp.Or(process.NameFile, "the kubelet's unit")
		return k.EditUnit(fmt.Sprintf("set --hostname-override=%s in %s", name, file))
	}
	text := fmt.Sprintf("restore the hostname, or else add --hostname-override=%s to the kubelet's flags; "+
		"the credential needs no repair", name)
	return k.ThenRestart(report.OnNode(text, "hostnamectl set-hostname "+report.ShellQuote(name)))
}

func (f *Facts) stepsToRegisterNode() []report.Step {
	k := f.Kubelet
	if !k.LastError.Value.IsEmpty() {
		return []report.Step{report.OnNode("correct what the kubelet's error names", ""), repair.ReadLog(k.Distro())}
	}
	var steps []report.Step
	if k.Process.Value == nil {
		steps = append(steps, report.OnNode("check that the kubelet is running, and read its log", k.Distro().Log))
	}
	steps = append(steps, report.OnControlPlane("if the Node was deleted, find out why before you go on: "+
		"it comes back schedulable, without the cordon, taints and labels that were set on it", ""))
	return append(steps, k.Restart("restart the kubelet, which registers its Node only as it starts")...)
}
