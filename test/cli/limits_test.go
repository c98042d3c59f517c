package cli

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func limitDescriptors(t *testing.T, s *program.Sidecar, limit uint64) {
	pid := s.Process.Process.Pid
	var old unix.Rlimit
	fixture.Must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &old))
	fixture.Must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}, nil))
}

func TestClientsCannotUseUpTheDescriptors(t *testing.T) {
	t.Parallel()
	requests := map[string]string{
		"silent":     "",
		"idle":       program.ProbeRequest,
		"unfinished": program.ProbeRequest[:10],
		"no body":    program.RequestWithoutItsBody,
	}
	for name, request := range requests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			n.Join()
			address := program.FreeAddress()
			p := program.Command(t, "sh", "-c", `ulimit -n 256 && exec "$@"`, "sh",
				binary, "serve", "--host-root", n.Root, "--listen", address, "--interval=20ms", "--exit-after=100ms")
			s := &program.Sidecar{Process: p.Go().Logs("reason=Ready"), URL: "http://" + address}
			s.Connect(300, request)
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
	// These requests need no new descriptor, because they use the connection that is already open.
	for range 200 {
		if status, body := s.Get("/readyz"); status != 503 || !strings.Contains(body, "blocked by Starting") {
			t.Fatalf("%d %s", status, body)
		}
	}
	limitDescriptors(t, s, 256)
	s.Becomes(probe.Ready)
	s.Signal(syscall.SIGTERM).Exits(0)
}

// nodeWithLargeKubeconfig returns a joined node whose kubeconfig ends with text.
func nodeWithLargeKubeconfig(tb testing.TB, text string) *fixture.Node {
	n, _ := fixture.StandIn(tb)
	n.Join()
	n.Write(fixture.Kubeconfig, append(n.Render(n.User), text...))
	return n
}

func TestLargeKubeconfigGetsAVerdictOrNamesTheLimit(t *testing.T) {
	t.Parallel()
	for name, tc := range program.LargeKubeconfigs {
		r := nodeCommand(t, nodeWithLargeKubeconfig(t, tc.Text), "check", "--output=json").Go().Report()
		if r.Reason != tc.Reason || (!r.Ready && !strings.Contains(r.Message, "the limit of")) {
			t.Errorf("%s: %s: %s", name, r.Reason, r.Message)
		}
	}
}

// reportPeak reports the sidecar's peak memory, and fails the benchmark if that is above the limit.
func reportPeak(b *testing.B, s *program.Sidecar, limitMiB float64) {
	peak := s.PeakMiB()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	if peak > limitMiB {
		b.Errorf("%.1f MiB resident, want at most %.0f", peak, limitMiB)
	}
}

// BenchmarkLimitsOfClients fails if HTTP clients take a sidecar past 40 MiB, or
// keep a new probe from being answered.
func BenchmarkLimitsOfClients(b *testing.B) {
	b.Run("3000-idle", func(b *testing.B) {
		_, _, s := readySidecar(b)
		s.Connect(3000, program.ProbeRequest)
		s.Answers("/readyz", 200)
		reportPeak(b, s, 40)
	})
	b.Run("1500-without-a-body", func(b *testing.B) {
		_, _, s := readySidecar(b)
		s.Connect(1500, program.RequestWithoutItsBody)
		b.ResetTimer()
		program.At(b, s.URL).Answers("/readyz", 200)
		waited := b.Elapsed()
		reportPeak(b, s, 40)
		b.ReportMetric(float64(waited.Milliseconds()), "ms-to-answer")
		if waited > 3*time.Second {
			b.Errorf("a probe waited %s, which is longer than the shipped probes' timeout", waited)
		}
	})
	b.Run("1000-scrapes", func(b *testing.B) {
		_, _, s := readySidecar(b)
		answered := s.ScrapeAtOnce(1000)
		s.Answers("/readyz", 200)
		reportPeak(b, s, 40)
		b.ReportMetric(float64(answered), "answered")
	})
}

// BenchmarkLimitsOfInput fails if a file, a plugin or a reply takes a sidecar past 48 MiB.
func BenchmarkLimitsOfInput(b *testing.B) {
	run := func(name string, reason probe.Reason, node func(*testing.B) *fixture.Node) {
		b.Run(name, func(b *testing.B) {
			n := node(b)
			kubeconfig, certDir := n.Path(fixture.Kubeconfig), n.Path(fixture.CertDir)
			s := program.Serve(b, binary, "--kubeconfig", kubeconfig, "--cert-dir", certDir)
			b.ResetTimer()
			s.Becomes(reason)
			b.ReportMetric(float64(b.Elapsed().Milliseconds()), "ms-to-verdict")
			reportPeak(b, s, 48)
		})
	}
	for name, tc := range program.LargeKubeconfigs {
		run(name, tc.Reason, func(b *testing.B) *fixture.Node { return nodeWithLargeKubeconfig(b, tc.Text) })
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
		n.UsePlugin("cat " + n.Write("/output", []byte(program.LargeKubeconfigs["1000-aliases"].Text)))
		return n
	})
	run("server-sends-invalid-text", probe.ServerError, func(b *testing.B) *fixture.Node {
		n, server := fixture.StandIn(b)
		n.Join()
		server.Fail(standin.Reply(503, `{"status":"Failure","message":"`+strings.Repeat("\xff", 4<<20-100)+`"}`))
		return n
	})
	run("server-lists-groups", probe.ServerError, func(b *testing.B) *fixture.Node {
		n, server := fixture.StandIn(b)
		n.Join()
		groups := strings.Repeat(`"",`, 1<<20) + `""`
		server.Fail(standin.Reply(201, `{"kind":"SelfSubjectReview","status":{"userInfo":{"groups":[`+groups+`]}}}`))
		return n
	})
}
