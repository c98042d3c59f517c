package doctor

import (
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestNotesNeverFailANode(t *testing.T) {
	f := healthy()
	f.Credential.Files.Options.Strict = true
	node := &f.Credential.Answer.Node
	node.Cordoned, node.MaxPods, f.Pods.Running.Value = true, 110, 110
	node.Taints = []apiserver.Taint{
		{Key: "node.kubernetes.io/unschedulable", Effect: "NoSchedule"},
		{Key: "rather-not", Effect: "PreferNoSchedule"},
		{Key: "gpu", Effect: "NoExecute"},
	}
	j := Judge(f)
	want := []string{"kubectl uncordon node-1", "gpu:NoExecute", "110 of 110"}
	if j.Headline.Status != finding.Passed || len(j.Notes) != len(want) {
		t.Fatalf("got %+v with %q", j.Headline, j.Notes)
	}
	for i, text := range want {
		if !strings.Contains(j.Notes[i], text) {
			t.Errorf("want %q in %q", text, j.Notes[i])
		}
	}
}
