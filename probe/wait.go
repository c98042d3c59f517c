package probe

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const reminderPeriod = 30 * time.Second

// Wait blocks until the node is ready, and then returns a nil error. The files
// that were proved were still in place after the server's answer.
//
// Otherwise it returns the last report, with an error that wraps
// context.DeadlineExceeded after opts.Timeout, or the cause of ctx. No state of
// the files or the server ends it sooner, except StaleMount, which cannot mend.
func Wait(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	l := newLoop(o, waitPace)
	defer l.watcher.Close()
	return l.wait(ctx)
}

func (l *loop) wait(parent context.Context) (Report, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	if l.opts.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, l.opts.Timeout)
		defer cancel()
	}
	if l.opts.RequireHeartbeat {
		l.review = requireRenewal()
	}

	var last atomic.Pointer[Report]
	var reminders sync.WaitGroup
	reminders.Go(func() { l.remind(ctx, &last) })
	journal := journal{log: l.opts.Logger}
	l.run(ctx, func(u Update) bool {
		// Through a gap the loop keeps its backoff, but the files are not there.
		if u.Report.Ready && !l.gapSince.IsZero() {
			return true
		}
		last.Store(&u.Report)
		journal.note(u.Report)
		return !u.Report.Ready && u.Report.Reason != StaleMount
	})
	cause := context.Cause(ctx)
	cancel()
	reminders.Wait()

	report, e := *last.Load(), evidence{files: l.files, now: l.now()}
	switch {
	case report.Ready:
		return report, nil
	case report.Reason == StaleMount:
		return report, fmt.Errorf("%s: %s", report.Reason, report.Message)
	case report.Reason == Starting && len(l.flights) > 0:
		// The attempt that was cut short knows what it was waiting for.
		if e.take(l.flights[len(l.flights)-1].answer); e.outage != nil || e.answer.refusal != nil {
			report = judge(e)
		}
	}
	if parent.Err() == nil {
		e.explainBootstrap(parent, &report)
	}
	return report, fmt.Errorf("%w: %s: %s", cause, report.Reason, report.Message)
}

// requireRenewal fails a Lease until it differs from the first one seen.
func requireRenewal() func(*answer) {
	first := map[string]time.Time{}
	return func(a *answer) {
		if !a.lease.known {
			return
		}
		lease := a.files.server() + " " + a.nodeName()
		if _, seen := first[lease]; !seen {
			first[lease] = a.lease.renewed
		}
		if a.lease.fault == nil && a.lease.renewed.Equal(first[lease]) {
			a.lease.fault = &fault{reason: HeartbeatStale, message: fmt.Sprintf(
				"the node %s has sent no heartbeat since the wait began; the last was at %s", a.nodeName(), stamp(a.lease.renewed))}
		}
	}
}

func (l *loop) remind(ctx context.Context, last *atomic.Pointer[Report]) {
	ticker := time.NewTicker(reminderPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		left := "unlimited"
		if deadline, ok := ctx.Deadline(); ok {
			left = time.Until(deadline).Round(time.Second).String()
		}
		if r := last.Load(); r != nil && left != "0s" {
			l.opts.Logger.Info("still waiting", "reason", r.Reason, "left", left)
		}
	}
}
