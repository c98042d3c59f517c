package doctor

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

func TestNode(t *testing.T) {
	renamed := func(f *Facts) { f.Credential.Files.Sent.NodeName = "other" }
	overridden := func(f *Facts) { f.Kubelet.Value.HostnameOverride, f.Kubelet.Value.NameFile = "other", "/flags.env" }
	reportedBy := func(machineID, address string) func(*Facts) {
		return func(f *Facts) {
			f.MachineID.Value, f.Addresses.Value = "ours", []string{"192.0.2.1"}
			node := &f.Credential.Answer.Node
			node.BootID, node.MachineID, node.Addresses = "earlier", machineID, []string{address}
		}
	}
	testCheck(t, checkNode, map[string]testCase{
		"healthy":    {status: finding.Passed, says: "node-1"},
		"no answer":  {change: noAnswer, status: finding.Unknown},
		"no kubelet": {change: stopped, status: finding.Unknown},
		"offline": {
			change: offline,
			status: finding.Unknown, reason: finding.Undetermined,
			says: "without --offline",
		},
		"missing": {
			change: noNode,
			status: finding.Failed, reason: finding.NodeNotRegistered,
			says: "registers its Node only as it starts", omits: "is running",
		},
		"missing, and the kubelet unseen": {
			change: all(noNode, kubeletUnseen),
			status: finding.Failed, reason: finding.NodeNotRegistered,
			says: "check that the kubelet is running",
		},
		"refused": {
			change: all(noNode, func(f *Facts) { f.LastError.Value = redact.Quote("not today") }),
			status: finding.Failed, reason: finding.NodeNotRegistered,
			says: "the kubelet says: not today", omits: "restart",
		},
		"another name, with a live heartbeat": {change: renamed, status: finding.Passed},
		"host renamed": {
			change: all(renamed, leaseExpired),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "hostnamectl set-hostname node-1",
		},
		"host renamed, and booted since": {
			change: all(renamed, leaseExpired, reportedBy("ours", "192.0.2.1")),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "hostnamectl set-hostname node-1",
		},
		"a copy from a node that is down": {
			change: all(renamed, leaseExpired, reportedBy("theirs", "192.0.2.2")),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "is a copy", omits: "hostnamectl",
		},
		"a copy from a node that is down, with a name in a flag": {
			change: all(renamed, overridden, leaseExpired, reportedBy("theirs", "192.0.2.2")),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "is a copy", omits: "--hostname-override",
		},
		"a copy from a node on the same kernel": {
			change: all(renamed, leaseExpired, reportedBy("theirs", "192.0.2.2"), func(f *Facts) { f.BootID.Value = "earlier" }),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "is a copy", omits: "hostnamectl",
		},
		"a clone of a node that is down": {
			change: all(renamed, leaseExpired, reportedBy("ours", "192.0.2.2")),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "find out whether", omits: "hostnamectl",
		},
		"another name, and no Node to compare with": {
			change: all(renamed, leaseExpired, noNode),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "find out whether", omits: "hostnamectl",
		},
		"deleted": {
			change: noNode,
			status: finding.Failed, reason: finding.NodeNotRegistered,
			says: "without the cordon, taints and labels",
		},
		"name overridden": {
			change: all(renamed, overridden, leaseExpired),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "--hostname-override=node-1 in /flags.env", omits: "hostnamectl",
		},
		"a copy of another node's credential": {
			change: all(renamed, otherBootID),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "is a copy", omits: "hostnamectl",
		},
	})
}
