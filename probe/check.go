package probe

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/execplugin"
)

// Check judges the node once. A node that is not ready is no error: an error
// means that opts are invalid or that ctx has ended.
func Check(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	f := readPastGap(ctx, newSource(ctx, o), rotationGap)
	report := f.check(ctx, time.Now)
	if k := f.kubelet; k != nil {
		report.Kubelet = &Kubelet{State: string(k.State), PID: k.PID}
	}
	if ctx.Err() != nil {
		return Report{}, context.Cause(ctx)
	}
	return report, nil
}

func (f files) check(ctx context.Context, now func() time.Time) Report {
	e := evidence{files: f, now: now()}
	if !f.opts.Offline && f.usable(e.now) {
		t := &attempt{files: f, now: now, wantNode: true, wantStore: true, plugin: new(execplugin.Cache)}
		defer t.close()
		e.take(t.run(ctx))
	}
	if f.doctor != nil {
		e.examineFurther(ctx)
	}
	return e.judgeWithOutlook(ctx)
}

// readPastGap reads again for as long as a rotation could explain a fault.
func readPastGap(ctx context.Context, s *source, limit time.Duration) files {
	gap := gapFilter{limit: limit, expected: kubeconfigFile | clientFile | servingFile}
	for {
		f := s.read()
		if gap.accepts(f.intact(), time.Now()) || ctx.Err() != nil {
			return f
		}
		time.Sleep(gapPoll)
	}
}
