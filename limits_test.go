package main

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// connect opens connections that send request and then stay silent.
func connect(tb testing.TB, s *program.Sidecar, clients int, request string) {
	for range clients {
		conn, err := new(net.Dialer).DialContext(tb.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
		fixture.Must(tb, err)
		tb.Cleanup(func() { _ = conn.Close() })
		_, _ = conn.Write([]byte(request)) // it may have been closed already
	}
}

const probeRequest = "GET /readyz HTTP/1.1\r\nHost: node\r\n\r\n"

func limitDescriptors(t *testing.T, s *program.Sidecar, limit uint64) {
	var old unix.Rlimit
	fixture.Must(t, unix.Prlimit(s.Process.Process.Pid, unix.RLIMIT_NOFILE, nil, &old))
	fixture.Must(t, unix.Prlimit(s.Process.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}, nil))
}

func TestClientsCannotUseUpTheDescriptors(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]string{"silent": "", "idle": probeRequest, "unfinished": probeRequest[:10]} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			n.Join()
			address := program.FreeAddress()
			p := program.Command(t, "sh", "-c", `ulimit -n 256 && exec "$@"`, "sh",
				binary, "serve", "--host-root", n.Root, "--listen", address, "--interval=20ms", "--exit-after=100ms")
			s := &program.Sidecar{Process: p.Go().Logs("reason=Ready"), URL: "http://" + address}
			connect(t, s, 300, request)
			awaitCertificate(t, s, n.Install(n.Good()))
			if log := s.Log.String(); strings.Contains(log, "no longer ready") {
				t.Error(log)
			}
		})
	}
}

func TestOwnShortageDoesNotCountAgainstTheNode(t *testing.T) {
	t.Parallel()
	_, _, s := readySidecar(t, "--interval=20ms", "--exit-after=20ms", "--offline")
	limitDescriptors(t, s, 3)
	s.Logs("short of resources")
	for range 200 { // over the connection that is open already
		if status, body := s.Get("/readyz"); status != 503 || !strings.Contains(body, "blocked by Starting") {
			t.Fatalf("%d %s", status, body)
		}
	}
	limitDescriptors(t, s, 256)
	s.Becomes(probe.Ready)
	s.Signal(syscall.SIGTERM).Exits(0)
}

// largeKubeconfigs are additions to a working kubeconfig.
var largeKubeconfigs = map[string]struct {
	text   string
	reason probe.Reason
}{
	"1000-aliases":    {"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]\n", probe.FileTooLarge},
	"nested-aliases":  {nestedAliases(), probe.FileTooLarge},
	"alias-of-itself": {"a: &a [*a]\n", probe.FileTooLarge},
	"4-MiB-list":      {"a: [" + strings.Repeat("1,", 2<<20-2000) + "]\n", probe.FileTooLarge},
	"1-MiB-list":      {"a: [" + strings.Repeat("1,", 500_000) + "]\n", probe.FileTooLarge},
	"longest-list":    {"a: [" + strings.Repeat("{},", 4900) + "]\n", probe.Ready},
	"deepest-list":    {"a: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "\n", probe.Ready},
	"longest-string":  {"a: " + strings.Repeat("x", 1_040_000) + "\n", probe.Ready},
	"escaped-string":  {"a: " + strings.Repeat("<", 1_040_000) + "\n", probe.Ready},
	"most-aliased":    {"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 9) + "]\n", probe.Ready},
}

func nestedAliases() string {
	var text strings.Builder
	text.WriteString("a0: &a0 [x]\n")
	for i := range 30 {
		fmt.Fprintf(&text, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text.String()
}

func withLargeKubeconfig(tb testing.TB, text string) *fixture.Node {
	n, _ := fixture.StandIn(tb)
	n.Join()
	n.Write(fixture.Kubeconfig, append(n.Render(n.User), text...))
	return n
}

func TestLargeKubeconfigGetsAVerdictOrNamesTheLimit(t *testing.T) {
	t.Parallel()
	for name, tc := range largeKubeconfigs {
		r := on(t, withLargeKubeconfig(t, tc.text), "check", "--output=json").Go().Report()
		if r.Reason != tc.reason || !r.Ready && !strings.Contains(r.Message, "the limit of") {
			t.Errorf("%s: %s: %s", name, r.Reason, r.Message)
		}
	}
}

func reportPeak(b *testing.B, s *program.Sidecar, budget float64) {
	peak := s.PeakMiB()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	if peak > budget {
		b.Errorf("%.1f MiB resident, want at most %.0f", peak, budget)
	}
}

// BenchmarkLimitsOfClients fails if HTTP clients take a sidecar past 40 MiB, or
// keep a new probe from being answered.
func BenchmarkLimitsOfClients(b *testing.B) {
	b.Run("3000-idle", func(b *testing.B) {
		_, _, s := readySidecar(b)
		connect(b, s, 3000, probeRequest)
		s.Answers("/readyz", 200)
		reportPeak(b, s, 40)
	})
	b.Run("1000-scrapes", func(b *testing.B) {
		_, _, s := readySidecar(b)
		var scrapes sync.WaitGroup
		statuses := make([]int, 1000)
		for i := range statuses {
			scrapes.Go(func() { statuses[i], _ = s.Get("/metrics") })
		}
		scrapes.Wait()
		var answered float64
		for _, status := range statuses {
			if status == http.StatusOK {
				answered++
			}
		}
		s.Answers("/readyz", 200)
		reportPeak(b, s, 40)
		b.ReportMetric(answered, "answered")
	})
}

// BenchmarkLimitsOfInput fails if a file, a plugin or a reply takes a sidecar past 48 MiB.
func BenchmarkLimitsOfInput(b *testing.B) {
	run := func(name string, reason probe.Reason, node func(*testing.B) *fixture.Node) {
		b.Run(name, func(b *testing.B) {
			n := node(b)
			s := program.Serve(b, binary, "--kubeconfig", n.Path(fixture.Kubeconfig), "--cert-dir", n.Path(fixture.CertDir))
			b.ResetTimer()
			s.Becomes(reason)
			b.ReportMetric(float64(b.Elapsed().Milliseconds()), "ms-to-verdict")
			reportPeak(b, s, 48)
		})
	}
	for name, tc := range largeKubeconfigs {
		run(name, tc.reason, func(b *testing.B) *fixture.Node { return withLargeKubeconfig(b, tc.text) })
	}
	run("4-MiB-CA", probe.Ready, func(b *testing.B) *fixture.Node {
		n, _ := fixture.StandIn(b)
		bundle := strings.Repeat(string(n.CA.Cert), 4<<20/len(n.CA.Cert))
		n.Server.CertificateAuthorityData, n.Server.CertificateAuthority = nil, n.Write("/ca.crt", []byte(bundle))
		n.Join()
		return n
	})
	run("plugin-prints-aliases", probe.CredentialPluginFailed, func(b *testing.B) *fixture.Node {
		n, _ := fixture.StandIn(b)
		n.UsePlugin("cat " + n.Write("/output", []byte(largeKubeconfigs["1000-aliases"].text)))
		return n
	})
	run("server-lists-groups", probe.ServerError, func(b *testing.B) *fixture.Node {
		n, server := fixture.StandIn(b)
		n.Join()
		server.Fail(standin.Reply(201, `{"kind":"SelfSubjectReview","status":{"userInfo":{"groups":[`+strings.Repeat(`"",`, 1<<20)+`""]}}}`))
		return n
	})
}
