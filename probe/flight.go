package probe

import (
	"context"
	"slices"
	"time"
)

// maxFlights bounds the attempts under way. Older ones go on beside the
// newest, or constant change would leave no time for any answer.
const maxFlights = 4

// A flight is an attempt and, once it has landed, its answer.
type flight struct {
	files    files
	cancel   context.CancelFunc
	replaced time.Time // when its files were, if they have been
	answer   *answer
	took     time.Duration
}

// launch starts an attempt if one is due.
func (l *loop) launch(ctx context.Context, now time.Time) {
	if l.opts.Offline || !l.files.usable(now) {
		// No answer, however late, may overrule what the files say now.
		l.ground(len(l.flights))
		l.stopWatch()
		l.last, l.outage, l.outages = nil, nil, 0
		l.due, l.backoff = time.Now(), backoff{}
		return
	}
	if l.due.IsZero() || time.Now().Before(l.due) {
		return
	}
	l.stopWatch()
	if len(l.flights) == maxFlights {
		l.flights[maxFlights-1].cancel()
		l.flights = l.flights[:maxFlights-1]
	}
	ctx, cancel := context.WithCancel(ctx)
	f := &flight{files: l.files, cancel: cancel}
	t := attempt{files: l.files, now: l.now, brisk: l.pace.brisk}
	if l.backoff.refused {
		t.refused = l.outage.outage
	}
	l.flights, l.due = append(l.flights, f), time.Time{}
	l.workers.Go(func() {
		start := time.Now()
		f.answer = t.run(ctx)
		f.took = time.Since(start)
		select {
		case l.landed <- f:
		case <-ctx.Done():
		}
	})
	// The first attempt on new files is likely to be a gate's last.
	if l.pace.suspend > 0 && l.backoff == (backoff{}) {
		l.watcher.Suspend(l.pace.suspend)
		l.unarmed = false
	}
}

// ground cancels the n oldest flights.
func (l *loop) ground(n int) {
	for _, f := range l.flights[:n] {
		f.cancel()
	}
	l.flights = slices.Delete(l.flights, 0, n)
}

// land takes in an answer, unless its flight was cancelled. It cancels the
// older flights, whose answers could only be out of date.
func (l *loop) land(ctx context.Context, f *flight) bool {
	i := slices.Index(l.flights, f)
	if i < 0 {
		return false
	}
	l.ground(i + 1)
	a := f.answer
	l.review(a)
	if a.outage != nil {
		l.outage, l.outages = a, l.outages+1
	} else {
		l.last, l.outage, l.outages = f, nil, 0
	}
	if len(l.flights) > 0 {
		return true
	}
	delay := l.backoff.next(l.pace, a)
	l.due = time.Now().Add(delay)
	l.opts.Logger.Debug("attempt ended", "took", f.took.String(), "next", delay.String())

	// A server whose watch and answers disagree must not set off a stream of attempts.
	if l.opts.RequireNode && a.node.known && a.node.fault != nil && !l.backoff.hurried {
		l.watchNode(ctx, a)
	}
	l.backoff.hurried = false
	return true
}

// watchNode signals l.appeared if the Node does before the next attempt.
func (l *loop) watchNode(ctx context.Context, a *answer) {
	ctx, l.stopWatch = context.WithCancel(ctx)
	l.workers.Go(func() {
		if a.awaitNode(ctx) {
			select {
			case l.appeared <- struct{}{}:
			case <-ctx.Done():
			}
		}
	})
}

// hurry brings the next attempt forward.
func (l *loop) hurry() {
	if !l.due.IsZero() {
		l.due, l.backoff.hurried = time.Now(), true
	}
}
