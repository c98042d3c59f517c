package kube_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

func TestOnlyAYoungKubeletIsStarting(t *testing.T) {
	for message, isOfAStart := range map[string]bool{
		"container runtime status check may not have completed yet": true,
		"CSINode is not yet initialized":                            true,
		"failed to initialize CSINode: error updating CSINode annotation: timed out waiting for the condition; " +
			`caused by: nodes "node-1" not found`: true,
		"container runtime is down": false,
	} {
		node := kube.Node{Message: redact.Quote(message)}
		if node.IsStarting(10*time.Second) != isOfAStart || node.IsStarting(10*time.Minute) {
			t.Errorf("%q is misjudged", message)
		}
	}
}
