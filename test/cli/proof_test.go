package cli

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// pointAt changes the kubeconfig's server in one step.
func pointAt(n *fixture.Node, server *standin.Server) {
	n.Server.Server = server.URL
	name := "/" + server.URL[len("https://"):]
	n.Write(name, n.Render(n.User))
	n.Symlink(name, fixture.Kubeconfig)
}

func asked(t *testing.T, server *standin.Server, times int64) {
	t.Helper()
	fixture.Eventually(t, "a request", func() bool { return server.Requests.Load() >= times })
}

func TestServeDoesNotReviveAProofWhenItsFilesComeBack(t *testing.T) {
	t.Parallel()
	n, first, s := readySidecar(t, "--interval=1h", "--request-timeout=1s")
	second := first.Twin()
	t.Cleanup(second.Stop)
	second.Fail(standin.Hang)
	pointAt(n, second)
	s.Becomes(probe.ServerUnreachable)

	first.Fail(standin.Hang)
	pointAt(n, first)
	asked(t, first, 2)
	fixture.Eventually(t, "a report on the first server", func() bool { return s.Status().Server == first.URL })
	s.Answers("/readyz", 503)
	first.Fail(nil)
	s.Becomes(probe.Ready)
}

func TestWaitDoesNotOpenOnALateAnswerWhenItsFilesComeBack(t *testing.T) {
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
	gate := on(t, n, "wait", "--request-timeout=1h").Go()
	asked(t, first, 1)
	pointAt(n, second)
	asked(t, second, 1)
	pointAt(n, first)
	asked(t, first, 2)
	close(release)

	// The late answer is in once the server's handler has nothing left to hang up on.
	fixture.Eventually(t, "the late answer", func() bool { return first.Open.Load() < 2 })
	n.Remove(fixture.Link)
	gate.Logs("CertificateMissing")
}

func TestRetryAfterDoesNotStretchAProof(t *testing.T) {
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
		t.Errorf("not ready only after %d requests, so the proof stood for the whole delay", got)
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
		p := on(t, n, "serve", "--listen=127.0.0.1:0", "--exit-after=200ms").Go()
		fixture.Contains(t, p.Exits(1).Log.String(), "no usable credential", "CertificateExpired")
	}
}
