package probe

import (
	"context"
	"fmt"
	"sync"
	"time"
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
