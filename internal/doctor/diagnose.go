package doctor

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

// StartUpTime is how long a kubelet is given to register and to send a heartbeat.
const StartUpTime = 15 * time.Second

// Diagnose gathers the facts and judges them. If the kubelet has just started, it does so again every second, for at
// most StartUpTime. Give ctx that much time, and the options' RequestTimeout besides.
func Diagnose(ctx context.Context, opts Options) (*Facts, finding.Judgement) {
	deadline := time.Now().Add(StartUpTime)
	facts := Gather(ctx, opts, nil)
	var earlier *kubelet.Details
	for facts.mayYetChange(Judge(facts).Headline) && time.Now().Before(deadline) {
		if k := facts.Kubelet.Value; k.UnitErr == nil { // Otherwise its count of restarts is not known.
			earlier = k
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Second, time.Until(deadline))):
		}
		newer := Gather(ctx, opts, earlier)
		if ctx.Err() != nil {
			break // These facts were cut short, so they would blame whatever was asked last.
		}
		facts = newer
	}
	return facts, Judge(facts)
}

// mayYetChange reports whether a kubelet that has just started may soon end the fault, or may be about to crash again.
// A kubelet that has exited while it was being looked at needs another look too.
func (f *Facts) mayYetChange(headline finding.Result) bool {
	k := f.Kubelet.Value
	if k != nil && k.JustExited {
		return true
	}
	if !f.kubeletRuns() || f.timeToReport() >= StartUpTime {
		return false
	}
	if headline.Reason == diskUnusable || headline.Reason == finding.RuntimeNotReady {
		return false
	}
	mayCrashAgain := k.Restarts > 0 && k.Age < StartUpTime
	return mayCrashAgain || (!headline.Passes() && headline.Reason != finding.Undetermined)
}
