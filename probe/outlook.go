package probe

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// An outlook is what the server says about a certificate that is missing or
// expired, with which no attempt can be made.
type outlook struct {
	clock clock
	// bootstrap is nil if the clock alone is at fault.
	bootstrap *bootstrapStatus
}

// awaitsCertificate reports whether a new certificate would end the files' fault.
func (f files) awaitsCertificate(now time.Time) bool {
	if f.Err != nil {
		// Without rotation, a kubelet writes its kubeconfig after its certificate.
		return fileFault(f.Err).is(KubeconfigMissing) && f.Bootstrap != ""
	}
	found := f.pairFault(f.Client, now)
	return found.is(CertificateMissing) || found.is(CertificateExpired)
}

func (f files) askOutlook(ctx context.Context, now time.Time) *outlook {
	ctx, cancel := context.WithTimeout(ctx, extrasTimeout)
	defer cancel()
	var o outlook
	if f.Err == nil && f.pairFault(f.Client, now).is(CertificateExpired) && !f.opts.Offline {
		o.clock = compareClocks(now, apiserver.Clock(ctx, f.Config))
	}
	if !f.expiredByOwnClockOnly(o.clock, now) {
		o.bootstrap = new(f.askBootstrap(ctx, now))
	}
	return &o
}

// judgeWithOutlook is judge, after asking for the outlook if there is one to be had.
func (e evidence) judgeWithOutlook(ctx context.Context) Report {
	if e.files.awaitsCertificate(e.now) {
		e.outlook = e.files.askOutlook(ctx, e.now)
	}
	return judge(e)
}

const longestOutlookDelay = 30 * time.Minute

// An outlookTimer lets a loop ask for the outlook ever more rarely. Listing
// signing requests is costly, and thousands of nodes may be joining at once.
type outlookTimer struct {
	first   time.Duration
	answers chan outlookAnswer

	basis *outlookBasis // nil while no certificate is awaited
	last  *outlook
	delay time.Duration
	due   time.Time // zero while a question is under way
}

// An outlookBasis is what an outlook is about. The bootstrap kubeconfig is nil
// until the first question, so that an ordinary join never reads it.
type outlookBasis struct {
	own, bootstrap *kubeconfig.Snapshot
	// One moment by the wall clock and by the monotonic one, to notice a step.
	wall, monotonic time.Time
}

func (b *outlookBasis) holdsFor(f files, now time.Time) bool {
	if b == nil || !b.own.Same(f.Snapshot) {
		return false
	}
	if step := now.Round(0).Sub(b.wall) - time.Since(b.monotonic); step.Abs() > maxClockSkew {
		return false
	}
	return b.bootstrap == nil || b.bootstrap.Same(f.bootstrapFiles().Snapshot)
}

type outlookAnswer struct {
	basis   *outlookBasis
	outlook *outlook
}

func (l *loop) scheduleOutlook(ctx context.Context, now time.Time) {
	t, f := &l.outlooks, l.files
	if t.first == 0 || !f.awaitsCertificate(now) {
		t.basis, t.last, t.due = nil, nil, time.Time{}
		return
	}
	if !t.basis.holdsFor(f, now) {
		t.basis, t.last = &outlookBasis{own: f.Snapshot, wall: now.Round(0), monotonic: time.Now()}, nil
		t.wait(t.first)
	}
	if t.due.IsZero() || time.Now().Before(t.due) {
		return
	}
	basis := t.basis
	basis.bootstrap, t.due = f.bootstrapFiles().Snapshot, time.Time{}
	l.workers.Go(func() { send(ctx, t.answers, outlookAnswer{basis, f.askOutlook(ctx, now)}) })
}

// take ignores an answer about files that have changed since the question.
func (t *outlookTimer) take(answer outlookAnswer) {
	if answer.basis == t.basis {
		t.last = answer.outlook
		t.wait(min(2*t.delay, longestOutlookDelay))
	}
}

func (t *outlookTimer) wait(longest time.Duration) {
	t.delay, t.due = longest, time.Now().Add(between(longest/3*2, longest))
}
