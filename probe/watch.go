package probe

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// ErrGaveUp is matched by the error of a Watch whose GiveUpAfter has passed, and
// by that of a Wait that ends on StaleMount.
var ErrGaveUp = errors.New("gave up")

// Update is what Watch knows after one read of the files.
type Update struct {
	Report Report
	// Polling is set while inotify is unavailable.
	Polling bool
	// Attempt is how long the attempt took whose answer has just come in. It
	// is zero if none has.
	Attempt time.Duration
	// Expires is when the server's answer in Report becomes too old, or a certificate that it rests on expires. It is
	// zero if Report rests on neither. Another Update comes then, unless a read has hung.
	Expires time.Time
}

// Watch keeps judging the node until ctx ends, and then returns nil. It returns
// an error if opts are invalid, and [ErrGaveUp] after opts.GiveUpAfter.
//
// It calls observe after every read, at least every 5 s, whether or not the
// verdict has changed. The loop waits for observe to return.
//
// A ready verdict lasts through a rotation, 250 ms of broken files and one failure
// of the server. While new files are being proved it stays ready, for at most
// opts.RequestTimeout, and describes the files that were proved last. Its proof
// is never older than twice opts.Interval plus opts.RequestTimeout.
func Watch(ctx context.Context, opts Options, observe func(Update)) error {
	o, err := opts.complete()
	if err != nil {
		return err
	}
	s := credential.NewSource(ctx, o.forCredential())
	s.Serving = true
	l := newLoop(o, s, watchPolicy(o))
	defer l.watcher.Close()
	return l.watch(ctx, observe)
}

func (l *loop) watch(parent context.Context, observe func(Update)) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	var giveUp giveUpTimer
	var timing sync.WaitGroup
	if l.opts.GiveUpAfter > 0 {
		timing.Go(func() {
			giveUp.wait(ctx, l.opts)
			cancel()
		})
	}

	var last Report
	changes := announcer{opts: l.opts}
	l.run(ctx, func(u Update) bool {
		if ca := l.files.CA(); ca != nil {
			u.Report.CA = newCertificate(&kubeconfig.KeyPair{Leaf: ca})
		}
		last = u.Report
		changes.record(last)
		giveUp.record(last, l.files.Config)
		observe(u)
		return true
	})
	timing.Wait()
	if parent.Err() != nil {
		return nil
	}
	return fmt.Errorf("%w: no usable credential for %s: %s: %s",
		ErrGaveUp, l.opts.GiveUpAfter, last.Reason, last.Message)
}
