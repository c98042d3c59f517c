// Package noderules holds the rules about a Node that doctor and nodes share. It reads nothing.
package noderules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
)

// PodsOwnErrors is a pattern for the errors of a sandbox that are about something that only some pods ask for.
const PodsOwnErrors = `(?i)annotation|host ?port|portmap|bandwidth|sysctl|/proc/sys/|seccomp profile|sethostname|` +
	`OOM-killed|memory limit|user ?namespace|idmap|runtime ?(class|handler)|no runtime for|network-?attachment`

// StartUpTime is how long a new Node may take to get its Lease and its network, and to turn Ready.
const StartUpTime = time.Minute

// KubeletIsStarting reports whether a Node is not Ready for a cause that each kubelet gives when it has just begun.
// Some go on giving it for ever, so it also takes a young kubelet.
func KubeletIsStarting(node apiserver.Node) bool {
	phrases := []string{"may not have completed yet", "has yet to be successful", "not yet initialized"}
	return !node.Ready && slices.ContainsFunc(phrases, node.Message.Contains)
}

// DescribePressures returns the message for a Node that reports any.
func DescribePressures(pressures []string) string {
	return fmt.Sprintf("the Node reports %s, so it evicts pods and turns new ones away", strings.Join(pressures, " and "))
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
	"node.cloudprovider.kubernetes.io/uninitialized": "; the cloud controller manager removes it once it knows the node",
	"node.kubernetes.io/network-unavailable":         "; the network plugin or the cloud's route controller removes it",
}

// Notes returns what keeps pods away from a node on purpose, and so is no fault of it.
func Notes(name string, node apiserver.Node) (notes []string) {
	if node.Cordoned {
		notes = append(notes, "the Node is cordoned, so no new pod is scheduled to it until kubectl uncordon "+
			advice.Quote(name))
	}
	for _, taint := range node.Taints {
		keepsAway := taint.Effect == "NoSchedule" || taint.Effect == "NoExecute"
		if keepsAway && !slices.Contains(mirroredTaints, taint.Key) && len(notes) < maxNotes {
			notes = append(notes, fmt.Sprintf("the taint %s:%s keeps away pods that do not tolerate it%s",
				taint.Key, taint.Effect, taintMeanings[taint.Key]))
		}
	}
	return notes
}
