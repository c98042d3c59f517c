//go:build linux

package screen

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Check returns the screen of the command check.
func Check(r probe.Report, t Terminal) string {
	p := &page{Terminal: t}
	trouble := nodeTrouble(r)
	p.line(p.checkHeadline(r, trouble != nil))
	p.indented(r.Message)
	p.advice(r)
	if r.Ready {
		p.node(r, trouble)
	}
	p.warnings(r, probe.HeartbeatStale)
	p.checks(r)
	return p.String()
}

func (p *page) checkHeadline(r probe.Report, troubled bool) string {
	ok := "CREDENTIAL OK"
	if r.VerifiedAt.IsZero() {
		ok = "FILES OK"
	}
	switch {
	case !r.Ready:
		return p.paint(red, "NOT READY: "+string(r.Reason))
	case troubled:
		return p.paint(yellow, ok+", but the node may not work")
	case len(r.Warnings) > 0:
		return p.paint(yellow, ok+", with warnings")
	}
	return p.paint(green, ok)
}

// nodeTrouble returns what check saw, beside the credential, that a working node would not show.
func nodeTrouble(r probe.Report) (trouble []string) {
	if k := r.Kubelet; k != nil && k.State != "running" {
		trouble = append(trouble, "the kubelet is "+k.State)
	}
	switch node := r.Node; {
	case r.NodeError != "":
		return append(trouble, r.NodeError)
	case node == nil:
		return trouble
	case !node.Registered:
		return append(trouble, fmt.Sprintf("the Node %s is not registered", r.NodeName))
	case node.LastHeartbeat.IsZero():
		trouble = append(trouble, "the kubelet has sent no heartbeat")
	case slices.ContainsFunc(r.Warnings, func(w probe.Warning) bool { return w.Reason == probe.HeartbeatStale }):
		trouble = append(trouble, "the Lease has expired: the last heartbeat was "+ago(node.LastHeartbeat))
	}
	if !r.Node.Ready {
		trouble = append(trouble, fmt.Sprintf("the Node %s is not Ready: %s", r.NodeName, r.Node.Message))
	}
	return trouble
}

func (p *page) node(r probe.Report, trouble []string) {
	if trouble == nil {
		if r.Node != nil {
			p.indented(fmt.Sprintf("the Node %s is Ready; its last heartbeat was %s", r.NodeName, ago(r.Node.LastHeartbeat)))
		}
		return
	}
	p.heading(yellow, "The node:")
	for _, line := range trouble {
		p.indented(line)
	}
	p.steps([]probe.Step{{Text: "find the cause", Command: "kubelet-ready doctor"}})
}
