package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file holds the rules about a Node that doctor and nodes share.

const (
	// NodeStartUpTime is how long a new Node may take to get its Lease and its network, and to turn Ready.
	NodeStartUpTime = time.Minute
	// KubeletStartUpTime is how long a kubelet on a slow machine may take to report, without any fault.
	KubeletStartUpTime = 90 * time.Second
)

// IsNew reports whether the Node was made so lately that the pod of its network plugin may not have started. The time
// is the server's.
func (n Node) IsNew(now time.Time) bool { return now.Sub(n.Created) < NodeStartUpTime }

// IsStarting reports whether a Node whose kubelet has a heartbeat, and has run for that long, is not Ready only because
// that kubelet has just started. Some kubelets go on giving these causes for ever.
func (n Node) IsStarting(kubeletAge time.Duration) bool {
	// The last is the error of a try from before the Node existed, which stays until the next try.
	phrases := []string{
		"may not have completed yet", "has yet to be successful", "not yet initialized", "failed to initialize CSINode",
	}
	awaitsStatus := !n.UnknownSince.IsZero() || slices.ContainsFunc(phrases, n.Message.Contains)
	return !n.Ready && awaitsStatus && kubeletAge < KubeletStartUpTime
}

// DescribePressures returns the message for a Node that reports any.
func (n Node) DescribePressures() string {
	return fmt.Sprintf("the Node reports %s, so it evicts pods and rejects new ones", strings.Join(n.Pressures, " and "))
}

// A kubelet with --cloud-provider=external registers its Node with this taint.
const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// NeverInitialized returns the warning for a Node that has had the time to lose that taint and still has it, or nil.
// The time is the server's.
func (n Node) NeverInitialized(name string, now time.Time) *report.Finding {
	if n.IsNew(now) || !n.AwaitsCloud {
		return nil
	}
	return &report.Finding{
		Reason: report.PodsCannotStart,
		Message: fmt.Sprintf("no cloud controller manager has initialized the Node %s, so no ordinary pod is scheduled to it",
			name),
		Steps: []report.Step{
			report.OnControlPlane("install your cloud's controller manager, or read its log", ""),
			report.OnControlPlane("if there is no cloud, take --cloud-provider=external out of the kubelet's flags, "+
				"restart it, and remove the taint",
				fmt.Sprintf("kubectl taint node %s %s-", report.ShellQuote(name), uninitializedTaint)),
		},
	}
}

// maxNotes keeps a Node with very many taints from filling the screen.
const maxNotes = 10

// mirroredTaints only repeat a cordon, or a condition that a check judges.
var mirroredTaints = []string{
	"node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable",
	"node.kubernetes.io/disk-pressure", "node.kubernetes.io/memory-pressure", "node.kubernetes.io/pid-pressure",
}

// taintMeanings explain the taints that nobody has set by hand.
var taintMeanings = map[string]string{
	uninitializedTaint:                       "; the cloud controller manager removes it once it knows the node",
	"node.kubernetes.io/network-unavailable": "; the network plugin or the cloud's route controller removes it",
}

// Notes returns what keeps pods away from a node on purpose, and so is no fault of it.
func (n Node) Notes(name string) (notes []string) {
	if n.Cordoned {
		notes = append(notes, "the Node is cordoned, so no new pod is scheduled to it until kubectl uncordon "+
			report.ShellQuote(name))
	}
	for _, taint := range n.Taints {
		keepsAway := taint.Effect == "NoSchedule" || taint.Effect == "NoExecute"
		if keepsAway && !slices.Contains(mirroredTaints, taint.Key) && len(notes) < maxNotes {
			notes = append(notes, fmt.Sprintf("the taint %s:%s keeps away pods that do not tolerate it%s",
				taint.Key, taint.Effect, taintMeanings[taint.Key]))
		}
	}
	return notes
}
