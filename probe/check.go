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
	report := readPastGap(ctx, o, rotationGap).check(ctx, time.Now)
	if ctx.Err() != nil {
		return Report{}, context.Cause(ctx)
	}
	return report, nil
}

func (f files) check(ctx context.Context, now func() time.Time) Report {
	e := evidence{files: f, now: now()}
	if !f.opts.Offline && f.usable(e.now) {
		e.take(attempt{files: f, now: now, survey: true}.run(ctx))
	}
	report := judge(e)
	e.explainBootstrap(ctx, &report)
	return report
}

// take makes a the only word from the server.
func (e *evidence) take(a *answer) {
	if e.outage = a.outage; a.outage == nil {
		e.answer = a
	}
}

// readPastGap reads again for as long as a rotation could explain a fault.
func readPastGap(ctx context.Context, opts *Options, gap time.Duration) files {
	ctx, cancel := context.WithTimeout(ctx, gap)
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
