package doctor

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

// StartUpTime is how long a kubelet is given to register and to send a heartbeat.
const StartUpTime = 15 * time.Second

// Diagnose gathers the facts and judges them. If the kubelet has just started, it does so again every second, for at
// most StartUpTime.
func Diagnose(ctx context.Context, opts credential.Options) (*Facts, finding.Judgement) {
	deadline := time.Now().Add(StartUpTime)
	var earlier *kubelet.Details
	for {
		facts := Gather(ctx, opts, earlier)
		j := Judge(facts)
		if !mayYetChange(facts.Kubelet.Value, j.Headline) || time.Now().After(deadline) {
			return facts, j
		}
		earlier = facts.Kubelet.Value
		select {
		case <-ctx.Done():
			return facts, j
		case <-time.After(min(time.Second, time.Until(deadline))):
		}
	}
}

// mayYetChange reports whether a kubelet that has just started may soon end the fault, or may be about to crash again.
func mayYetChange(k *kubelet.Details, headline finding.Result) bool {
	if k == nil || k.State != kubelet.Running || k.Age >= StartUpTime {
		return false
	}
	return k.Restarts > 0 || (!headline.Passes() && headline.Reason != finding.Undetermined)
}
