package probe

import (
	"context"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// maxRunning bounds the attempts under way. Older ones go on beside the newest,
// or constant change would leave no time for any answer.
const maxRunning = 4

// A runningAttempt is an attempt that the loop has started.
type runningAttempt struct {
	credential.Attempt
	cancel   context.CancelFunc
	started  time.Time
	replaced time.Time // The files were replaced at this time, unless that is zero.
	// followUp receives, once the answer is recorded, a function that waits for a change on the attempt's connection.
	// That function returns true if another attempt is worth making.
	followUp chan func(context.Context) bool

	// These are set before it is sent to loop.finished.
	answer *credential.Answer
	took   time.Duration
}

func (l *loop) canAttempt(now time.Time) bool { return !l.opts.Offline && l.files.Usable(now) }

func (l *loop) restartBackoff() {
	l.due, l.backoff = time.Now(), backoff{}
	l.announced, l.pollLeaseUntil = noStage, time.Time{}
}

// schedule starts an attempt if one is due.
func (l *loop) schedule(ctx context.Context, now time.Time) {
	switch {
	case !l.canAttempt(now):
		// No answer, however late, may overrule what the files say now.
		l.cancelOldest(len(l.running))
		l.stopFollowUp()
		l.history.forget()
		l.restartBackoff()
	case l.due.IsZero():
	case !time.Now().Before(l.due), l.history.tooOld(l.steadyNow()):
		l.startAttempt(ctx)
	}
}

func (l *loop) startAttempt(ctx context.Context) {
	l.stopFollowUp()
	if newest := maxRunning - 1; len(l.running) > newest {
		l.running[newest].cancel()
		l.running = l.running[:newest]
	}
	ctx, cancel := context.WithCancel(kube.ExpectFailure(ctx, l.backoff.serverFailure))
	r := &runningAttempt{
		Attempt:  credential.Attempt{Files: l.files, Now: l.now, TryRotatingCert: l.policy.tryRotatingCert, Plugin: l.plugin},
		cancel:   cancel,
		started:  l.steadyNow(),
		followUp: make(chan func(context.Context) bool, 1),
	}
	l.running, l.due = append(l.running, r), time.Time{}
	l.workers.Go(func() { l.runAttempt(ctx, r) })

	// The first attempt on new files is likely to be the last one of a wait, which exits sooner without watches.
	if first := l.backoff == (backoff{}); first && l.policy.suspendWatches > 0 {
		l.watcher.Suspend(l.policy.suspendWatches)
		l.readAgain = false
	}
}

// runAttempt makes the attempt and then its follow-up, in a goroutine of its own.
func (l *loop) runAttempt(ctx context.Context, r *runningAttempt) {
	defer r.Close()
	start := time.Now()
	r.answer = r.Run(ctx)
	r.took = time.Since(start)
	if !send(ctx, l.finished, r) {
		return
	}
	select {
	case <-ctx.Done():
	case await := <-r.followUp:
		if await != nil && await(ctx) {
			send(ctx, l.worthRetry, struct{}{})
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

// record adds an answer to the history, unless its attempt was cancelled. It cancels the
// older attempts, whose answers could only be out of date.
func (l *loop) record(r *runningAttempt) bool {
	i := slices.Index(l.running, r)
	if i < 0 {
		return false
	}
	l.cancelOldest(i)
	l.running = l.running[1:]
	a := l.history.add(r.answer, r.started, r.replaced, l.steadyNow())
	if len(l.running) > 0 {
		r.cancel()
		return true
	}
	delay := l.backoff.next(l.policy, a)
	await := l.followUp(r.Client, a)
	if polling := await != nil && l.awaited == hasHeartbeat; polling {
		delay = max(delay, l.policy.longestDelay)
	}
	// A server that rejects a certificate as not yet valid may accept it from its first moment.
	delay = l.files.UntilNextDate(l.now(), delay)
	l.due = time.Now().Add(delay)
	l.opts.Logger.Debug("attempt ended", "took", r.took.String(), "next", delay.String())
	r.followUp <- await
	l.stopFollowUp, l.announced = r.cancel, noStage
	return true
}
