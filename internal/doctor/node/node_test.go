package node_test

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/node"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestNode(t *testing.T) {
	renamed := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Sent.NodeName = "other" }
	overridden := func(f *doctor.Facts) {
		f.Kubelet.Process.Value.HostnameOverride, f.Kubelet.Process.Value.NameFile = "other", "/flags.env"
	}
	reportedBy := func(machineID, address string) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Node.MachineID.Value, f.Kubelet.Host.Addresses.Value = "ours", []string{"192.0.2.1"}
			reported := &f.Kubelet.Credential.Answer.Node
			reported.BootID, reported.MachineID, reported.Addresses = "earlier", machineID, []string{address}
		}
	}
	given.Run(t, "node", map[string]given.Case{
		"healthy":    {Status: report.StatusOK, Says: "node-1"},
		"no answer":  {Change: given.NoAnswer, Status: report.StatusBlocked},
		"no kubelet": {Change: given.Stopped, Status: report.StatusBlocked},
		"offline": {
			Change: given.Offline,
			Status: report.StatusBlocked, Reason: report.Undetermined,
			Says: "without --offline",
		},
		"missing": {
			Change: given.NoNode,
			Status: report.StatusFailed, Reason: report.NodeNotRegistered,
			Says: "registers its Node only as it starts", Omits: "is running",
		},
		"missing, and the kubelet unseen": {
			Change: given.All(given.NoNode, given.KubeletUnseen),
			Status: report.StatusFailed, Reason: report.NodeNotRegistered,
			Says: "check that the kubelet is running",
		},
		"refused": {
			Change: given.All(given.NoNode, func(f *doctor.Facts) { f.Kubelet.LastError.Value = redact.Quote("not today") }),
			Status: report.StatusFailed, Reason: report.NodeNotRegistered,
			Says: "the kubelet says: not today", Omits: "restart",
		},
		"another name, with a live heartbeat": {Change: renamed, Status: report.StatusOK},
		"host renamed": {
			Change: given.All(renamed, given.LeaseExpired),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "hostnamectl set-hostname node-1",
		},
		"host renamed, and booted since": {
			Change: given.All(renamed, given.LeaseExpired, reportedBy("ours", "192.0.2.1")),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "hostnamectl set-hostname node-1",
		},
		"a copy from a node that is down": {
			Change: given.All(renamed, given.LeaseExpired, reportedBy("theirs", "192.0.2.2")),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "is a copy", Omits: "hostnamectl",
		},
		"a copy from a node that is down, with a name in a flag": {
			Change: given.All(renamed, overridden, given.LeaseExpired, reportedBy("theirs", "192.0.2.2")),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "is a copy", Omits: "--hostname-override",
		},
		"a copy from a node on the same kernel": {
			Change: given.All(renamed, given.LeaseExpired, reportedBy("theirs", "192.0.2.2"),
				func(f *doctor.Facts) { f.Node.BootID.Value = "earlier" }),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "is a copy", Omits: "hostnamectl",
		},
		"a clone of a node that is down": {
			Change: given.All(renamed, given.LeaseExpired, reportedBy("ours", "192.0.2.2")),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "find out whether", Omits: "hostnamectl",
		},
		"another name, and no Node to compare with": {
			Change: given.All(renamed, given.LeaseExpired, given.NoNode),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "find out whether", Omits: "hostnamectl",
		},
		"deleted": {
			Change: given.NoNode,
			Status: report.StatusFailed, Reason: report.NodeNotRegistered,
			Says: "without the cordon, taints and labels",
		},
		"name overridden": {
			Change: given.All(renamed, overridden, given.LeaseExpired),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "--hostname-override=node-1 in /flags.env", Omits: "hostnamectl",
		},
		"a copy of another node's credential": {
			Change: given.All(renamed, given.OtherBootID),
			Status: report.StatusFailed, Reason: node.NameMismatch,
			Says: "is a copy", Omits: "hostnamectl",
		},
	})
}
