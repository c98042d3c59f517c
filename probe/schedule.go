package probe

import (
	"context"
	"slices"
	"time"
)

// maxRunning bounds the attempts under way. Older ones go on beside the newest,
// or constant change would leave no time for any answer.
const maxRunning = 4

// A runningAttempt is an attempt that the loop has started.
type runningAttempt struct {
	attempt
	cancel   context.CancelFunc
	replaced time.Time // when its files were replaced; zero if they were not
	// watchNode says, once the answer is recorded, whether to go on and wait for the Node.
	watchNode chan bool

	// These are set before it is sent to loop.finished.
	answer *answer
	took   time.Duration
}

func (l *loop) canAttempt(now time.Time) bool { return !l.opts.Offline && l.files.usable(now) }

func (l *loop) restartBackoff() {
	l.due, l.backoff, l.hurried = time.Now(), backoff{}, false
}

// schedule starts an attempt if one is due.
func (l *loop) schedule(ctx context.Context, now time.Time) {
	switch {
	case !l.canAttempt(now):
		// No answer, however late, may overrule what the files say now.
		l.cancelOldest(len(l.running))
		l.stopNodeWatch()
		l.history.forget()
		l.restartBackoff()
	case !l.due.IsZero() && !time.Now().Before(l.due):
		l.startAttempt(ctx)
	}
}

func (l *loop) startAttempt(ctx context.Context) {
	l.stopNodeWatch()
	if newest := maxRunning - 1; len(l.running) > newest {
		l.running[newest].cancel()
		l.running = l.running[:newest]
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &runningAttempt{
		attempt:   attempt{files: l.files, now: l.now, wantStore: l.policy.tryStore, refused: l.backoff.refused},
		cancel:    cancel,
		watchNode: make(chan bool, 1),
	}
	l.running, l.due = append(l.running, r), time.Time{}
	l.workers.Go(func() { l.work(ctx, r) })

	// The first attempt on new files is likely to be a gate's last.
	if first := l.backoff == (backoff{}); first && l.policy.suspendWatches > 0 {
		l.watcher.Suspend(l.policy.suspendWatches)
		l.readAgain = false
	}
}

// work runs in the attempt's own goroutine.
func (l *loop) work(ctx context.Context, r *runningAttempt) {
	defer r.close()
	start := time.Now()
	r.answer = r.run(ctx)
	r.took = time.Since(start)
	if !send(ctx, l.finished, r) {
		return
	}
	select {
	case <-ctx.Done():
	case watch := <-r.watchNode:
		if watch && r.client.AwaitNode(ctx, r.answer.nodeName()) {
			send(ctx, l.nodeAppeared, struct{}{})
		}
	}
}

func send[T any](ctx context.Context, ch chan<- T, value T) bool {
	select {
	case ch <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *loop) cancelOldest(n int) {
	for _, r := range l.running[:n] {
		r.cancel()
	}
	l.running = slices.Delete(l.running, 0, n)
}

// record takes in an answer, unless its attempt was cancelled. It cancels the
// older attempts, whose answers could only be out of date.
func (l *loop) record(r *runningAttempt) bool {
	i := slices.Index(l.running, r)
	if i < 0 {
		return false
	}
	l.cancelOldest(i)
	l.running = l.running[1:]
	a := l.history.add(r.answer, r.replaced, time.Now())
	if len(l.running) > 0 {
		r.cancel()
		return true
	}
	delay := l.backoff.next(l.policy, a)
	l.due = time.Now().Add(delay)
	l.opts.Logger.Debug("attempt ended", "took", r.took.String(), "next", delay.String())

	// Never twice in a row: a server whose watch and answers disagree must not
	// set off a stream of attempts.
	nodeMissing := a.node.known && a.node.fault != nil
	r.watchNode <- l.opts.RequireNode && nodeMissing && !l.hurried
	l.stopNodeWatch, l.hurried = r.cancel, false
	return true
}

// hurry brings the next attempt forward.
func (l *loop) hurry() {
	if !l.due.IsZero() {
		l.due, l.hurried = time.Now(), true
	}
}
