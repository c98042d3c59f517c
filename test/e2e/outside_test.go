//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// This file says what the command nodes makes of each fault of the real nodes.

// These answers name no root cause.
const (
	// noSign lists the node as Ready, and says that it cannot tell whether a pod starts.
	noSign = probe.Ready
	// inDoubt quotes a sign of trouble, and says that it cannot tell.
	inDoubt = probe.Undetermined
	// silent and notListening call the node broken, and say that they cannot tell why.
	silent       = probe.HeartbeatStale
	notListening = probe.KubeletNotRunning
)

var noRootCause = []probe.Reason{noSign, inDoubt, silent, notListening, probe.Starting}

// A view is the reason that nodes gives for a fault, with no agent on the node and with the chart's pod.
type view struct {
	alone, withChart probe.Reason
	// named is set if it is the answer for a node that the user names.
	named bool
}

func always(reason probe.Reason) view                 { return view{alone: reason, withChart: reason} }
func whenNamed(reason probe.Reason) view              { return view{alone: reason, withChart: reason, named: true} }
func aloneAndWithChart(alone, with probe.Reason) view { return view{alone: alone, withChart: with} }

var views = map[string]view{
	"disk pressure":                          always(probe.NodeUnderPressure),
	"memory pressure":                        always(probe.NodeUnderPressure),
	"PID pressure":                           always(probe.NodeUnderPressure),
	"full disk of the logs":                  always(noSign),
	"no inodes for the runtime":              always(inDoubt),
	"read-only file system of the kubelet":   always(inDoubt),
	"read-only mount of the kubelet":         always(inDoubt),
	"dead mount of the logs":                 always(inDoubt),
	"dead mount of the kubelet":              always(noSign),
	"sandbox image gone":                     always(inDoubt),
	"CNI programs gone":                      always(inDoubt),
	"CNI directory made again":               always(probe.PodsCannotStart),
	"CNI plugin that no file names any more": always(inDoubt),
	"CNI plugin that says it is down":        always(probe.PodsCannotStart),
	"runc gone":                              always(inDoubt),
	pluginWaits:                              always(inDoubt),
	"sysctl of the runtime's own":            always(inDoubt),
	"layers gone, and another snapshotter":   always(inDoubt),
	"runtime upgraded without a restart":     always(inDoubt),
	"sandbox image under its old key":        always(inDoubt),
	"snapshots gone":                         always(inDoubt),
	"CNI version too new":                    always(inDoubt),
	"hosts file gone":                        always(inDoubt),
	"resolvConf gone":                        always(inDoubt),
	"runtime frozen":                         always(inDoubt),
	"CRI turned off":                         always(inDoubt),
	"runtime's configuration broken":         always(inDoubt),
	"endpoint of CRI-O":                      always(notListening),
	"no endpoint and no runtime":             always(notListening),
	"another client CA":                      always(probe.KubeletUnreachable),
	"node IP on no interface":                always(probe.KubeletUnreachable),
	"port taken":                             always(silent),
	"unit disabled":                          always(probe.KubeletNotRunning),
	"unit file gone":                         always(probe.KubeletNotRunning),
	"wrong type in the configuration":        always(probe.KubeletNotRunning),
	"drop-in without --kubeconfig":           always(probe.KubeletNotRunning),
	"name does not resolve":                  aloneAndWithChart(silent, probe.ServerUnreachable),
	"webhook refuses the Lease":              always(probe.HeartbeatStale),

	// The chart's pod notices these two only after two of its attempts, for which the test does not wait.
	"port dropped":          always(silent),
	"large packets dropped": always(silent),

	"expired certificate and rejected token":  aloneAndWithChart(silent, probe.CertificateExpired),
	"empty":                                   aloneAndWithChart(notListening, probe.CertificateInvalid),
	"link lost":                               aloneAndWithChart(notListening, probe.CertificateMissing),
	"old embedded CA":                         aloneAndWithChart(silent, probe.ServerUntrusted),
	"embedded beside an empty store":          always(notListening),
	"embedded beside a foreign store":         always(silent),
	"embedded expired beside a good store":    aloneAndWithChart(notListening, probe.CertificateExpired),
	"embedded expired beside a foreign store": aloneAndWithChart(notListening, probe.CertificateExpired),
	"embedded foreign beside a foreign store": aloneAndWithChart(silent, probe.Unauthorized),

	"stopped":                             always(probe.KubeletNotRunning),
	"masked":                              always(probe.KubeletNotRunning),
	"swap":                                always(probe.KubeletNotRunning),
	"configuration gone":                  always(probe.KubeletNotRunning),
	"cgroup v1":                           always(probe.KubeletNotRunning),
	"cgroup drivers":                      always(inDoubt),
	"unknown flag":                        always(probe.KubeletNotRunning),
	"watchdog":                            always(probe.KubeletNotRunning),
	"runtime stopped":                     always(probe.RuntimeNotReady),
	"renamed":                             always(silent),
	"Node deleted":                        whenNamed(probe.NodeNotRegistered),
	"registration refused":                whenNamed(probe.NodeNotRegistered),
	"dead proxy":                          always(silent),
	"expired":                             aloneAndWithChart(notListening, probe.CertificateExpired),
	"foreign with the clock a little off": aloneAndWithChart(silent, probe.Unauthorized),
	"clock two years ahead":               always(probe.ClockSkew),
}

// withoutChart has nodes look for the chart where it is not, which is all that it sees of a cluster without one.
const withoutChart = "--chart-namespace=default"

// runNodes returns the report, and requires the exit status that belongs to its verdict.
func runNodes(t testing.TB, kubeconfig string, args ...string) (r fleet.Report) {
	t.Helper()
	args = append([]string{"nodes", "--output=json", "--kubeconfig", kubeconfig}, args...)
	cmd := program.Command(t, raceBinary, args...)
	runErr := cmd.Run()
	output := []byte(cmd.Out.String())
	program.WantNoRace(t, cmd.Log.String())
	if err := json.Unmarshal(output, &r); err != nil {
		t.Fatalf("%v: %s", errors.Join(err, runErr), output)
	}
	want := map[probe.Verdict]int{probe.VerdictWorks: 0, probe.VerdictBroken: 1, probe.VerdictUnknown: 3}[r.Verdict]
	if got := cmd.ProcessState.ExitCode(); got != want {
		t.Fatalf("the status is %d for %s", got, output)
	}
	return r
}

// An outsider looks at a cluster's one node.
type outsider struct {
	t          testing.TB
	cluster    *cluster.Cluster
	name       string
	eventually func(what string, done func() bool)
	// startTime is how long a pod may take to start.
	startTime time.Duration
}

// look returns the zero Node if there is none.
func (o outsider) look(args ...string) (node fleet.Node) {
	o.t.Helper()
	for _, node = range runNodes(o.t, o.cluster.AdminKubeconfig, args...).Nodes {
		if node.NodeName != o.name {
			o.t.Fatalf("got %+v", node)
		}
	}
	return node
}

// await waits for the view of a fault whose root cause is given. No answer on the way there may name another cause.
func (o outsider) await(fault string, cause probe.Reason) {
	o.t.Helper()
	want, ok := views[fault]
	if !ok {
		o.t.Fatalf("the table of views lacks %s", fault)
	}
	var args []string
	if want.named {
		args = []string{o.name}
	}
	o.awaitReason(want.withChart, cause, args)
	o.awaitReason(want.alone, cause, append(args, withoutChart))
}

// awaitReason also takes a better answer than it wants, since some faults show more as time passes.
func (o outsider) awaitReason(want, cause probe.Reason, args []string) {
	o.t.Helper()
	var node fleet.Node
	defer func() { o.t.Logf("nodes %s: %s, %s: %s", args, node.Verdict, node.Reason, node.Message) }()
	o.eventually("nodes to say "+string(want), func() bool {
		node = o.look(args...)
		reason := node.Reason
		admitsDoubt := node.Verdict == probe.VerdictUnknown || strings.Contains(node.Message, "cannot tell")
		namesNoCause := admitsDoubt && slices.Contains(noRootCause, reason)
		// Logs fail as soon as a kubelet has stopped, and before its Lease has expired.
		if node.NodeName != "" && reason != cause && !namesNoCause && reason != probe.KubeletUnreachable {
			o.t.Fatalf("the cause is %s", cause)
		}
		return reason == want || reason == cause || want == noSign
	})
}

// wantNotBroken is for a node on which a pod has just started.
func (o outsider) wantNotBroken() {
	o.t.Helper()
	if node := o.look(); node.Verdict == probe.VerdictBroken {
		o.t.Fatalf("a pod starts, and nodes says %s: %s", node.Reason, node.Message)
	}
}

// wantAgreement requires --start-pod to give the verdict that the oracle has just given, and to leave no pod. Where
// there is no Node, it has to say that. It takes the one advice that may come first, which is to name an image.
func (o outsider) wantAgreement(works bool) {
	o.t.Helper()
	plain := o.look()
	args := []string{o.name, "--start-pod", "--request-timeout=" + o.startTime.String()}
	node := o.look(args...)
	if strings.Contains(node.Message, "lists no pause image") {
		node = o.look(append(args, "--image="+cluster.SandboxImage)...)
	}
	o.t.Logf("agreement: oracle=%t plain=%s start-pod=%s, %s: %s", works, plain.Verdict, node.Verdict, node.Reason,
		node.Message)
	fails := node.Verdict == probe.VerdictBroken || node.Reason == probe.NodeNotRegistered
	if node.PodStarted != works || fails == works {
		o.t.Error("--start-pod does not agree with the oracle")
	}
	wantNoTrialPod(o.t, o.cluster)
}
