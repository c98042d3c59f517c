//go:build linux

package screen

import (
	"strings"
	"testing"
	"time"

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
		Also: []probe.Fault{
			{Reason: probe.NodeUnderPressure, Message: "no memory", Steps: []probe.Step{{Text: "free some"}}},
		},
		Notes:     []string{"the Node is cordoned, so no new pod is scheduled to it"},
		CheckedAt: time.Unix(0, 0),
		Version:   "v1",
		Runtime:   &probe.Runtime{Name: "cri-o", Version: "2"},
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

Also: NodeUnderPressure
  no memory
  1. Free some.

Note: the Node is cordoned, so no new
      pod is scheduled to it

failed   kubelet         stopped
blocked  node, heartbeat

checked at 1970-01-01T00:00:00Z by
kubelet-ready v1; cri-o 2
`
	if got := Doctor(r, Terminal{Width: 40}); got != strings.TrimPrefix(want, "\n") {
		t.Errorf("got:\n%s", got)
	}
}
