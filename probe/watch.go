package probe

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// Update is what Watch knows after one look.
type Update struct {
	Report Report
	// Polling is set while file events cannot be had.
	Polling bool
	// Attempt is how long the attempt took whose answer has just come in. It
	// is zero if none has.
	Attempt time.Duration
}

// Watch keeps judging the node until ctx ends, and then returns nil. It returns
// an error if opts are invalid, or after opts.GiveUpAfter.
//
// It calls observe after every look, at least every 5 s, whether or not the
// verdict has changed. The loop waits for observe to return.
//
// A ready verdict rides out a rotation, 250 ms of broken files and one failure
// of the server. While new files are being proved it stays ready, for at most
// opts.RequestTimeout, and describes the files that were proved last.
func Watch(ctx context.Context, opts Options, observe func(Update)) error {
	o, err := opts.complete()
	if err != nil {
		return err
	}
	l := newLoop(o, watchPace(o))
	defer l.watcher.Close()
	return l.watch(ctx, observe)
}

func (l *loop) watch(parent context.Context, observe func(Update)) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	var clock patience
	var timing sync.WaitGroup
	if l.opts.GiveUpAfter > 0 {
		timing.Go(func() {
			clock.runOut(ctx, l.opts)
			cancel()
		})
	}

	l.review = excuseStartUp()
	var last Report
	journal := journal{log: l.opts.Logger}
	l.run(ctx, func(u Update) bool {
		last = u.Report
		journal.note(last)
		clock.note(last, l.files.Config)
		observe(u)
		return true
	})
	timing.Wait()
	if parent.Err() != nil {
		return nil
	}
	return fmt.Errorf("no usable credential for %s: %s: %s", l.opts.GiveUpAfter, last.Reason, last.Message)
}

// serverStartUp is how long a server may take to load its RBAC rules.
const serverStartUp = 10 * time.Second

// excuseStartUp covers for an API server that has just started: it listens
// before it has its RBAC rules, and forbids every review until then. For a
// credential that worked, that is the end of an outage and not a refusal.
func excuseStartUp() func(*answer) {
	var worked *kubeconfig.Snapshot
	var since time.Time
	return func(a *answer) {
		if !a.refusal.is(IdentityUnverified) || !a.refusal.serverSide {
			since = time.Time{}
			if a.refusal != nil {
				worked = nil
			} else if a.outage == nil {
				worked = a.files.Snapshot
			}
			return
		}
		if since.IsZero() {
			since = time.Now()
		}
		if worked != nil && worked.Same(a.files.Snapshot) && time.Since(since) < serverStartUp {
			*a = answer{files: a.files, outage: &fault{reason: ServerError, message: "the server may be starting: " + a.refusal.message}}
		}
	}
}
