package doctor_test

import (
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestNotesNeverFailANode(t *testing.T) {
	f := given.Healthy()
	f.Kubelet.Credential.Files.Options.Strict = true
	node := &f.Kubelet.Credential.Answer.Node
	node.Cordoned, node.MaxPods, f.Pods.Sandboxes.Running.Value = true, 110, 110
	node.Taints = []kube.Taint{
		{Key: "node.kubernetes.io/unschedulable", Effect: "NoSchedule"},
		{Key: "rather-not", Effect: "PreferNoSchedule"},
		{Key: "gpu", Effect: "NoExecute"},
	}
	j := given.Judge(f)
	want := []string{"kubectl uncordon node-1", "gpu:NoExecute", "110 of 110"}
	if j.Headline.Status != report.StatusOK || len(j.Notes) != len(want) {
		t.Fatalf("got %+v with %q", j.Headline, j.Notes)
	}
	for i, text := range want {
		if !strings.Contains(j.Notes[i], text) {
			t.Errorf("want %q in %q", text, j.Notes[i])
		}
	}
}
