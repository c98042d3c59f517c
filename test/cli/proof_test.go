package cli

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// switchServer changes the kubeconfig's server in one step.
func switchServer(n *fixture.Node, server *standin.Server) {
	n.Server.Server = server.URL
	name := "/" + server.URL[len("https://"):]
	n.Write(name, n.Render(n.User))
	n.Symlink(name, fixture.Kubeconfig)
}

// awaitRequests waits until the server has had at least that many requests in all.
func awaitRequests(t *testing.T, server *standin.Server, count int64) {
	t.Helper()
	fixture.Eventually(t, "a request", func() bool { return server.Requests.Load() >= count })
}

func TestServeDoesNotReuseAnOldAnswerWhenItsFilesComeBack(t *testing.T) {
	t.Parallel()
	n, first, s := readySidecar(t, "--interval=1h", "--request-timeout=1s")
	second := first.Twin()
	t.Cleanup(second.Stop)
	second.Fail(standin.Hang)
	switchServer(n, second)
	s.Becomes(probe.ServerUnreachable)

	first.Fail(standin.Hang)
	switchServer(n, first)
	awaitRequests(t, first, 2)
	fixture.Eventually(t, "a report on the first server", func() bool { return s.Status().Server == first.URL })
	s.Answers("/readyz", 503)
	first.Fail(nil)
	s.Becomes(probe.Ready)
}

func TestWaitIgnoresALateAnswerWhenItsFilesComeBack(t *testing.T) {
	t.Parallel()
	n, first := fixture.StandIn(t)
	second := first.Twin()
	t.Cleanup(second.Stop)
	second.Fail(standin.Hang)
	release := make(chan struct{})
	var requests atomic.Int64
	first.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if requests.Add(1) > 1 {
				standin.Hang(w, r)
				return
			}
			<-release
			next.ServeHTTP(w, r)
		}
	})
	n.Join()
	gate := nodeCommand(t, n, "wait", "--request-timeout=1h").Go()
	awaitRequests(t, first, 1)
	switchServer(n, second)
	awaitRequests(t, second, 1)
	switchServer(n, first)
	awaitRequests(t, first, 2)
	close(release)

	// The first request's connection closes once its late answer is sent. Only the hanging request's stays open.
	fixture.Eventually(t, "the late answer", func() bool { return first.Open.Load() < 2 })
	n.Remove(fixture.Link)
	gate.Logs("CertificateMissing")
}

func TestRetryAfterDoesNotKeepAnOldAnswerLonger(t *testing.T) {
	t.Parallel()
	_, server, s := readySidecar(t, "--interval=100ms", "--request-timeout=1s")
	var failures atomic.Int64
	server.Fail(func(w http.ResponseWriter, _ *http.Request) {
		failures.Add(1)
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	s.Becomes(probe.ServerError)
	if got := failures.Load(); got != 1 {
		t.Errorf("not ready only after %d requests, so the old answer counted for the whole delay", got)
	}
	s.Answers("/readyz?exclude=server", 200)
}

func TestExitAfterFiresBehindARoundRobinWithDeadServers(t *testing.T) {
	t.Parallel()
	for _, servers := range []int64{2, 3} {
		n, server := fixture.StandIn(t)
		var requests atomic.Int64
		server.Change(func(s *standin.State) {
			s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if requests.Add(1)%servers != 0 {
					panic(http.ErrAbortHandler)
				}
				next.ServeHTTP(w, r)
			}
		})
		n.WriteKubeconfig()
		n.Install(n.Expired())
		p := nodeCommand(t, n, "serve", "--listen=127.0.0.1:0", "--exit-after=200ms").Go()
		fixture.Contains(t, p.Exits(1).Log.String(), "no usable credential", "CertificateExpired")
	}
}
