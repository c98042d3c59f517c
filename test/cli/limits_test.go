package cli

import (
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func limitDescriptors(t *testing.T, s *program.Sidecar, limit uint64) {
	var old unix.Rlimit
	fixture.Must(t, unix.Prlimit(s.Process.Process.Pid, unix.RLIMIT_NOFILE, nil, &old))
	fixture.Must(t, unix.Prlimit(s.Process.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}, nil))
}

func TestClientsCannotUseUpTheDescriptors(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]string{"silent": "", "idle": program.ProbeRequest, "unfinished": program.ProbeRequest[:10]} {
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
	for range 200 { // over the connection that is open already
		if status, body := s.Get("/readyz"); status != 503 || !strings.Contains(body, "blocked by Starting") {
			t.Fatalf("%d %s", status, body)
		}
	}
	limitDescriptors(t, s, 256)
	s.Becomes(probe.Ready)
	s.Signal(syscall.SIGTERM).Exits(0)
}

func withLargeKubeconfig(tb testing.TB, text string) *fixture.Node {
	n, _ := fixture.StandIn(tb)
	n.Join()
	n.Write(fixture.Kubeconfig, append(n.Render(n.User), text...))
	return n
}

func TestLargeKubeconfigGetsAVerdictOrNamesTheLimit(t *testing.T) {
	t.Parallel()
	for name, tc := range program.LargeKubeconfigs {
		r := on(t, withLargeKubeconfig(t, tc.Text), "check", "--output=json").Go().Report()
		if r.Reason != tc.Reason || !r.Ready && !strings.Contains(r.Message, "the limit of") {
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
		s.Connect(3000, program.ProbeRequest)
		s.Answers("/readyz", 200)
		reportPeak(b, s, 40)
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
			s := program.Serve(b, binary, "--kubeconfig", n.Path(fixture.Kubeconfig), "--cert-dir", n.Path(fixture.CertDir))
			b.ResetTimer()
			s.Becomes(reason)
			b.ReportMetric(float64(b.Elapsed().Milliseconds()), "ms-to-verdict")
			reportPeak(b, s, 48)
		})
	}
	for name, tc := range program.LargeKubeconfigs {
		run(name, tc.Reason, func(b *testing.B) *fixture.Node { return withLargeKubeconfig(b, tc.Text) })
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
	run("server-lists-groups", probe.ServerError, func(b *testing.B) *fixture.Node {
		n, server := fixture.StandIn(b)
		n.Join()
		server.Fail(standin.Reply(201, `{"kind":"SelfSubjectReview","status":{"userInfo":{"groups":[`+strings.Repeat(`"",`, 1<<20)+`""]}}}`))
		return n
	})
}
