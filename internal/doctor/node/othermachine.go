package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// ClaimedElsewhere is the warning for a Node that another machine reports as.
const ClaimedElsewhere report.Reason = "NodeClaimedElsewhere"

func (f *Facts) warnOfOtherMachine() report.Result {
	// After a boot, the Node has the old boot ID until the kubelet has reported.
	const timeToReport = 30 * time.Second
	r, e, k := report.Pass(""), f.Kubelet.Credential, f.Kubelet.Process.Value
	if k != nil && k.Age >= timeToReport && e.Authenticated() && f.claimedElsewhere() {
		r.Warn(ClaimedElsewhere,
			fmt.Sprintf("another machine reports as the Node %s: its boot ID is not this machine's", e.Answer.NodeName()),
			report.OnNode("two machines use one node's name and credential: "+
				"stop the kubelet on the copy, and join that machine under its own name", ""))
	}
	return r
}

// claimedElsewhere reports whether the Node's heartbeat comes from another machine, or from another boot of this one.
func (f *Facts) claimedElsewhere() bool {
	own, reported := f.BootID.Value, f.Kubelet.Credential.Node().BootID
	return f.Kubelet.Credential.LeaseIsInDate() && own != "" && reported != "" && own != reported
}

// nodeIsThisMachine reports whether this machine is the one that last reported as the Node. Clones share a machine ID,
// so after a boot it takes one of the Node's addresses too.
func (f *Facts) nodeIsThisMachine() bool {
	reported := f.Kubelet.Credential.Node()
	sameBoot := reported.BootID != "" && reported.BootID == f.BootID.Value
	sameInstallation := reported.MachineID != "" && reported.MachineID == f.MachineID.Value
	return sameBoot || (sameInstallation && slices.ContainsFunc(reported.Addresses, f.Kubelet.Host.HasAddress))
}

// nodeIsAnotherMachine reports whether the Node was last reported by a machine with another machine ID. That
// overrules the boot ID, which nodes in containers share.
func (f *Facts) nodeIsAnotherMachine() bool {
	own, reported := f.MachineID.Value, f.Kubelet.Credential.Node().MachineID
	return own != "" && reported != "" && own != reported
}
