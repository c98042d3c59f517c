package doctor

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestNode(t *testing.T) {
	renamed := func(f *Facts) { f.Credential.Files.Sent.NodeName = "other" }
	overridden := func(f *Facts) { f.Kubelet.Value.HostnameOverride, f.Kubelet.Value.NameFile = "other", "/flags.env" }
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
			change: all(noNode, func(f *Facts) { f.LastError.Value = "not today" }),
			status: finding.Failed, reason: finding.NodeNotRegistered,
			says: "the kubelet says: not today", omits: "restart",
		},
		"another name, with a live heartbeat": {change: renamed, status: finding.Passed},
		"host renamed": {
			change: all(renamed, leaseExpired),
			status: finding.Failed, reason: nodeNameMismatch,
			says: "hostnamectl set-hostname node-1",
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
