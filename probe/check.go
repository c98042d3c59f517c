package probe

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
)

// checkSlack is how much longer than its timeout an attempt may take to end.
const checkSlack = time.Second

// Check judges the node once. A node that is not ready is no error: an error
// means that opts are invalid or that ctx has ended.
func Check(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	source := credential.NewSource(ctx, o.forCredential())
	for {
		files := source.ReadPastGap(ctx, credential.RotationGap)
		started := steadyNow()
		e := credential.Gather(ctx, files, time.Now)
		r := judge(e)
		if ctx.Err() != nil {
			return Report{}, context.Cause(ctx)
		}
		// If this process was stalled, or a certificate has just expired, the verdict may no longer hold.
		holdsFor := min(sum(o.RequestTimeout, checkSlack), files.TimeLeft(e.Now))
		if e.Answer != nil {
			holdsFor = min(holdsFor, e.Answer.Lasts())
		}
		if r.Ready && steadyNow().Sub(started) > holdsFor {
			continue
		}
		if k := files.Kubelet; k != nil {
			r.Kubelet = &Kubelet{State: string(k.State), PID: k.PID}
		}
		return r, nil
	}
}

// judge returns the gate's verdict on the evidence.
func judge(e credential.Evidence) Report {
	judgement := e.Judge()
	r := newReport(e, judgement)
	r.Untested = e.IsUntested(judgement.Headline)
	return r
}
