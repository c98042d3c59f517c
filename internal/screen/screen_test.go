package screen

import (
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

func TestTextIsWrappedAndCommandsAreNot(t *testing.T) {
	r := probe.Report{
		Reason:  probe.KubeletNotRunning,
		Message: "the kubelet exits and is restarted again and again",
		Steps: []probe.Step{
			{
				Text:    "make a token that lasts a quarter of an hour",
				Command: "kubeadm token create --ttl 15m --description doctor",
				On:      "control-plane",
			},
			{Text: "wait", On: "node"},
		},
		Checks: []probe.CheckResult{
			{Name: "kubelet", Status: probe.StatusFailed, Seen: "stopped"},
			{Name: "node", Status: probe.StatusBlocked},
			{Name: "heartbeat", Status: probe.StatusBlocked},
		},
	}
	const want = `
NODE NOT WORKING: KubeletNotRunning
  the kubelet exits and is restarted
  again and again

What to do:
  1. On a control plane, make a token
     that lasts a quarter of an hour:
       kubeadm token create --ttl 15m --description doctor
  2. Wait.

failed   kubelet         stopped
blocked  node, heartbeat
`
	if got := Doctor(r, Terminal{Width: 40}); got != strings.TrimPrefix(want, "\n") {
		t.Errorf("got:\n%s", got)
	}
}
