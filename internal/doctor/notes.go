package doctor

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// notes returns what keeps pods away from the node, and is no fault of it.
func notes(f *Facts) []string {
	if f.Credential.Answer == nil {
		return nil
	}
	node := f.Node()
	notes := noderules.Notes(f.Credential.Answer.NodeName(), node)
	if running := f.Pods.Running.Value; node.MaxPods > 0 && running >= node.MaxPods {
		notes = append(notes, fmt.Sprintf("the node runs as many pods as it may: %d of %d", running, node.MaxPods))
	}
	return notes
}
