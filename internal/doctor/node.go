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
	if r.Status == finding.Unknown || kubeletIsDown {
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
	if r.Status == finding.Failed {
		r.Message += f.quoteLog("the kubelet says")
		if a.Node.Known { // If the Node may not be read, the gate's steps are the right ones.
			r.Steps = f.stepsToRegisterNode()
		}
	}
	return r
}

func (f *Facts) stepsToRestoreName(name string) []finding.Step {
	switch k := f.Kubelet.Value; {
	case f.heartbeatIsLive():
		return []finding.Step{finding.OnNode("another machine is that node, so this one's credential is a copy: "+
			"do not rename this host; reset it, and join it under its own name", "")}
	case k.HostnameOverride != "":
		file := cmp.Or(k.NameFile, "the kubelet's unit")
		return f.stepsToEditUnit(fmt.Sprintf("set --hostname-override=%s in %s", name, file))
	}
	text := fmt.Sprintf("give the host its name back, or else add --hostname-override=%s to the kubelet's flags; "+
		"the credential needs no repair", name)
	return []finding.Step{finding.OnNode(text, "hostnamectl set-hostname "+advice.Quote(name)), advice.Restart(f.distro())}
}

func (f *Facts) stepsToRegisterNode() []finding.Step {
	restart := finding.OnNode("restart the kubelet, which registers its Node only as it starts", f.distro().Restart)
	switch {
	case f.LastError.Value != "":
		return []finding.Step{finding.OnNode("correct what the message above names", ""), advice.ReadLog(f.distro())}
	case f.Kubelet.Value == nil:
		return []finding.Step{finding.OnNode("check that the kubelet is running, and read its log", f.distro().Log), restart}
	}
	return []finding.Step{restart}
}
