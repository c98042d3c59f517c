package doctor

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const nodeClaimedElsewhere finding.Reason = "NodeClaimedElsewhere"

// warnOfOtherMachine fails if another machine reports as this Node. After a boot, it leaves the kubelet time to report.
func warnOfOtherMachine(f *Facts) finding.Result {
	k := f.Kubelet.Value
	if k == nil || k.Age < 2*StartUpTime || !f.Credential.Authenticated() || !f.claimedElsewhere() {
		return pass("")
	}
	message := fmt.Sprintf("another machine reports as the Node %s: its boot ID is not this machine's",
		f.Credential.Answer.NodeName())
	return fail("", nodeClaimedElsewhere, message, finding.OnNode("two machines use one node's name and credential: "+
		"stop the kubelet on the copy, and join that machine under its own name", ""))
}

// claimedElsewhere reports whether the Node's heartbeat comes from another machine, or from another boot of this one.
func (f *Facts) claimedElsewhere() bool {
	own, reported := f.BootID.Value, f.Credential.Answer.Node.BootID
	return f.leaseIsInDate() && own != "" && reported != "" && own != reported
}

// nodeIsThisMachine reports whether this machine is the one that last reported as the Node. Clones share a machine ID,
// so after a boot it takes one of the Node's addresses too.
func (f *Facts) nodeIsThisMachine() bool {
	node := f.Credential.Answer.Node
	sameBoot := node.BootID != "" && node.BootID == f.BootID.Value
	sameInstallation := node.MachineID != "" && node.MachineID == f.MachineID.Value
	return sameBoot || (sameInstallation && slices.ContainsFunc(node.Addresses, f.isLocal))
}

func (f *Facts) isLocal(address string) bool { return slices.Contains(f.Addresses.Value, address) }

// nodeIsAnotherMachine reports whether the Node was last reported by a machine with another machine ID. That
// overrules the boot ID, which nodes in containers share.
func (f *Facts) nodeIsAnotherMachine() bool {
	own, reported := f.MachineID.Value, f.Credential.Answer.Node.MachineID
	return own != "" && reported != "" && own != reported
}
