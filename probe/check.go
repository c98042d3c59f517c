package probe

import (
	"context"
	"time"
)

// Check judges the node once. A node that is not ready is no error: an error
// means that opts are invalid or that ctx has ended.
func Check(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	f := readPastGap(ctx, o)
	e := evidence{files: f, now: time.Now()}
	if !o.Offline && f.usable(e.now) {
		e.take(attempt{files: f, now: time.Now, survey: true}.run(ctx))
	}
	report := judge(e)
	e.explainBootstrap(ctx, &report)
	if ctx.Err() != nil {
		return Report{}, context.Cause(ctx)
	}
	return report, nil
}

// take makes a the only word from the server.
func (e *evidence) take(a *answer) {
	if e.outage = a.outage; a.outage == nil {
		e.answer = a
	}
}

// readPastGap reads again for as long as a rotation could explain a fault.
func readPastGap(ctx context.Context, opts *Options) files {
	ctx, cancel := context.WithTimeout(ctx, rotationGap)
	defer cancel()
	loader := opts.loader()
	for {
		f := files{loader.Load(), opts}
		if ctx.Err() != nil || f.Err == nil && (f.Client == nil || f.Client.Err == nil) && (f.Serving == nil || f.Serving.Err == nil) {
			return f
		}
		time.Sleep(gapPoll)
	}
}
