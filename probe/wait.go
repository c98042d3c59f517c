package probe

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
)

const (
	reminderPeriod = 30 * time.Second
	// leastSearchTime keeps a short timeout from cutting off a systemctl that works.
	leastSearchTime = 2 * time.Second
)

// Wait blocks until the node is ready, and then returns a nil error. The files
// that were proved were still in place after the server's answer.
//
// Otherwise it returns the last report, with an error that wraps
// context.DeadlineExceeded after opts.Timeout, or the cause of ctx. No state of
// the files or the server ends it sooner, except StaleMount, which cannot mend:
// that error matches [ErrGaveUp].
func Wait(ctx context.Context, opts Options) (Report, error) {
	o, err := opts.complete()
	if err != nil {
		return Report{}, err
	}
	l := newLoop(o, newSourceWithinTimeout(ctx, o), waitPolicy(o))
	defer l.watcher.Close()
	return l.wait(ctx)
}

// newSourceWithinTimeout looks for the kubelet, and takes the time for that off o.Timeout. A systemctl that hangs
// leaves half of the timeout for the credential.
func newSourceWithinTimeout(ctx context.Context, o *Options) *credential.Source {
	if o.Timeout == 0 {
		return credential.NewSource(ctx, o.forCredential())
	}
	start, half := time.Now(), o.Timeout-o.Timeout/2
	ctx, cancel := context.WithTimeout(ctx, max(half, leastSearchTime))
	defer cancel()
	source := credential.NewSource(ctx, o.forCredential())
	o.Timeout = max(o.Timeout-time.Since(start), half)
	return source
}

func (l *loop) wait(parent context.Context) (Report, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	if l.opts.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, l.opts.Timeout)
		defer cancel()
	}

	var last atomic.Pointer[Report]
	var reminders sync.WaitGroup
	reminders.Go(func() { l.remind(ctx, &last) })
	changes := announcer{opts: l.opts}
	l.run(ctx, func(u Update) bool {
		// During a gap, the verdict is about files that are not there now.
		if u.Report.Ready && l.gap.Holding() {
			return true
		}
		last.Store(&u.Report)
		changes.record(u.Report)
		return !u.Report.Ready && u.Report.Reason != StaleMount
	})
	cause := context.Cause(ctx)
	cancel()
	reminders.Wait()

	r := *last.Load()
	switch {
	case r.Ready:
		return r, nil
	case r.Reason == StaleMount:
		return r, fmt.Errorf("%w: %s: %s", ErrGaveUp, r.Reason, r.Message)
	}
	r = l.explainTimeout(parent, r)
	return r, fmt.Errorf("%w: %s: %s", cause, r.Reason, r.Message)
}

// explainTimeout returns the last report of a loop that has ended, or one that names the cause more exactly.
func (l *loop) explainTimeout(ctx context.Context, r Report) Report {
	e := credential.Evidence{Files: l.files, Now: l.now()}
	if l.files.AwaitsCertificate(e.Now) && ctx.Err() == nil {
		e.Bootstrap = l.files.AskBootstrap(ctx, e.Now)
		return judge(e)
	}
	if r.Reason == Starting && len(l.running) > 0 {
		// The attempt that was cut short knows what it was waiting for.
		cutShort := l.running[len(l.running)-1].answer
		if cutShort.Outage != nil || cutShort.AuthFault != nil {
			e.SetAnswer(cutShort)
			return judge(e)
		}
	}
	return r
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
			const text = "still waiting"
			l.opts.announce(Event{Reason: r.Reason, Message: text, Level: slog.LevelInfo}, text, slog.String("left", left))
		}
	}
}
