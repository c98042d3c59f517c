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
		t := &attempt{files: f, now: now, wantNode: true, wantStore: true}
		defer t.close()
		e.take(t.run(ctx))
	}
	report := judge(e)
	e.explainBootstrap(ctx, &report)
	return report
}

// readPastGap reads again for as long as a rotation could explain a fault.
func readPastGap(ctx context.Context, opts *Options, limit time.Duration) files {
	gap := gapFilter{limit: limit, expected: kubeconfigFile | clientFile | servingFile}
	loader := opts.loader()
	for {
		f := files{loader.Load(), opts}
		if gap.accepts(f.intact(), time.Now()) || ctx.Err() != nil {
			return f
		}
		time.Sleep(gapPoll)
	}
}
