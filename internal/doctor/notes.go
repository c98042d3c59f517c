package doctor

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
)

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

// notes returns what keeps pods away from the node, and is no fault of it.
func notes(f *Facts) (notes []string) {
	node := f.Node()
	if node.Cordoned {
		notes = append(notes, "the Node is cordoned, so no new pod is scheduled to it until kubectl uncordon "+
			advice.Quote(f.Credential.Answer.NodeName()))
	}
	if running := f.Pods.Running.Value; node.MaxPods > 0 && running >= node.MaxPods {
		notes = append(notes, fmt.Sprintf("the node runs as many pods as it may: %d of %d", running, node.MaxPods))
	}
	for _, taint := range node.Taints {
		keepsAway := taint.Effect == "NoSchedule" || taint.Effect == "NoExecute"
		if keepsAway && !slices.Contains(mirroredTaints, taint.Key) {
			notes = append(notes, fmt.Sprintf("the taint %s:%s keeps away pods that do not tolerate it%s",
				taint.Key, taint.Effect, taintMeanings[taint.Key]))
		}
	}
	return notes[:min(len(notes), maxNotes)]
}
