//go:build e2e

package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

func countAttempts(t *testing.T, s *program.Sidecar) int {
	count := regexp.MustCompile(`duration_seconds_count (\d+)`).FindStringSubmatch(s.Answers("/metrics", 200))
	attempts, err := strconv.Atoi(count[1])
	fixture.Must(t, err)
	return attempts
}

func TestOneBadBackendOfThree(t *testing.T) {
	for _, state := range []string{"expired", "dead"} {
		t.Run(state, func(t *testing.T) {
			c, n := fileNode(t, cluster.Options{})
			good, bad := c.StartBackend(c.ServingPair(-time.Hour, day)), c.StartBackend(c.ServingPair(-day, -time.Hour))
			if state == "dead" {
				bad.Stop()
			}
			fixture.Must(t, addNode(t, c, readyNode(cluster.NodeName, "web"), time.Now()))
			n.Server.Server = c.StartBalancer(c.URL, good.URL, bad.URL)
			n.Embed(n.ClientCA.Issue(testca.Node(cluster.NodeName)))

			sidecar := program.Serve(t, binary, "--host-root", n.Root, "--interval=20ms")
			sidecar.Becomes(probe.Ready)
			wantSteadyProbes(t, sidecar)
			wantSteadyDiagnoses(t, c, n)

			c.DistrustClientCA()
			for _, server := range []string{c.URL, good.URL} {
				cluster.Eventually(t, "each server to reject the certificate", func() bool {
					return program.Command(t, cluster.Bin("kubectl"), "--kubeconfig", n.Path(fixture.Kubeconfig),
						"--server", server, "get", "--raw=/api").Run() != nil
				})
			}
			// One attempt may have been under way.
			before := countAttempts(t, sidecar)
			cluster.Eventually(t, "the next attempt", func() bool { return countAttempts(t, sidecar) >= before+2 })
			fixture.Contains(t, sidecar.Answers("/readyz?exclude=server", 503), "Unauthorized")
			for range 9 {
				if r := run(t, "check", "--host-root", n.Root, "--output=json").Report(); r.Reason != probe.Unauthorized {
					t.Fatalf("got %s: %s", r.Reason, r.Message)
				}
			}
		})
	}
}

// wantSteadyProbes spreads 1,000 probes over at least 200 attempts.
func wantSteadyProbes(t *testing.T, sidecar *program.Sidecar) {
	first := countAttempts(t, sidecar)
	for probes := range 1000 {
		cluster.Eventually(t, "an attempt", func() bool { return countAttempts(t, sidecar) > first+probes/5 })
		sidecar.Answers("/readyz?exclude=server", 200)
		sidecar.Answers("/readyz", 200)
	}
	var warning string
	for _, w := range sidecar.Status().Warnings {
		if w.Reason == probe.BackendUnhealthy {
			warning = w.Message
		}
	}
	t.Logf("after %d attempts: %s", countAttempts(t, sidecar)-first, warning)
	fixture.Contains(t, warning, "one bad backend")
}

func wantSteadyDiagnoses(t *testing.T, c *cluster.Cluster, n *fixture.Node) {
	admin := n.Write("/admin.conf", []byte(strings.Replace(textOf(t, c.AdminKubeconfig), c.URL, n.Server.Server, 1)))
	for range 12 {
		if r := runNodes(t, admin); r.Verdict != probe.VerdictWorks {
			t.Fatalf("nodes says %+v", r)
		}
		run(t, "doctor", "--host-root", n.Root).Exits(0)
	}
}
