package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/watcher"
)

// A loop keeps a verdict up to date. One goroutine owns all of its state, and
// attempts report back to it over channels.
type loop struct {
	opts      *Options
	policy    policy
	now       func() time.Time // This is the wall clock, which is for dates and not for delays.
	steadyNow func() time.Time // This is the clock by which answers age.
	source    *credential.Source
	watcher   *watcher.Watcher

	files     credential.Files // The verdict is about these files.
	gap       credential.GapFilter
	watched   []string
	readAgain bool // The last read went through paths that were not watched yet.
	history   history
	plugin    *credential.PluginCache // It is replaced whenever the files change.
	bootstrap bootstrapTimer
	kubelets  chan *kubelet.Kubelet

	running  []*runningAttempt // The oldest is first.
	finished chan *runningAttempt
	workers  sync.WaitGroup
	due      time.Time // The next attempt starts then. It is zero during one on the current files.
	backoff  backoff

	worthRetry     chan struct{} // A watch of the Node, or a poll of the Lease, has seen a change.
	stopFollowUp   context.CancelFunc
	awaited        joinStage // The follow-up waits for this stage.
	announced      joinStage // If the newest attempt started early, a follow-up had seen this stage.
	pollLeaseUntil time.Time
}

func newLoop(opts *Options, s *credential.Source, p policy) *loop {
	l := &loop{
		opts:         opts,
		policy:       p,
		now:          time.Now,
		steadyNow:    steadyNow,
		source:       s,
		watcher:      watcher.New(watcher.Options{Logger: opts.Logger}),
		gap:          credential.GapFilter{Limit: p.gap},
		finished:     make(chan *runningAttempt),
		kubelets:     make(chan *kubelet.Kubelet),
		bootstrap:    bootstrapTimer{firstDelay: p.firstBootstrapDelay, answers: make(chan bootstrapAnswer)},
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
	if first := l.source.Kubelet; l.source.Options.CanSeeKubelet() {
		l.workers.Go(func() {
			kubelet.Follow(ctx, host.Local, first, func(k *kubelet.Kubelet) { send(ctx, l.kubelets, k) })
		})
	}

	var took time.Duration
	for {
		l.read()
		now := l.now()
		l.schedule(ctx, now)
		l.scheduleBootstrapQuestion(ctx, now)
		u := l.update(now, took)
		if !observe(u) {
			return
		}
		took = 0
		timer.Reset(l.timeToSleep(now, u.Expires))
		select {
		case <-l.watcher.Changes():
		case <-timer.C:
		case l.source.Kubelet = <-l.kubelets:
		case <-l.worthRetry:
			l.attemptNow()
		case answer := <-l.bootstrap.answers:
			l.bootstrap.record(answer)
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

// read reads the files. It first watches the paths of the last read, so that no change on them is missed.
func (l *loop) read() {
	l.watcher.Watch(l.watched)
	current := l.source.Read()
	l.readAgain = !slices.Equal(current.Visited, l.watched)
	l.watched = current.Visited

	if !l.gap.Accepts(current, time.Now()) {
		return
	}
	changed := l.files.Snapshot == nil || !l.files.Same(current.Snapshot)
	l.files = current
	if !changed {
		return
	}
	l.plugin = new(credential.PluginCache)
	l.restartBackoff()
	now := l.steadyNow()
	l.history.filesChanged(now)
	for _, r := range l.running {
		if r.replaced.IsZero() {
			r.replaced = now
		}
	}
}

func (l *loop) update(now time.Time, took time.Duration) Update {
	start, steady := time.Now(), l.steadyNow()
	e := credential.Evidence{Files: l.files, Now: now, Bootstrap: l.bootstrap.last}
	e.Answer, e.Outage = l.history.recall(l.files, steady)
	u := Update{Report: judge(e), Polling: l.watcher.Polling(), Attempt: took}

	holdsFor := credential.Forever
	if e.Answer != nil && e.Outage == nil {
		holdsFor = l.history.expiry().Sub(steady)
	}
	if left := l.files.TimeLeft(now); left >= 0 {
		holdsFor = min(holdsFor, left)
	}
	if holdsFor < credential.Forever {
		u.Expires = start.Add(holdsFor)
	}
	return u
}

// timeToSleep returns how long the verdict holds if nothing happens. After a step of
// the wall clock, it is the watcher's poll that ends too long a sleep.
func (l *loop) timeToSleep(now, expires time.Time) time.Duration {
	if l.readAgain {
		return 0
	}
	d := l.files.UntilNextDate(now, time.Hour)
	if l.gap.Holding() {
		d = min(d, credential.GapPoll)
	}
	if !l.due.IsZero() && l.canAttempt(now) {
		d = min(d, time.Until(l.due))
	}
	for _, moment := range []time.Time{expires, l.bootstrap.due} {
		if !moment.IsZero() {
			d = min(d, time.Until(moment))
		}
	}
	return d
}
