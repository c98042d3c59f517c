package probe

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/watcher"
)

// A testLoop runs a loop whose slow poll never comes, so that only the event or the
// timer under test can move it.
type testLoop struct {
	tb   testing.TB
	loop *loop
	step atomic.Int64 // of the wall clock

	// The loop stalls while loopStall is locked, and its attempts do too while wallStall is. The time that has passed in
	// stalls is only pretended. stallsSeen is the value of stalled when the loop last read its steady clock.
	loopStall, wallStall sync.RWMutex
	stalled, stallsSeen  atomic.Int64
	// lastAttempt is how long the newest attempt took.
	lastAttempt atomic.Int64

	mu      sync.Mutex
	reports []Report
	times   []time.Time // at which they were recorded
	stalls  []int64     // stallsSeen at those times
	err     error
	done    chan struct{}
}

func newTestLoop(tb testing.TB, opts Options, policyOf func(*Options) policy) *testLoop {
	o, err := opts.complete()
	fixture.Must(tb, err)
	r := &testLoop{tb: tb, loop: newLoop(o, sourceFor(tb, opts), policyOf(o)), done: make(chan struct{})}
	r.pollEvery(time.Hour)
	r.loop.now = func() time.Time {
		r.wallStall.RLock()
		defer r.wallStall.RUnlock()
		return time.Now().Add(time.Duration(r.step.Load()))
	}
	r.loop.steadyNow = func() time.Time {
		r.loopStall.RLock()
		defer r.loopStall.RUnlock()
		r.stallsSeen.Store(r.stalled.Load())
		return steadyNow().Add(time.Duration(r.stallsSeen.Load()))
	}
	return r
}

func (r *testLoop) pollEvery(period time.Duration) {
	r.loop.watcher.Close()
	r.loop.watcher = watcher.New(watcher.Options{Poll: period})
}

func (r *testLoop) start(run func(context.Context) error) *testLoop {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		defer r.loop.watcher.Close()
		r.err = run(ctx)
	}()
	r.tb.Cleanup(func() {
		cancel()
		<-r.done
	})
	return r
}

func (r *testLoop) record(u Update) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reports, r.times = append(r.reports, u.Report), append(r.times, time.Now())
	r.stalls = append(r.stalls, r.stallsSeen.Load())
	if u.Attempt > 0 {
		r.lastAttempt.Store(int64(u.Attempt))
	}
}

func (r *testLoop) watch() *testLoop {
	return r.start(func(ctx context.Context) error { return r.loop.watch(ctx, r.record) })
}

func watching(tb testing.TB, opts Options) *testLoop {
	return newTestLoop(tb, opts, watchPolicy).watch()
}

func (r *testLoop) wait() *testLoop {
	return r.start(func(ctx context.Context) error {
		report, err := r.loop.wait(ctx)
		r.record(Update{Report: report})
		return err
	})
}

func (r *testLoop) history() []Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.reports)
}

func (r *testLoop) last() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reports) == 0 {
		return Report{}
	}
	return r.reports[len(r.reports)-1]
}

func (r *testLoop) becomes(reason Reason) Report {
	r.tb.Helper()
	var report Report
	fixture.Eventually(r.tb, "the reason "+string(reason), func() bool {
		report = r.last()
		return report.Reason == reason
	})
	return report
}

func (r *testLoop) proves(pair testca.Pair) {
	r.tb.Helper()
	fixture.Eventually(r.tb, "the certificate to be proved", func() bool {
		report := r.last()
		return report.Ready && report.Certificate.SHA256 == kube.Fingerprint(pair.Leaf)
	})
}

// stayedReady fails if any report after the first ready one was not ready.
func (r *testLoop) stayedReady() {
	r.tb.Helper()
	history := r.history()
	for _, report := range history[slices.IndexFunc(history, func(r Report) bool { return r.Ready }):] {
		if !report.Ready {
			r.tb.Fatalf("fell to %s: %s", report.Reason, report.Message)
		}
	}
}

// swap replaces the certificate in one step.
func swap(n *fixture.Node, pair testca.Pair) testca.Pair {
	name := fixture.CertDir + "/" + kube.Fingerprint(pair.Leaf)
	n.Symlink(n.Write(name, pair.PEM()), fixture.Link)
	return pair
}

// A hold keeps the server from answering about one certificate.
type hold struct {
	arrived, release, ended chan struct{}
}

func holdAnswer(server *standin.Server, pair testca.Pair) hold {
	h := hold{make(chan struct{}, 100), make(chan struct{}), make(chan struct{}, 100)}
	server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.TLS.PeerCertificates[0].Equal(pair.Leaf) {
				defer func() { h.ended <- struct{}{} }()
				h.arrived <- struct{}{}
				select {
				case <-h.release:
				case <-r.Context().Done():
				}
			}
			next.ServeHTTP(w, r)
		}
	})
	return h
}

func receive[T any](tb testing.TB, what string, ch <-chan T) {
	tb.Helper()
	select {
	case <-ch:
	case <-time.After(fixture.Deadline):
		tb.Fatalf("gave up waiting for %s", what)
	}
}

func checked(tb testing.TB, opts Options, want Reason) Report {
	tb.Helper()
	report, err := Check(tb.Context(), opts)
	fixture.Must(tb, err)
	if report.Reason != want || report.Ready == (report.Hint != "") {
		tb.Fatalf("want %s, with a hint unless ready; got %+v", want, report)
	}
	return report
}

// sourceFor returns a source that looks for no kubelet.
func sourceFor(tb testing.TB, opts Options) *credential.Source {
	o, err := opts.complete()
	fixture.Must(tb, err)
	return &credential.Source{Options: o.forCredential()}
}

// checkSource is Check with a given source and clock, and with no second read of a broken file.
func checkSource(ctx context.Context, s *credential.Source, now func() time.Time) Report {
	return judge(credential.Gather(ctx, s.Read(), now))
}

// onHost names a node's files without a host root, so that plugins are run.
func onHost(n *fixture.Node) Options {
	return Options{Kubeconfig: n.Path(n.Kubeconfig), CertDir: n.Path(fixture.CertDir)}
}
