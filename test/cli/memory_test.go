package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// BenchmarkSoak fails if a sidecar grows. Each round has 10,000 probes, 100
// rotations, an outage and a reset. Run it with -benchtime=1x.
func BenchmarkSoak(b *testing.B) {
	for _, size := range []struct {
		name   string
		rounds int
	}{{"short", 3}, {"full", 10}, {"tenfold", 100}} {
		b.Run(size.name, func(b *testing.B) { soak(b, size.rounds) })
	}
}

// resourceCounts says how much a sidecar has in use. The watches are inotify watches.
type resourceCounts struct{ goroutines, descriptors, watches int }

// grewFrom reports whether more is in use than at first, or the number of watches has changed. It allows one more
// goroutine, because a request for /metrics sometimes counts one that net/http starts for that request.
func (c resourceCounts) grewFrom(first resourceCounts) bool {
	return c.goroutines > first.goroutines+1 || c.descriptors > first.descriptors || c.watches != first.watches
}

func soak(b *testing.B, rounds int) {
	n, server, s := readySidecar(b, "--interval=200ms")
	routes := []string{"/readyz", "/readyz", "/readyz?verbose", "/livez", "/status"}
	var first, last resourceCounts
	var firstPeak float64
	for round := range rounds {
		for range 100 {
			n.Rotate(n.Good())
			s.Answers("/metrics", 200)
			for i := range 100 {
				s.Answers(routes[i%len(routes)], 200)
			}
		}
		server.Stop()
		s.Becomes(probe.ServerUnreachable)
		server.Restart()
		n.Remove(fixture.CertDir)
		s.Becomes(probe.CertificateMissing)
		awaitCertificate(b, s, n.Install(n.Good()))

		if last = countIdleResources(b, s); round == 0 {
			first, firstPeak = last, s.PeakMiB()
		} else if last.grewFrom(first) {
			b.Fatalf("after round %d it holds %+v, after the first %+v", round+1, last, first)
		}
	}
	peak := s.PeakMiB()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(last.goroutines), "goroutines")
	b.ReportMetric(float64(last.descriptors), "descriptors")
	b.ReportMetric(float64(last.watches), "watches")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(peak/firstPeak, "peak/first-round")
	if peak > 27 {
		b.Errorf("%.1f MiB resident, want at most 27", peak)
	}
}

// countIdleResources returns the median counts of many samples. The highest may include a request to the server. The
// lowest is no steadier, since the scrape's own goroutines are counted only if they happen to be alive.
func countIdleResources(b *testing.B, s *program.Sidecar) resourceCounts {
	var goroutines, descriptors, watches []int
	for range 31 {
		open, watched := fixture.Descriptors(s.Process.Process.Pid)
		descriptors, watches = append(descriptors, open), append(watches, watched)
		goroutines = append(goroutines, findNumber(b, s.Answers("/metrics", 200), `\ngo_goroutines (\d+)`))
		time.Sleep(5 * time.Millisecond)
	}
	return resourceCounts{median(goroutines), median(descriptors), median(watches)}
}

func median(counts []int) int {
	slices.Sort(counts)
	return counts[len(counts)/2]
}

// BenchmarkFootprint fails if the binary is too large, or if wait uses too much memory.
func BenchmarkFootprint(b *testing.B) {
	info, err := os.Stat(binary)
	fixture.Must(b, err)
	size := float64(info.Size()) / (1 << 20)

	n, server := fixture.StandIn(b)
	gate := nodeCommand(b, n, "wait").Go().Logs("KubeconfigMissing")
	n.WriteKubeconfig()
	// These are enough TLS handshakes for the heap to reach the size at which it is collected.
	for range 300 {
		before := server.Requests.Load()
		n.Install(n.Foreign())
		fixture.Eventually(b, "an attempt", func() bool { return server.Requests.Load() > before })
	}
	peak := gate.PeakMiB()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(size, "binary-MiB")
	b.ReportMetric(peak, "wait-peak-MiB")
	if size > 17 || peak > 22 {
		b.Errorf("the binary is %.1f MiB and wait holds %.1f MiB, want at most 17 and 22", size, peak)
	}
}

// BenchmarkFaults compares a sidecar's peak memory under each fault, after 100
// checks or more, with a healthy one's. It fails above the memory limit of the shipped pods.
func BenchmarkFaults(b *testing.B) {
	const created = "HTTP/1.1 201 Created\r\n"
	serverFault := func(h http.HandlerFunc) func(*fixture.Node, *standin.Server) {
		return func(_ *fixture.Node, s *standin.Server) { s.Fail(h) }
	}
	var healthyPeak float64
	for _, tc := range []struct {
		name       string
		reason     probe.Reason
		causeFault func(*fixture.Node, *standin.Server)
	}{
		{"healthy", probe.Ready, serverFault(nil)},
		{"hangs", probe.ServerUnreachable, serverFault(standin.Hang)},
		{
			"drips", probe.ServerError,
			serverFault(standin.Stream(created+"\r\n", " ", time.Millisecond)),
		},
		{
			"endless-headers", probe.ServerError,
			serverFault(standin.Stream(created, "X: y\r\n", 0)),
		},
		{
			"endless-body", probe.ServerError,
			serverFault(standin.Stream(created+"\r\n", strings.Repeat(" ", 1<<16), 0)),
		},
		{"10000-certificates", probe.CertificateInvalid, func(n *fixture.Node, _ *standin.Server) {
			for i := range 10_000 {
				n.Write(fmt.Sprintf("%s/kubelet-client-2001-%05d.pem", fixture.CertDir, i), nil)
			}
			n.Write(fixture.Link, nil)
		}},
		{"noisy-neighbour", probe.Ready, func(n *fixture.Node, _ *standin.Server) {
			for i := range 100_000 {
				n.Write(fmt.Sprint(fixture.CertDir, "/noise-", i%10), nil)
			}
		}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			n, server, s := readySidecar(b, "--interval=10ms", "--request-timeout=100ms")
			tc.causeFault(n, server)
			for range 100 {
				fixture.Must(b, os.Chmod(n.Path(fixture.Kubeconfig), 0o600))
				time.Sleep(20 * time.Millisecond)
			}
			s.Becomes(tc.reason)
			peak := s.PeakMiB()
			healthyPeak = cmp.Or(healthyPeak, peak)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(peak/healthyPeak, "peak/healthy")
			if peak > 64 {
				b.Errorf("%.1f MiB resident", peak)
			}
		})
	}
}

// findNumber returns the integer that the pattern's first group matches in text.
func findNumber(tb testing.TB, text, pattern string) int {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		tb.Fatalf("no %s in:\n%s", pattern, text)
	}
	n, err := strconv.Atoi(match[1])
	fixture.Must(tb, err)
	return n
}
