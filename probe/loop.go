package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/execplugin"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/watcher"
)

// A loop keeps a verdict up to date. One goroutine owns all of its state, and
// attempts report back to it over channels.
type loop struct {
	opts    *Options
	policy  policy
	now     func() time.Time // the wall clock, for dates but not for delays
	source  *source
	watcher *watcher.Watcher

	files     files // what the verdict is about
	gap       gapFilter
	watched   []string
	readAgain bool // the last read went through paths that were not watched yet
	history   history
	plugin    *execplugin.Cache // for files
	outlooks  outlookTimer
	kubelets  chan *kubelet.Kubelet

	running  []*runningAttempt // oldest first
	finished chan *runningAttempt
	workers  sync.WaitGroup
	due      time.Time // of the next attempt; zero while one on files is under way
	backoff  backoff

	worthRetry     chan struct{} // a follow-up has seen a change
	stopFollowUp   context.CancelFunc
	hurried        bool // the newest attempt was brought forward by worthRetry
	pollLeaseUntil time.Time
}

func newLoop(s *source, p policy) *loop {
	l := &loop{
		opts:         s.opts,
		policy:       p,
		now:          time.Now,
		source:       s,
		watcher:      watcher.New(watcher.Options{Logger: s.opts.Logger}),
		gap:          gapFilter{limit: p.gap},
		finished:     make(chan *runningAttempt),
		kubelets:     make(chan *kubelet.Kubelet),
		outlooks:     outlookTimer{first: p.firstOutlook, answers: make(chan outlookAnswer)},
		worthRetry:   make(chan struct{}),
		stopFollowUp: func() {},
	}
	l.history.policy = &l.policy
	return l
}

// run calls observe after every read of the files, until that returns false or
// ctx ends. The files are read again after every answer, before it is judged.
func (l *loop) run(ctx context.Context, observe func(Update) bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer l.workers.Wait()
	defer cancel()

	timer := time.NewTimer(0)
	defer timer.Stop()
	if first := l.source.kubelet; l.opts.canSeeKubelet() {
		l.workers.Go(func() {
			kubelet.Follow(ctx, first, func(k *kubelet.Kubelet) { send(ctx, l.kubelets, k) })
		})
	}

	var took time.Duration
	for {
		l.read()
		now := l.now()
		l.schedule(ctx, now)
		l.scheduleOutlook(ctx, now)
		u := l.update(now, took)
		if !observe(u) {
			return
		}
		took = 0
		timer.Reset(l.sleep(now, u.Expires))
		select {
		case <-l.watcher.Changes():
		case <-timer.C:
		case l.source.kubelet = <-l.kubelets:
		case <-l.worthRetry:
			l.hurry()
		case answer := <-l.outlooks.answers:
			l.outlooks.take(answer)
		case r := <-l.finished:
			// An attempt that ctx cut short says nothing. An answer that is
			// recorded is also observed, even if ctx ends in between.
			if ctx.Err() == nil && l.record(r) {
				took = r.took
				continue
			}
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// read arms the watches first, so that no change is missed on the paths of the
// last read.
func (l *loop) read() {
	l.watcher.Watch(l.watched)
	current := l.source.read()
	l.readAgain = !slices.Equal(current.Visited, l.watched)
	l.watched = current.Visited

	now := time.Now()
	if !l.gap.accepts(current.intact(), now) {
		return
	}
	changed := l.files.Snapshot == nil || !l.files.Same(current.Snapshot)
	l.files = current
	if !changed {
		return
	}
	l.plugin = new(execplugin.Cache)
	l.restartBackoff()
	l.history.filesChanged(now)
	for _, r := range l.running {
		if r.replaced.IsZero() {
			r.replaced = now
		}
	}
}

func (l *loop) update(now time.Time, took time.Duration) Update {
	e := evidence{files: l.files, now: now, outlook: l.outlooks.last}
	e.answer, e.outage = l.history.recall(l.files, time.Now())
	u := Update{Report: judge(e), Polling: l.watcher.Polling(), Attempt: took}
	if e.answer != nil && e.outage == nil {
		u.Expires = l.history.expiry()
	}
	return u
}

// sleep returns how long the verdict holds if nothing happens. After a step of
// the wall clock, it is the watcher's poll that ends too long a sleep.
func (l *loop) sleep(now, expires time.Time) time.Duration {
	if l.readAgain {
		return 0
	}
	d := l.files.untilNextDate(now, time.Hour)
	if l.gap.holding() {
		d = min(d, gapPoll)
	}
	if !l.due.IsZero() && l.canAttempt(now) {
		d = min(d, time.Until(l.due))
	}
	for _, moment := range []time.Time{expires, l.outlooks.due} {
		if !moment.IsZero() {
			d = min(d, time.Until(moment))
		}
	}
	return d
}
