package probe

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
)

func TestLateAnswerNeverOverwritesANewerVerdict(t *testing.T) {
	t.Parallel()
	for reason, change := range map[Reason]func(*fixture.Node){
		Unauthorized:       func(n *fixture.Node) { swap(n, n.Foreign()) },
		CertificateMissing: func(n *fixture.Node) { n.Remove(fixture.Link) },
	} {
		t.Run(string(reason), func(t *testing.T) {
			n, server := fixture.StandIn(t)
			h := holdAnswer(server, n.Join())
			r := watching(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour})
			receive(t, "the first attempt", h.arrived)
			change(n)
			r.becomes(reason)
			close(h.release)
			receive(t, "the late answer", h.ended)
			swap(n, n.Dated(-2*time.Hour, -time.Hour))
			r.becomes(CertificateExpired)
			if slices.ContainsFunc(r.history(), func(r Report) bool { return r.Ready }) {
				t.Error("became ready")
			}
		})
	}
}

func TestReadyDescribesTheProvedFilesWhileNewOnesAreTried(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	old, next := n.Join(), n.Good()
	r := watching(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour})
	r.proves(old)
	h := holdAnswer(server, next)
	swap(n, next)
	receive(t, "the attempt", h.arrived)
	r.proves(old)
	close(h.release)
	r.proves(next)
	r.stayedReady()
	if got := server.Connections.Load(); got != 2 {
		t.Errorf("%d connections, want one for each certificate", got)
	}
}

func TestReadyOutlivesItsFilesOnlySoLong(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	r := newTestLoop(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour}, watchPolicy)
	r.loop.policy.keepReplaced = 50 * time.Millisecond
	r.watch().becomes(Ready)
	server.Fail(standin.Hang)
	swap(n, n.Good())
	r.becomes(Starting)
	if got := watchPolicy(&Options{RequestTimeout: time.Second}).keepReplaced; got != time.Second {
		t.Errorf("that is %s, want the request timeout", got)
	}
}

func TestConstantChangeDoesNotStarveTheVerdict(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	// Every answer comes only after ten more rotations.
	var rotations atomic.Int64
	server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			for until := rotations.Load() + 10; rotations.Load() < until && r.Context().Err() == nil; {
				time.Sleep(time.Millisecond)
			}
			next.ServeHTTP(w, r)
		}
	})
	r := watching(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour})
	proved := map[string]bool{}
	fixture.Eventually(t, "five answers", func() bool {
		swap(n, n.Good())
		rotations.Add(1)
		if report := r.last(); report.Ready {
			proved[report.Certificate.SHA256] = true
		}
		return len(proved) >= 5
	})
	r.stayedReady()
}

func TestOneFailureOfTheServerIsForgivenAndTwoAreNot(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	r := watching(t, Options{HostRoot: n.Root, Interval: 2 * time.Millisecond})
	r.becomes(Ready)
	var requests atomic.Int64
	failAllBut := func(every int64) {
		server.Change(func(s *standin.State) {
			s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if requests.Add(1)%every != 0 {
					next = standin.Status(http.StatusServiceUnavailable, "")
				}
				next.ServeHTTP(w, r)
			}
		})
	}
	failAllBut(2)
	fixture.Eventually(t, "ten failures", func() bool { return requests.Load() > 20 })
	r.stayedReady()
	failAllBut(3)
	fixture.Eventually(t, "ServerError", func() bool {
		return slices.ContainsFunc(r.history(), func(r Report) bool { return r.Reason == ServerError })
	})
}

func TestGapInTheFilesPassesWithoutARequest(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	pair := n.Join()
	r := newTestLoop(t, Options{HostRoot: n.Root, Interval: time.Hour}, watchPolicy)
	r.loop.gap.Limit = time.Hour
	r.watch().becomes(Ready)
	for _, open := range []func(){func() { n.Remove(fixture.Link) }, func() { n.Write(fixture.Kubeconfig, nil) }} {
		open()
		looks := len(r.history())
		fixture.Eventually(t, "a few looks", func() bool { return len(r.history()) > looks+3 })
		n.WriteKubeconfig()
		swap(n, pair)
	}
	r.proves(swap(n, n.Good()))
	r.stayedReady()
	if got := server.Requests.Load(); got != 2 {
		t.Errorf("%d requests, want one for each certificate", got)
	}
}

func TestStepOfTheClockIsNoticed(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	r := newTestLoop(t, Options{HostRoot: n.Root, Interval: time.Hour}, watchPolicy)
	r.pollEvery(10 * time.Millisecond)
	r.watch().becomes(Ready)
	for _, tc := range []struct {
		step   time.Duration
		reason Reason
	}{
		{400 * 24 * time.Hour, CertificateExpired},
		{0, Ready},
		{400 * 24 * time.Hour, CertificateExpired},
		{-2 * time.Hour, Ready},
	} {
		r.step.Store(int64(tc.step))
		r.becomes(tc.reason)
	}
	if w := r.last().Warnings; len(w) != 1 || w[0].Message != "this node's clock is about 120m behind the server's" {
		t.Errorf("the warnings are %+v", w)
	}
}

func TestIdleLoopMakesOneAttemptPerInterval(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	const interval = 50 * time.Millisecond
	start := time.Now()
	r := newTestLoop(t, Options{HostRoot: n.Root, Interval: interval}, watchPolicy)
	r.pollEvery(time.Millisecond) // looks must not cost requests
	r.watch()
	fixture.Eventually(t, "ten attempts", func() bool { return server.Requests.Load() >= 10 })
	// A slow machine can only make this longer.
	if least := interval/2 + 8*interval*9/10; time.Since(start) < least {
		t.Errorf("ten requests in %s", time.Since(start))
	}
	r.stayedReady()
}

func TestGiveUpTimerRunsOnlyWhileTheServerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authentication := func(s Status) Report { return Report{Checks: []CheckResult{{Name: "authentication", Status: s}}} }
		var p giveUpTimer
		for i, tc := range []struct {
			status   Status
			serverUp bool
			minutes  float64
		}{
			{StatusFailed, true, 1}, {StatusFailed, true, 2},
			{StatusFailed, false, 2}, {StatusFailed, false, 2}, // paused
			{StatusFailed, true, 3}, {StatusFailed, false, 3}, {StatusFailed, true, 4}, // every other server is dead
			{StatusBlocked, true, 0}, {StatusFailed, true, 5}, // no answer yet
			{StatusOK, true, 0}, {StatusFailed, true, 1}, // started anew
		} {
			p.record(authentication(tc.status), nil)
			time.Sleep(time.Minute)
			if got := p.tick(tc.serverUp); got.Minutes() != tc.minutes {
				t.Errorf("step %d: %s spent", i, got)
			}
		}
	})
}

func TestWatchSaysThatItGaveUp(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	err := Watch(t.Context(), Options{HostRoot: n.Root, GiveUpAfter: time.Millisecond}, func(Update) {})
	if !errors.Is(err, ErrGaveUp) || !strings.Contains(err.Error(), string(KubeconfigMissing)) {
		t.Errorf("got %v", err)
	}
}

func TestWatchExcusesAStartingServer(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	r := watching(t, Options{HostRoot: n.Root, Interval: 2 * time.Millisecond})
	r.becomes(Ready)
	server.Fail(standin.Status(http.StatusForbidden, "no RBAC rules yet"))
	var first Report
	fixture.Eventually(t, "the verdict to change", func() bool {
		reports := r.history()
		i := slices.IndexFunc(reports, func(r Report) bool { return !r.Ready && r.Reason != Starting })
		first = reports[max(i, 0)]
		return i >= 0
	})
	fixture.Contains(t, string(first.Reason)+": "+first.Message, "ServerError: the server may be starting")
}

func TestWatchMovesToAKubeletThatStartsLater(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	r := watching(t, Options{HostRoot: n.Root})
	r.becomes(Ready)
	r.loop.kubelets <- &kubelet.Kubelet{PID: 7, Flags: kubelet.Flags{Kubeconfig: "/own"}}
	r.becomes(KubeconfigMissing)
	n.Write("/own", n.Render(n.User))
	if report := r.becomes(Ready); report.Kubeconfig != "/own" || report.KubeconfigSource != "kubelet" {
		t.Errorf("got %+v", report)
	}
}

func TestTokenTakesThePlaceOfACertificateThatIsNotYetValid(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Embed(n.Dated(2*time.Hour, 100*time.Hour))
	r := watching(t, Options{HostRoot: n.Root})
	r.becomes(CertificateNotYetValid)
	n.Write("/token.conf", n.Render(clientcmdapi.AuthInfo{Token: n.Token}))
	n.Symlink("/token.conf", fixture.Kubeconfig)
	r.becomes(Ready)
}
