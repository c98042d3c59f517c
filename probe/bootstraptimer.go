package probe

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

const longestBootstrapDelay = 30 * time.Minute

// A bootstrapTimer lets a loop ask the server why there is no certificate, ever more rarely. Listing CSRs
// is costly, and thousands of nodes may be joining at once.
type bootstrapTimer struct {
	firstDelay time.Duration
	answers    chan bootstrapAnswer

	question *bootstrapQuestion // It is nil while no certificate is awaited.
	last     *credential.BootstrapStatus
	delay    time.Duration
	due      time.Time // It is zero while the server is being asked.
}

// A bootstrapQuestion holds the files and the clock that an answer is about.
type bootstrapQuestion struct {
	// bootstrap is nil until the server is first asked, so that an ordinary join never reads that kubeconfig.
	own, bootstrap *kubeconfig.Snapshot
	// These are one moment by two clocks, by which a step of the wall clock is noticed.
	wall, monotonic time.Time
}

// isAbout reports whether the files and the clock are still those of the question.
func (q *bootstrapQuestion) isAbout(f credential.Files, now time.Time) bool {
	if q == nil || !q.own.Same(f.Snapshot) {
		return false
	}
	if step := now.Round(0).Sub(q.wall) - time.Since(q.monotonic); step.Abs() > credential.MaxClockSkew {
		return false
	}
	return q.bootstrap == nil || q.bootstrap.Same(f.BootstrapFiles().Snapshot)
}

type bootstrapAnswer struct {
	question *bootstrapQuestion
	status   *credential.BootstrapStatus
}

// scheduleBootstrapQuestion asks the server in the background, if that is due.
func (l *loop) scheduleBootstrapQuestion(ctx context.Context, now time.Time) {
	t, f := &l.bootstrap, l.files
	if t.firstDelay == 0 || !f.AwaitsCertificate(now) {
		t.question, t.last, t.due = nil, nil, time.Time{}
		return
	}
	if !t.question.isAbout(f, now) {
		t.question, t.last = &bootstrapQuestion{own: f.Snapshot, wall: now.Round(0), monotonic: time.Now()}, nil
		t.setDelay(t.firstDelay)
	}
	if t.due.IsZero() || time.Now().Before(t.due) {
		return
	}
	question := t.question
	question.bootstrap, t.due = f.BootstrapFiles().Snapshot, time.Time{}
	l.workers.Go(func() { send(ctx, t.answers, bootstrapAnswer{question, f.AskBootstrap(ctx, now)}) })
}

// record keeps an answer, unless the files or the clock have changed since the question.
func (t *bootstrapTimer) record(answer bootstrapAnswer) {
	if answer.question == t.question {
		t.last = answer.status
		t.setDelay(min(2*t.delay, longestBootstrapDelay))
	}
}

func (t *bootstrapTimer) setDelay(longest time.Duration) {
	t.delay, t.due = longest, time.Now().Add(between(longest/3*2, longest))
}
