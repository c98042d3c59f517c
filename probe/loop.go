package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
	"github.com/kubelet-ready/kubelet-ready/watcher"
)

// A loop keeps a verdict up to date. One goroutine owns all of its state, and
// attempts report back to it over a channel.
type loop struct {
	opts    *Options
	pace    pace
	now     func() time.Time // the wall clock, for dates but not for delays
	loader  *kubeconfig.Loader
	watcher *watcher.Watcher

	watched  []string
	unarmed  bool      // the last read went through paths that are not watched yet
	files    files     // what the verdict is about
	gapSince time.Time // since when reads have been worse than files

	flights []*flight // oldest first
	landed  chan *flight
	workers sync.WaitGroup
	due     time.Time // of the next attempt; zero while one on files is under way
	backoff backoff

	last    *flight // the newest with an answer about the credential
	outage  *answer // the server's failure since then
	outages int     // in a row

	appeared  chan struct{} // the Node has
	stopWatch context.CancelFunc
	// review may add to an answer before it counts.
	review func(*answer)
}

func newLoop(opts *Options, p pace) *loop {
	return &loop{
		opts:      opts,
		pace:      p,
		now:       time.Now,
		loader:    opts.loader(),
		watcher:   watcher.New(watcher.Options{Logger: opts.Logger}),
		landed:    make(chan *flight),
		appeared:  make(chan struct{}),
		stopWatch: func() {},
		review:    func(*answer) {},
	}
}

// run calls observe after every look, until that returns false or ctx ends.
// Every look reads the files, so a verdict is never older than its last answer.
func (l *loop) run(ctx context.Context, observe func(Update) bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer l.workers.Wait()
	defer cancel()

	timer := time.NewTimer(0)
	defer timer.Stop()
	var took time.Duration
	for {
		l.look()
		now := l.now()
		l.launch(ctx, now)
		if !observe(Update{Report: judge(l.evidence(now)), Polling: l.watcher.Polling(), Attempt: took}) {
			return
		}
		took = 0
		timer.Reset(l.sleep(now))
		select {
		case <-l.watcher.Changes():
		case <-timer.C:
		case <-l.appeared:
			l.hurry()
		case f := <-l.landed:
			// An attempt that ctx cut short says nothing.
			if ctx.Err() == nil && l.land(ctx, f) {
				took = f.took
				continue // an answer that has been taken in is always observed
			}
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// look reads the files. It arms the watches first, so that no change is missed
// on the paths of the last read; if this one took others, it is repeated.
func (l *loop) look() {
	l.watcher.Watch(l.watched)
	read := files{l.loader.Load(), l.opts}
	l.watched, l.unarmed = read.Visited, !slices.Equal(read.Visited, l.watched)

	before := l.files
	if before.Snapshot != nil && read.intact() < before.intact() {
		if l.gapSince.IsZero() {
			l.gapSince = time.Now()
		}
		if time.Since(l.gapSince) < l.pace.gap {
			return
		}
	}
	l.files, l.gapSince = read, time.Time{}
	if before.Snapshot != nil && before.Same(read.Snapshot) {
		return
	}
	l.due, l.backoff = time.Now(), backoff{}
	for _, f := range append([]*flight{l.last}, l.flights...) {
		switch {
		case f == nil:
		case f.files.Same(read.Snapshot):
			f.replaced = time.Time{}
		case f.replaced.IsZero():
			f.replaced = time.Now()
		}
	}
}

func (l *loop) evidence(now time.Time) evidence {
	e := evidence{files: l.files, now: now}
	if l.outage != nil && l.outage.files.Config.Host == l.files.Config.Host {
		e.outage = l.outage.outage
	}
	if l.last == nil {
		return e
	}
	replaced := !l.last.replaced.IsZero()
	if replaced && time.Since(l.last.replaced) >= l.pace.outlive {
		return e
	}
	e.answer = l.last.answer
	if l.outages <= l.pace.forgiven && e.answer.refusal == nil {
		e.outage = nil
	} else if replaced && e.outage != nil {
		e.answer = nil
	}
	return e
}

// sleep returns how long the verdict holds if nothing happens. After a step of
// the wall clock, it is the watcher's poll that ends too long a sleep.
func (l *loop) sleep(now time.Time) time.Duration {
	if l.unarmed {
		return 0
	}
	d := l.files.nextBoundary(now, time.Hour)
	if !l.gapSince.IsZero() {
		d = min(d, gapPoll)
	}
	if !l.due.IsZero() && !l.opts.Offline && l.files.usable(now) {
		d = min(d, time.Until(l.due))
	}
	if l.last != nil && !l.last.replaced.IsZero() {
		if left := l.pace.outlive - time.Since(l.last.replaced); left > 0 {
			d = min(d, left)
		}
	}
	return d
}
