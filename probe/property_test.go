package probe

import (
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

var settleTime = flag.Duration("settle", fixture.Deadline, "how long the property test waits for a verdict to settle")

func TestMain(m *testing.M) {
	// Seeded and quick, unless the command line says otherwise.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// The limits of the loop under test.
const (
	testMaxAge       = 150 * time.Millisecond
	testKeepReplaced = 10 * time.Millisecond
)

// serverKinds has one server for each way of proving a credential, and one on which there is none.
var serverKinds = map[string]standin.State{
	"current":             {},
	"no hash":             {NoHash: true},
	"no review":           {Old: true},
	"open access reviews": {Old: true, OpenReviews: true, OpenDiscovery: true},
	"dead webhook":        {DeadWebhook: true},
	"dead webhook, open":  {DeadWebhook: true, OpenDiscovery: true},
}

// A world is a node and two servers of one cluster, to which things happen.
type world struct {
	*fixture.Node
	server, other *standin.Server        // the kubeconfig's, and its twin
	loops         []*testLoop            // a Watch and a Wait
	pairs         map[string]testca.Pair // by fingerprint
	moved         int
}

func (w *world) certificate(t *rapid.T) testca.Pair {
	issue := map[string]func() testca.Pair{
		"good":    w.Good,
		"foreign": w.Foreign,
		"expired": func() testca.Pair { return w.Dated(-3*time.Hour, -2*time.Hour) },
		"future":  func() testca.Pair { return w.Dated(2*time.Hour, 100*time.Hour) },
	}
	kinds := []string{"good", "good", "good", "foreign", "foreign", "expired", "future"}
	kind := rapid.SampledFrom(kinds).Draw(t, "certificate")
	pair := issue[kind]()
	w.pairs[kube.Fingerprint(pair.Leaf)] = pair
	return pair
}

func (w *world) act(t *rapid.T) {
	cut := func(data []byte) []byte { return data[:len(data)*rapid.IntRange(0, 99).Draw(t, "percent")/100] }
	dir := func() string {
		dirs := []string{fixture.CertDir, "/var/lib/kubelet", "/var", "/etc/kubernetes"}
		return rapid.SampledFrom(dirs).Draw(t, "directory")
	}
	// A write through a dangling link would fail, as it would for a kubelet.
	overwrite := func(data []byte) { _ = os.WriteFile(w.Path(fixture.Link), data, 0o600) }
	actions := map[string]func(){
		"swap":   func() { swap(w.Node, w.certificate(t)) },
		"rotate": func() { w.Remove(fixture.Link); w.Install(w.certificate(t)) },
		"join":   func() { w.WriteKubeconfig(); swap(w.Node, w.certificate(t)) },

		"write kubeconfig":           w.WriteKubeconfig,
		"write part of a kubeconfig": func() { w.Write(fixture.Kubeconfig, cut(w.Render(w.User))) },
		"overwrite pem":              func() { overwrite(w.certificate(t).PEM()) },
		"write part of a pem":        func() { overwrite(cut(w.certificate(t).PEM())) },
		"write the wrong key":        func() { overwrite(slices.Concat(w.certificate(t).Cert, w.Good().Key)) },
		"remove link":                func() { w.Remove(fixture.Link) },
		"remove directory":           func() { w.Remove(dir()) },
		"replace directory": func() {
			path := w.Path(dir())
			w.moved++
			_ = os.Rename(path, fmt.Sprint(w.Path("/moved"), w.moved)) // it may be absent
			fixture.Must(w.loops[0].tb, os.MkdirAll(path, 0o755))
		},
		"step clock": func() {
			steps := []time.Duration{0, 0, 50 * time.Hour, -150 * time.Minute, 9000 * time.Hour}
			step := rapid.SampledFrom(steps).Draw(t, "step")
			for _, r := range w.loops {
				r.step.Store(int64(step))
			}
			// An event stands in for the slow poll, which would hide a lost watch.
			fixture.Must(w.loops[0].tb, os.Chmod(w.Root, 0o700))
		},
		"server fails": func() {
			w.server.Fail(standin.Status(rapid.SampledFrom([]int{401, 429, 500, http.StatusOK}).Draw(t, "status"), ""))
		},
		"server throttles": func() {
			w.server.Fail(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "0.2")
				w.WriteHeader(http.StatusServiceUnavailable)
			})
		},
		"a proxy drops certificates": func() {
			w.server.Change(func(s *standin.State) {
				s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					r.TLS = &tls.ConnectionState{}
					next.ServeHTTP(w, r)
				}
			})
			if fresh := w.freshCheck(t); fresh.Ready && fresh.Server == w.server.URL {
				t.Fatalf("false ready: the server never saw the certificate")
			}
		},
		"a front end lends its identity": func() {
			w.server.Change(func(s *standin.State) { s.LendsIdentity = true })
			if fresh := w.freshCheck(t); fresh.Ready && fresh.Server == w.server.URL {
				t.Fatalf("false ready: the front end never asked for the certificate")
			}
		},
		"one backend of three is bad": func() { w.spoilBackend(t) },
		"revoked beside a bad backend": func() {
			w.spoilBackend(t)
			w.server.Fail(standin.Status(http.StatusUnauthorized, ""))
			if fresh := w.freshCheck(t); fresh.Ready && fresh.Server == w.server.URL {
				t.Fatalf("false ready: the good backends have rejected the credential")
			}
		},
		"the loop stalls":          func() { w.stall(t, false) },
		"the process stalls":       func() { w.stall(t, true) },
		"move to the other server": w.move,
		"detour":                   w.detour,
		"server stops":             w.server.Stop,
		"server recovers":          w.recover,
	}
	names := append(slices.Sorted(maps.Keys(actions)), "swap", "join", "join", "join", "join", "server recovers")
	actions[rapid.SampledFrom(names).Draw(t, "action")]()
}

// spoilBackend lasts for the rest of the round, and must not change a verdict.
func (w *world) spoilBackend(t *rapid.T) {
	before := w.freshCheck(t)
	kinds := []standin.Backend{standin.ExpiredBackend, standin.DeadBackend, standin.FailingBackend, standin.DyingBackend}
	bad := rapid.SampledFrom(kinds).Draw(t, "backend")
	w.server.Change(func(s *standin.State) { s.BadBackend = bad })
	for range 3 {
		if after := w.freshCheck(t); after.Ready != before.Ready {
			t.Fatalf("unsteady verdict: %s has become %s: %s", before.Reason, after.Reason, after.Message)
		}
	}
}

func (w *world) recover() {
	w.server.Change(func(s *standin.State) { s.Fault, s.LendsIdentity = nil, false })
	w.server.Restart()
}

// stall lets the server accept a credential while the loops are stalled, and revoke it. They go on two minutes later,
// and must not be ready.
func (w *world) stall(t *rapid.T, wholeProcess bool) {
	const moment = 10 * time.Millisecond
	release := make(chan struct{})
	holdUntil(release, w.server, w.other)
	w.WriteKubeconfig()
	swap(w.Node, w.certificate(t))
	time.Sleep(moment)

	var locks []*sync.RWMutex
	for _, r := range w.loops {
		locks = append(locks, &r.loopStall)
		if wholeProcess {
			locks = append(locks, &r.wallStall)
		}
	}
	for _, lock := range locks {
		lock.Lock()
	}
	close(release)
	time.Sleep(moment)
	for _, server := range []*standin.Server{w.server, w.other} {
		server.Fail(standin.Status(http.StatusUnauthorized, ""))
		defer server.Fail(nil)
	}
	for _, r := range w.loops {
		r.stalled.Add(int64(2 * time.Minute))
	}
	for _, lock := range locks {
		lock.Unlock()
	}
	time.Sleep(moment)
	for _, r := range w.loops {
		if r.readySinceLastStall() {
			t.Fatalf("outdated proof: ready after a stall, in which the credential was revoked")
		}
	}
}

func (r *testLoop) readySinceLastStall() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, report := range r.reports {
		if report.Ready && r.stalls[i] == r.stalled.Load() {
			return true
		}
	}
	return false
}

// holdUntil makes the servers answer nothing until release is closed.
func holdUntil(release <-chan struct{}, servers ...*standin.Server) {
	for _, server := range servers {
		server.Change(func(s *standin.State) {
			s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				<-release
				next.ServeHTTP(w, r)
			}
		})
	}
}

func (w *world) move() {
	w.server, w.other = w.other, w.server
	w.Server.Server = w.server.URL
	w.WriteKubeconfig()
}

// detour goes to the other server and back while both of them hang.
func (w *world) detour() {
	release := make(chan struct{})
	holdUntil(release, w.server, w.other)
	w.move()
	time.Sleep(2 * testKeepReplaced)
	w.move()
	time.Sleep(testKeepReplaced / 2)
	close(release)
}

// auditProofs requires that no proof made a verdict ready when it was too old,
// or after it had stopped doing so. A slow machine cannot fail it: a proof is
// older than its first report, and a report is judged after the one before it.
func auditProofs(t *rapid.T, r *testLoop) {
	r.mu.Lock()
	defer r.mu.Unlock()
	firstReported := map[time.Time]time.Time{}
	for i, report := range r.reports {
		first, known := firstReported[report.VerifiedAt]
		switch {
		case !report.Ready:
		case !known:
			firstReported[report.VerifiedAt] = r.times[i]
		case !r.reports[i-1].Ready || !r.reports[i-1].VerifiedAt.Equal(report.VerifiedAt):
			t.Fatalf("revived proof: ready again after %s", r.reports[i-1].Reason)
		case r.times[i-1].Sub(first) > testMaxAge:
			t.Fatalf("stretched proof: ready after %s", r.times[i-1].Sub(first))
		}
	}
}

func (w *world) freshCheck(t *rapid.T) Report {
	l := w.loops[0].loop
	return checkSource(t.Context(), &credential.Source{Options: l.opts.forCredential()}, l.now)
}

// settle requires Watch's verdict to come to that of a fresh check, and Wait to
// have ended if that is ready.
func (w *world) settle(t *rapid.T) {
	r := w.loops[0]
	summary := func(r Report) string {
		var hash string
		if r.Certificate != nil {
			hash = r.Certificate.SHA256
		}
		// A check compares the clocks at once, and a loop only after a while.
		message := r.Message
		if _, fault, found := strings.Cut(message, "by this node's clock, "); found {
			message = fault
		}
		return fmt.Sprintln(r.Reason, message, hash)
	}
	fresh := w.freshCheck(t)
	opened := func() bool { return w.loops[1].last().Ready }
	// On a slow machine, each answer may be too old to count by the time that it comes.
	r.lastAttempt.Store(0)
	tooSlow := func() bool { return r.last().Reason == Starting && time.Duration(r.lastAttempt.Load()) > testMaxAge }
	settled := func() bool { return (summary(r.last()) == summary(fresh) || tooSlow()) && (opened() || !fresh.Ready) }
	for deadline := time.Now().Add(*settleTime); !settled(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("stale verdict: %sopened: %t\nwhere a fresh check says: %s", summary(r.last()), opened(), summary(fresh))
		}
	}
}

// audit requires a full clientset to get in with each certificate that was
// ever called ready. It returns how many there were.
func (w *world) audit(t *rapid.T) int {
	for _, server := range []*standin.Server{w.server, w.other} {
		server.Change(func(s *standin.State) { *s = standin.State{} })
		server.Restart()
	}
	audited := map[string]bool{}
	for _, report := range slices.Concat(w.loops[0].history(), w.loops[1].history()) {
		if !report.Ready || audited[report.Certificate.SHA256] {
			continue
		}
		audited[report.Certificate.SHA256] = true
		pair := w.pairs[report.Certificate.SHA256]
		config := &rest.Config{
			Host:            report.Server,
			TLSClientConfig: rest.TLSClientConfig{CAData: w.CA.Cert, CertData: pair.Cert, KeyData: pair.Key},
		}
		if who, err := fixture.WhoIs(t.Context(), config); err != nil || who != report.Identity.Username {
			t.Fatalf("false ready: a clientset with that certificate is %q, with the error %v", who, err)
		}
	}
	return len(audited)
}

// A round ties a fixture's clean-up to one run of the property.
type round struct {
	testing.TB
	t *rapid.T
}

func (r round) Cleanup(f func()) { r.t.Cleanup(f) }

func TestNeverFalselyReady(t *testing.T) {
	t.Parallel()
	var audited int
	rapid.Check(t, func(rt *rapid.T) {
		tb := round{t, rt}
		n, server := fixture.StandIn(tb)
		w := &world{Node: n, server: server, other: server.Twin(), pairs: map[string]testca.Pair{}}
		tb.Cleanup(w.other.Stop)
		kind := rapid.SampledFrom(slices.Sorted(maps.Keys(serverKinds))).Draw(rt, "server")
		for _, server := range []*standin.Server{w.server, w.other} {
			server.Change(func(s *standin.State) { *s = serverKinds[kind] })
		}
		polling := rapid.IntRange(0, 2).Draw(rt, "inotify") == 2

		quick := policy{
			firstDelay:     5 * time.Millisecond,
			longestDelay:   20 * time.Millisecond,
			suspendWatches: time.Millisecond,
			maxAge:         time.Minute,
		}
		for _, gate := range []bool{false, true} {
			r := newTestLoop(tb, Options{HostRoot: n.Root, RequestTimeout: fixture.Deadline}, watchPolicy)
			if gate {
				r.loop.policy, r.loop.gap.Limit = quick, 0
			} else {
				r.loop.policy.interval, r.loop.policy.longestDelay = quick.longestDelay, quick.longestDelay
				r.loop.policy.maxAge, r.loop.policy.keepReplaced = testMaxAge, testKeepReplaced
				r.loop.policy.serverStartUp, r.loop.gap.Limit = 0, 10*time.Millisecond
			}
			if polling {
				r.pollEvery(5 * time.Millisecond)
			}
			w.loops = append(w.loops, r.start(func(ctx context.Context) error {
				if polling {
					fixture.Exhaust(unix.SYS_INOTIFY_INIT1)
				}
				if !gate {
					return r.loop.watch(ctx, r.record)
				}
				report, err := r.loop.wait(ctx)
				r.record(Update{Report: report})
				return err
			}))
		}

		for range rapid.IntRange(3, 10).Draw(rt, "bursts") {
			for range rapid.IntRange(1, 4).Draw(rt, "actions") {
				w.act(rt)
				time.Sleep(time.Duration(rapid.IntRange(0, 2000).Draw(rt, "microseconds")) * time.Microsecond)
			}
			w.settle(rt)
		}
		auditProofs(rt, w.loops[0])
		audited += w.audit(rt)
	})
	if t.Logf("%d ready verdicts audited", audited); audited == 0 {
		t.Error("no sequence ever became ready")
	}
}
