//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

var (
	rounds   = flag.Int("rounds", 100, "rounds of each speed benchmark")
	baseline = flag.String("baseline", "", "another build of kubelet-ready, to time beside the floor and this one")
)

// A contender is one way to do a job. Its run does the job once, and returns how long that took.
type contender struct {
	name string
	run  func() time.Duration
}

// compareSpeeds runs each contender once a round, in random order, and prints its times beside those of the first. It
// returns their medians, in milliseconds.
func compareSpeeds(b *testing.B, rounds int, contenders ...contender) (medians []float64) {
	times := make([][]time.Duration, len(contenders))
	for range rounds {
		for _, i := range rand.Perm(len(contenders)) {
			times[i] = append(times[i], contenders[i].run())
		}
	}
	milliseconds := func(i, percentile int) float64 {
		slices.Sort(times[i])
		return times[i][(rounds*percentile-1)/100].Seconds() * 1000
	}
	fmt.Printf("%-36s %8s %8s %8s %8s %8s   (ms, %d rounds)\n",
		b.Name(), "p25", "median", "p95", "ratio", "at p95", rounds)
	for i, c := range contenders {
		fmt.Printf("  %-34s %8.2f %8.2f %8.2f %8.2f %8.2f\n",
			c.name, milliseconds(i, 25), milliseconds(i, 50), milliseconds(i, 95),
			milliseconds(i, 50)/milliseconds(0, 50), milliseconds(i, 95)/milliseconds(0, 95))
		medians = append(medians, milliseconds(i, 50))
	}
	b.ReportMetric(0, "ns/op")
	return medians
}

func untilExit(p *program.Process, start time.Time) time.Duration {
	<-p.Done
	took := time.Since(start)
	p.Exits(0)
	return took
}

// speedNode is a node at the real paths, so that nothing needs a flag.
func speedNode(b *testing.B) *cluster.Cluster {
	c := cluster.Start(b, cluster.Options{NoControllers: true})
	user := clientcmdapi.AuthInfo{ClientCertificate: cluster.CurrentCertPath, ClientKey: cluster.CurrentCertPath}
	cluster.WriteFile(b, cluster.KubeconfigPath, c.Kubeconfig(user))
	cluster.WriteFile(b, speedPEM, c.CA.Issue(testca.Node(cluster.NodeName)).PEM())
	fixture.Must(b, os.Symlink(speedPEM, cluster.CurrentCertPath))
	b.Cleanup(func() {
		fixture.Must(b, errors.Join(os.RemoveAll("/etc/kubernetes"), os.RemoveAll("/var/lib/kubelet")))
	})
	return c
}

// speedPEM has no date in its name, so that the gate does not read it ahead of time.
const speedPEM = cluster.CertDir + "/kubelet-client-new.pem"

func buildRival(b *testing.B, name string) string {
	path := filepath.Join(b.TempDir(), name)
	b.Setenv("CGO_ENABLED", "0")
	cluster.Run(b, "go", "build", "-tags=e2e", "-trimpath", "-ldflags=-s -w", "-o", path, "./internal/rivals/"+name)
	return path
}

func whoami(b *testing.B) []string {
	return []string{
		cluster.Bin("kubectl"), "auth", "whoami", "--kubeconfig", cluster.KubeconfigPath, "--cache-dir", b.TempDir(),
	}
}

// BenchmarkSpeedOfTheGate times from the rename of the link to the exit of a
// process that was waiting for it.
func BenchmarkSpeedOfTheGate(b *testing.B) {
	c := speedNode(b)
	// Each waits for a random part of its period, after it has said that it is waiting.
	waiter := func(name, says string, period time.Duration, command ...string) contender {
		return contender{name, func() time.Duration {
			const updated = cluster.CertDir + "/kubelet-client-updated.pem"
			fixture.Must(b, os.Rename(cluster.CurrentCertPath, updated))
			p := program.Command(b, command[0], command[1:]...).Go().Logs(says)
			time.Sleep(50*time.Millisecond + rand.N(period))
			start := time.Now()
			fixture.Must(b, os.Rename(updated, cluster.CurrentCertPath))
			return untilExit(p, start)
		}}
	}
	const brief = 100 * time.Millisecond
	ca := cluster.WriteFile(b, filepath.Join(b.TempDir(), "ca.crt"), c.CA.Cert)
	floor := waiter("floor", "waiting", brief, buildRival(b, "floor"), c.URL, ca, cluster.CurrentCertPath)
	waitCommand := func(path string) []string {
		return []string{path, "wait", "--strict", "--node-name", cluster.NodeName}
	}
	gate := waiter("kubelet-ready wait", "CertificateMissing", brief, waitCommand(binary)...)
	shell := func(script string) []string {
		return append([]string{"sh", "-c", script, cluster.CertDir}, whoami(b)...)
	}

	b.Run("floor", func(b *testing.B) {
		contenders := []contender{floor, gate}
		if *baseline != "" {
			contenders = append(contenders, waiter("baseline", "CertificateMissing", brief, waitCommand(*baseline)...))
		}
		compareSpeeds(b, 3**rounds, contenders...)
	})
	b.Run("all", func(b *testing.B) {
		compareSpeeds(b, *rounds, floor, gate,
			waiter("inotifywait, kubectl", "established", brief, shell(`inotifywait -e moved_to "$0" && exec "$@"`)...),
			waiter("1 s poll that builds a client", "waiting", time.Second, buildRival(b, "poll"), cluster.KubeconfigPath),
			waiter("1 s kubectl loop", "waiting", time.Second, shell(`until "$@"; do echo waiting >&2; sleep 1; done`)...))
	})
}

// BenchmarkSpeedOfTheHeartbeat times from the creation of the Lease to the exit of a
// gate that has waited for about 6 s, and counts that gate's requests and connections.
func BenchmarkSpeedOfTheHeartbeat(b *testing.B) {
	c := speedNode(b)
	apply(b, c, "{apiVersion: v1, kind: Node, metadata: {name: "+cluster.NodeName+"}}")
	leases := c.Admin.CoordinationV1().Leases("kube-node-lease")
	requests := func() (total float64) {
		counters := regexp.MustCompile(
			`apiserver_request_total\{.*resource="(?:leases|nodes|selfsubjectreviews)".*verb="(?:GET|POST)".*\} (\d+)`)
		for _, m := range counters.FindAllStringSubmatch(c.Kubectl("get", "--raw=/metrics"), -1) {
			count, _ := strconv.ParseFloat(m[1], 64)
			total += count
		}
		return total
	}
	gates, before, handshakes := max(*rounds/3, 1), requests(), 0
	compareSpeeds(b, gates, contender{"kubelet-ready wait", func() time.Duration {
		gate := run(b, "wait", "--require=node,heartbeat", "--log-level=debug").Logs("HeartbeatStale")
		time.Sleep(5500*time.Millisecond + rand.N(time.Second))
		start := time.Now()
		_, err := leases.Create(b.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: cluster.NodeName},
			Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(40))},
		}, metav1.CreateOptions{})
		fixture.Must(b, err)
		took := untilExit(gate, start)
		fixture.Must(b, leases.Delete(b.Context(), cluster.NodeName, metav1.DeleteOptions{}))
		handshakes += strings.Count(gate.Log.String(), "attempt ended")
		return took
	}})
	b.ReportMetric((requests()-before)/float64(gates)-1, "requests/gate") // less the creation
	b.ReportMetric(float64(handshakes)/float64(gates), "handshakes/gate")
}

// BenchmarkSpeedOfNodeReady times from a Node's turning Ready to the exit of the gate. As in a join, the Node has
// appeared under a second before, and was not Ready then.
func BenchmarkSpeedOfNodeReady(b *testing.B) {
	c := speedNode(b)
	nodes := c.Admin.CoreV1().Nodes()
	waiter := func(name, path string) contender {
		return contender{name, func() time.Duration {
			gate := program.Command(b, path, "wait", "--require=node-ready").Go().Logs("NodeNotRegistered")
			time.Sleep(4*time.Second + rand.N(time.Second)) // The delay between its attempts grows in this time.
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: cluster.NodeName}}
			node, err := nodes.Create(b.Context(), node, metav1.CreateOptions{})
			fixture.Must(b, err)
			time.Sleep(700 * time.Millisecond)
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			start := time.Now()
			_, err = nodes.UpdateStatus(b.Context(), node, metav1.UpdateOptions{})
			fixture.Must(b, err)
			took := untilExit(gate, start)
			fixture.Must(b, nodes.Delete(b.Context(), cluster.NodeName, metav1.DeleteOptions{}))
			return took
		}}
	}
	contenders := []contender{waiter("kubelet-ready wait", binary)}
	if *baseline != "" {
		contenders = append(contenders, waiter("baseline", *baseline))
	}
	if median := compareSpeeds(b, max(*rounds/5, 1), contenders...)[0]; median > 300 {
		b.Errorf("the median is %.0f ms, want at most 300", median)
	}
}

// BenchmarkSpeedAfterAnOutage times how much later the gate opens than a client
// that asks every 5 ms is first let in by a starting server.
func BenchmarkSpeedAfterAnOutage(b *testing.B) {
	c := speedNode(b)
	compareSpeeds(b, max(*rounds/5, 1), contender{"kubelet-ready wait", func() time.Duration {
		c.StopAPIServer()
		gate := run(b, "wait").Logs("ServerUnreachable")
		opened := make(chan time.Time)
		go func() {
			<-gate.Done
			opened <- time.Now()
		}()
		c.LaunchAPIServer()
		cluster.Eventually(b, "the server", func() bool {
			for range 200 {
				if _, err := fixture.WhoAmI(b.Context(), cluster.KubeconfigPath); err == nil {
					return true
				}
				time.Sleep(5 * time.Millisecond)
			}
			return false
		})
		back := time.Now()
		late := (<-opened).Sub(back)
		gate.Exits(0)
		return late
	}})
}

// BenchmarkSpeedWhenIdle reports the share of a core, and the memory, of a gate
// that waits for a certificate and of a ready sidecar.
func BenchmarkSpeedWhenIdle(b *testing.B) {
	c := speedNode(b)
	n := fixture.NewNode(b, asFixture(c))
	n.WriteKubeconfig()
	idle := map[string]*program.Process{
		"wait":  run(b, "wait", "--host-root", n.Root).Logs("CertificateMissing"),
		"serve": program.Serve(b, binary).Logs("reason=Ready"),
	}
	used := func(p *program.Process) (total time.Duration) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
		for _, path := range threads {
			stat, err := os.ReadFile(path)
			fixture.Must(b, err)
			nanoseconds, err := strconv.Atoi(strings.Fields(string(stat))[0])
			fixture.Must(b, err)
			total += time.Duration(nanoseconds)
		}
		return total
	}
	const span = 2 * time.Minute
	before := map[string]time.Duration{"wait": used(idle["wait"]), "serve": used(idle["serve"])}
	time.Sleep(span)
	for name, p := range idle {
		b.ReportMetric(100*float64(used(p)-before[name])/float64(span), name+"-%core")
		b.ReportMetric(p.PeakMiB(), name+"-MiB")
	}
	b.ReportMetric(0, "ns/op")
}
