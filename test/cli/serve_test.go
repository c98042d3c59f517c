package cli

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// startSidecar runs serve for the node, on a free port.
func startSidecar(tb testing.TB, n *fixture.Node, args ...string) *program.Sidecar {
	tb.Helper()
	return program.Serve(tb, binary, append([]string{"--host-root", n.Root}, args...)...)
}

// readySidecar returns a healthy node, its server, and a sidecar that has become ready.
func readySidecar(tb testing.TB, args ...string) (*fixture.Node, *standin.Server, *program.Sidecar) {
	tb.Helper()
	n, server := fixture.StandIn(tb)
	n.Join()
	s := startSidecar(tb, n, args...)
	s.Becomes(probe.Ready)
	return n, server, s
}

// awaitCertificate waits until the sidecar is ready with pair's certificate.
func awaitCertificate(tb testing.TB, s *program.Sidecar, pair testca.Pair) {
	tb.Helper()
	fixture.Eventually(tb, "the newest certificate", func() bool {
		r := s.Status()
		return r.Ready && r.Certificate.SHA256 == fmt.Sprintf("%x", sha256.Sum256(pair.Leaf.Raw))
	})
}

func TestServeNeverStartsReady(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Fail(standin.Hang)
	s := startSidecar(t, n, "--request-timeout=1h")
	fixture.Contains(t, s.Answers("/readyz", 503), "Starting")
	fixture.Eventually(t, "a request", func() bool { return server.Requests.Load() > 0 })
	fixture.Contains(t, s.Answers("/readyz?exclude=server", 503), "[-]authentication failed: blocked by Starting")
	s.Answers("/livez", 200)
	s.Signal(syscall.SIGTERM).Exits(0)
}

func TestServeStaysReadyThroughAThousandRotations(t *testing.T) {
	n, _, s := readySidecar(t)
	polls := s.StaysReady(func() {
		var newest testca.Pair
		for range 1000 {
			newest = n.Rotate(n.Good())
		}
		awaitCertificate(t, s, newest)
	})
	t.Logf("%d polls", polls)
	if lines := strings.Count(s.Log.String(), "\n"); lines != 2 {
		t.Errorf("%d lines of log, want one for listening and one for ready", lines)
	}
}

func TestServeGoesDownAndComesBack(t *testing.T) {
	t.Parallel()
	type change func(*fixture.Node, *standin.Server)
	rotate := func(n *fixture.Node, _ *standin.Server) { n.Install(n.Good()) }
	clearFault := func(_ *fixture.Node, s *standin.Server) { s.Fail(nil) }
	for name, tc := range map[string]struct {
		down, up change
		reason   probe.Reason
		interval string // A long interval shows that no retry is needed.
	}{
		"new certificate rejected": {
			down:     func(n *fixture.Node, _ *standin.Server) { n.Install(n.Foreign()) },
			up:       rotate,
			reason:   probe.Unauthorized,
			interval: "1h",
		},
		"expires on disk": {
			down:     func(n *fixture.Node, _ *standin.Server) { n.Install(n.Dated(-time.Hour, 2*time.Second)) },
			up:       rotate,
			reason:   probe.CertificateExpired,
			interval: "1h",
		},
		"link removed": {
			down:     func(n *fixture.Node, _ *standin.Server) { n.Remove(fixture.Link) },
			up:       rotate,
			reason:   probe.CertificateMissing,
			interval: "1h",
		},
		"reset and join": {
			down: func(n *fixture.Node, _ *standin.Server) {
				n.Remove("/etc")
				n.Remove("/var")
			},
			up:       func(n *fixture.Node, _ *standin.Server) { n.Join() },
			reason:   probe.KubeconfigMissing,
			interval: "1h",
		},
		"server rejects": {
			down:     func(_ *fixture.Node, s *standin.Server) { s.Fail(standin.Status(401, "")) },
			up:       clearFault,
			reason:   probe.Unauthorized,
			interval: "50ms",
		},
		"server fails": {
			down:     func(_ *fixture.Node, s *standin.Server) { s.Fail(standin.Status(500, "")) },
			up:       clearFault,
			reason:   probe.ServerError,
			interval: "50ms",
		},
		"server gone": {
			down:     func(_ *fixture.Node, s *standin.Server) { s.Stop() },
			up:       func(_ *fixture.Node, s *standin.Server) { s.Restart() },
			reason:   probe.ServerUnreachable,
			interval: "50ms",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, server, s := readySidecar(t, "--interval", tc.interval)
			tc.down(n, server)
			s.Becomes(tc.reason)
			s.Logs("reason=" + string(tc.reason))
			s.Answers("/livez", 200)
			reasonMetric := fmt.Sprintf(`kubelet_ready_reason{reason=%q} 1`, tc.reason)
			fixture.Contains(t, s.Answers("/metrics", 200), "kubelet_ready_status 0", reasonMetric)
			outage := strings.HasPrefix(string(tc.reason), "Server")
			s.Answers("/readyz?exclude=server", map[bool]int{true: 200, false: 503}[outage])
			tc.up(n, server)
			s.Becomes(probe.Ready)
		})
	}
}

func TestOutageKeepsTheLastAnswerAboutTheSameFilesOnly(t *testing.T) {
	t.Parallel()
	n, server, s := readySidecar(t, "--interval=50ms")
	server.Fail(standin.Status(401, ""))
	s.Becomes(probe.Unauthorized)
	server.Stop()
	s.Becomes(probe.ServerUnreachable)
	fixture.Contains(t, s.Answers("/readyz?exclude=server", 503), "[-]authentication failed: Unauthorized")

	server.Fail(nil)
	server.Restart()
	s.Becomes(probe.Ready)
	server.Stop()
	s.Becomes(probe.ServerUnreachable)
	n.Install(n.Good())
	fixture.Eventually(t, "the unproved certificate to fail", func() bool {
		status, body := s.Get("/readyz?exclude=server")
		return status == 503 && strings.Contains(body, "[-]authentication failed: blocked by ServerUnreachable")
	})
}

func TestHTTPRequestsCauseNoAPIRequest(t *testing.T) {
	t.Parallel()
	n, server, s := readySidecar(t, "--interval=1h")
	routes := []string{"/readyz", "/readyz?verbose", "/readyz/server", "/livez", "/healthz", "/status", "/metrics"}
	for range 200 {
		for _, route := range routes {
			s.Answers(route, http.StatusOK)
		}
	}
	// A kubeconfig with the same contents at another path causes no API request either.
	n.Write("/copy.conf", n.Render(n.User))
	n.Write("/var/lib/kubelet/kubeconfig", n.Render(n.User))
	n.Symlink("/copy.conf", fixture.Kubeconfig)
	s.Logs("SeveralKubeconfigs")
	if got := server.Requests.Load(); got != 1 {
		t.Errorf("%d API requests, want 1", got)
	}
}

func TestMetricsPassTheLinter(t *testing.T) {
	t.Parallel()
	n, _, s := readySidecar(t, "--interval=1h")
	overdue := n.Dated(-100*time.Hour, time.Hour)
	n.Write("/overdue.pem", overdue.PEM())
	n.Symlink("/overdue.pem", fixture.Link)
	awaitCertificate(t, s, overdue)
	metrics := s.Answers("/metrics", 200)
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("%v %v", err, problems)
	}
	expiry := float64(overdue.Leaf.NotAfter.Unix())
	fixture.Contains(t, metrics,
		"\nkubelet_ready_status 1\n",
		`kubelet_ready_reason{reason="Ready"} 1`,
		`kubelet_ready_warning{reason="RenewalOverdue"} 1`,
		fmt.Sprintf("\nkubelet_ready_certificate_expiration_timestamp_seconds %g\n", expiry),
		fmt.Sprintf("\nkubelet_ready_certificate_not_before_timestamp_seconds %g\n", float64(overdue.Leaf.NotBefore.Unix())),
		fmt.Sprintf("\nkubelet_ready_ca_expiration_timestamp_seconds %g\n", float64(n.CA.Leaf.NotAfter.Unix())),
		fmt.Sprintf("\nkubelet_ready_ca_not_before_timestamp_seconds %g\n", float64(n.CA.Leaf.NotBefore.Unix())),
		"\nkubelet_ready_rotations_total 1\n",
		"\nkubelet_ready_authentication_duration_seconds_count 2\n",
		"\nkubelet_ready_watcher_polling 0\n",
		`version="test"} 1`)
}

func TestServeSaysThatItsPortIsTaken(t *testing.T) {
	t.Parallel()
	n, _, s := readySidecar(t)
	second := nodeCommand(t, n, "serve", "--listen", strings.TrimPrefix(s.URL, "http://")).Go().Exits(1)
	fixture.Contains(t, second.Log.String(), "address already in use", "--listen")
	s.Answers("/readyz?"+strings.Repeat("x", 64<<10), http.StatusRequestHeaderFieldsTooLarge)
	s.Signal(syscall.SIGINT).Exits(0)
}

func TestExitAfterCountsOnlyWhileTheServerResponds(t *testing.T) {
	t.Parallel()
	for reason, causeFault := range map[probe.Reason]func(*fixture.Node){
		probe.Unauthorized:      func(n *fixture.Node) { n.Install(n.Foreign()) },
		probe.KubeconfigMissing: func(n *fixture.Node) { n.Remove(fixture.Kubeconfig) },
	} {
		t.Run(string(reason), func(t *testing.T) {
			t.Parallel()
			n, server, s := readySidecar(t, "--exit-after=200ms", "--interval=10ms")
			server.Fail(standin.Status(503, ""))
			s.Becomes(probe.ServerError)
			causeFault(n)
			// At this --interval, 200 more requests take much longer than --exit-after.
			before := server.Requests.Load()
			fixture.Eventually(t, "a long outage", func() bool {
				return server.Requests.Load() > before+200 || !s.Running()
			})
			s.Answers("/livez", 200)

			server.Fail(nil)
			fixture.Contains(t, s.Exits(1).Log.String(), "no usable credential for 200ms", "reason="+string(reason))
		})
	}
}
