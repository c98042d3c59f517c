//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const fleetSize = 1000

// manyLoops is many of serve's loops, with its default interval of a minute.
type manyLoops struct {
	start    time.Time
	mu       sync.Mutex
	attempts [3600]int // by the second in which they began
	reasons  [fleetSize]probe.Reason
	seen     map[probe.Reason]int
}

func (f *manyLoops) observe(node int, u probe.Update) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reasons[node] = u.Report.Reason
	if u.Attempt > 0 {
		f.attempts[int((time.Since(f.start)-u.Attempt).Seconds())]++
		f.seen[u.Report.Reason]++
	}
}

// BenchmarkFleet starts the loops at one instant, and takes them through an
// outage and a spell of 401s. It fails on a burst, or on a steady rate other
// than nodes / interval. It takes ten minutes.
func BenchmarkFleet(b *testing.B) {
	c := cluster.Start(b, cluster.Options{NoControllers: true})
	var roots []string
	for i := range fleetSize {
		n := fixture.NewNode(b, asFixture(c))
		n.Embed(c.CA.Issue(testca.Node(fmt.Sprint("node-", i))))
		roots = append(roots, n.Root)
	}
	f := &manyLoops{start: time.Now(), seen: map[probe.Reason]int{}}
	ctx, cancel := context.WithCancel(b.Context())
	var loops sync.WaitGroup
	defer loops.Wait()
	defer cancel()
	for i, root := range roots {
		loops.Go(func() {
			if err := probe.Watch(ctx, probe.Options{HostRoot: root}, func(u probe.Update) { f.observe(i, u) }); err != nil {
				b.Error(err)
			}
		})
	}

	fmt.Println("seconds   phase      attempts per second: mean, busiest")
	from := 0
	for _, phase := range []struct {
		name    string
		seconds int
		begin   func()
		ends    probe.Reason
	}{
		{"start", 30, func() {}, probe.Ready},
		{"steady", 120, func() {}, probe.Ready},
		{"outage", 90, c.StopAPIServer, probe.ServerUnreachable},
		{"recovery", 60, c.StartAPIServer, probe.Ready},
		{"401s", 120, func() { c.TrustClientCAs(c.ClientCA) }, probe.Unauthorized},
		{"recovery", 60, func() { c.TrustClientCAs(c.CA) }, probe.Ready},
		{"steady", 120, func() {}, probe.Ready},
	} {
		phase.begin()
		until := from + phase.seconds
		time.Sleep(time.Until(f.start.Add(time.Duration(until) * time.Second)))
		f.mu.Lock()
		seconds, reasons := slices.Clone(f.attempts[from:until]), f.reasons
		f.mu.Unlock()

		for window := range slices.Chunk(seconds, 15) {
			bar := strings.Repeat("#", int(mean(window)/2))
			fmt.Printf("%3d-%-5d %-9s %6.1f %5d  %s\n", from, from+15, phase.name, mean(window), slices.Max(window), bar)
			from += 15
		}
		if i := slices.IndexFunc(reasons[:], func(r probe.Reason) bool { return r != phase.ends }); i >= 0 {
			b.Errorf("%s: a node ended as %s", phase.name, reasons[i])
		}
		if rate := mean(seconds) / (fleetSize / 60.0); phase.name == "steady" && (rate < 0.9 || rate > 1.1) {
			b.Errorf("the steady rate is %.2f times nodes / interval", rate)
		}
		if busiest := slices.Max(seconds); phase.name != "start" && busiest > fleetSize/5 {
			b.Errorf("%s: %d attempts in one second", phase.name, busiest)
		}
	}
	cancel()
	loops.Wait()
	fmt.Println("verdicts after an attempt:", f.seen)
	b.ReportMetric(0, "ns/op")
}

func mean(counts []int) float64 {
	var sum int
	for _, n := range counts {
		sum += n
	}
	return float64(sum) / float64(len(counts))
}
