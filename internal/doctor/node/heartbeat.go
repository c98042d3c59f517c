package node

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// checkHeartbeat checks that this machine's kubelet renews the node's Lease.
func (f *Facts) checkHeartbeat() report.Result {
	k := f.Kubelet
	r, a := k.Credential.CheckHeartbeat(), k.Credential.Answer
	if r.Status == report.StatusBlocked {
		return r
	}
	if r.Passes() && !k.HeartbeatIsLive() {
		r = report.Fail(r.Seen, report.HeartbeatStale,
			"the kubelet has sent no heartbeat since it started; the last was at "+report.Stamp(a.Lease.Renewed))
	}
	switch {
	case r.Failed():
		r.Message += k.QuoteLastError("the kubelet says")
		if found := k.WhyNotReporting(); found != nil {
			r.Message, r.Steps = r.Message+found.Message, found.Steps
		} else if a.Lease.Known { // If the Lease may not be read, the gate's steps are the right ones.
			const restart = "restart the kubelet, which may be stuck, or hold an older credential"
			r.Steps = append([]report.Step{repair.ReadLog(k.Distro())}, k.Restart(restart)...)
		}
	case k.Process.Value == nil && f.claimedElsewhere():
		message := fmt.Sprintf("the heartbeat of %s comes from another machine or an earlier boot, "+
			"and no kubelet can be seen here", a.NodeName())
		return report.CouldNotLook(report.Undetermined, message,
			report.OnNode("if this machine has just booted, try again in a minute", ""),
			report.OnNode("otherwise, check whether its files were copied from that node", ""))
	}
	return r
}

// checkNodeReady checks that the Node is Ready.
func (f *Facts) checkNodeReady() report.Result {
	r := f.Kubelet.Credential.CheckNodeReady()
	if r.Failed() {
		r.Steps = []report.Step{report.OnNode("the credential and the kubelet work, "+
			"so correct what the Node's condition names; the kubelet's log has more", f.Kubelet.Distro().Log)}
	}
	return r
}
