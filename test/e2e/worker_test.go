//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

var (
	pairCount = flag.Int("pairs", 3, "how many pairs of faults TestWorker tries")
	pairSeed  = flag.Uint64("pair-seed", 1, "the seed that chooses those pairs")
)

// containerdVersion is that of the native node: 2, 1.7 or 1.6.
var containerdVersion = os.Getenv("E2E_CONTAINERD")

// A worker is the native node with its units and its journal, and the cluster that it has joined.
type worker struct {
	*cluster.Worker
	t       testing.TB
	cluster *cluster.Cluster
}

func newWorker(t testing.TB) worker {
	installBinary(t)
	c := cluster.Start(t, cluster.Options{Guests: true, Scheduler: true, AutoApprove: true})
	w := worker{c.StartWorker(), t, c}
	w.Run("kubelet-ready wait --require=heartbeat,node-ready; rm " + cluster.BootstrapKubeconfigPath)
	w.awaitWorking()
	return w
}

// chartArchivePath holds the chart's image, as a registry would.
const chartArchivePath = "/opt/kubelet-ready.tar"

// workerParts starts a worker with the chart's pod, and returns a function that runs a subtest on it. Each part leaves
// the node working, with the errors of the earlier ones in its log, and a failure ends the test.
func workerParts(t *testing.T) func(name string, run func(worker)) {
	shared := newWorker(t)
	shared.Run("mv " + imageArchive(t) + " " + chartArchivePath + "; ctr -n k8s.io images import " + chartArchivePath)
	t.Cleanup(func() { removePath(t, chartArchivePath) })
	shared.cluster.Shell("helm install" + release)
	awaitPod(t, shared.cluster, servePod, "to be Ready", podIsReady)
	return func(name string, run func(worker)) {
		passed := t.Run(name, func(t *testing.T) {
			w := worker{shared.In(t), t, shared.cluster}
			defer w.showStateOnFailure()
			run(w)
		})
		if !passed {
			t.FailNow()
		}
	}
}

// TestWorkersCredential holds doctor and nodes to the oracle, for faults of the credential.
func TestWorkersCredential(t *testing.T) {
	part := workerParts(t)
	for _, f := range credentialFaults {
		part(f.name, func(w worker) {
			awaitPod(t, w.cluster, servePod, "to be Ready", podIsReady)
			f.cause(w)
			r := f.awaitDiagnosis(w)
			repairCleanly(w.t, w.cluster, w.Run, func() { f.repair(w, r.Steps) })
		})
	}
	part("a user's kubeconfig", worker.followToNodes)
	part("nodes with the shipped role", worker.askWithTheShippedRole)
	part("nodes and a serving request", worker.approveServingRequest)
	part("nodes and impostors", worker.ignoreImpostors)
}

// TestWorker does the same for all other faults.
func TestWorker(t *testing.T) {
	part := workerParts(t)
	for _, f := range workerFaults {
		if f.only == "" || f.only == containerdVersion {
			part(f.name, f.causeAndRepair)
		}
	}
	for _, o := range oddities {
		part(o.name, o.showAndUndo)
	}
	part("a typo in the configuration, and then a frozen runtime", worker.breakConfigAndFreeze)
	part("wrong type in the configuration", worker.quoteNumberInConfig)
	part("one kill of the kubelet", worker.killKubeletOnce)
	part("an exit without a log line", worker.exitWithoutALine)
	part("a number as a registry's password", worker.spoilRegistryPassword)
	part("dead webhook before the registration", worker.refuseRegistration)
	part("sandbox image gone before any pod", worker.loseImageEarly)
	part("a socket that systemd holds", worker.leaveHeldSocketAlone)
	part("slow start", worker.startSlowly)
	part("slow start of the runtime", worker.startRuntimeSlowly)
	part("expired certificate and stopped runtime", worker.repairTwoFaultsFromOneScreen)
	for _, pair := range choosePairs(*pairSeed, *pairCount) {
		part(fmt.Sprintf("pair of %s and %s", pair[0].name, pair[1].name), func(w worker) { w.repairPair(pair) })
	}
}

func (w worker) showStateOnFailure() {
	if w.t.Failed() {
		state, _ := w.Try("journalctl -u kubelet -u containerd -n 25 -o cat | cut -c1-400; kubelet-ready doctor")
		w.t.Log(state + "\n" + w.cluster.Kubectl("get", "pods", "--all-namespaces"))
	}
}

func (w worker) oracle() oracle { return oracle{w.t, w.cluster, 5 * time.Second} }

func (w worker) outsider() outsider {
	eventually := func(what string, done func() bool) { cluster.Eventually(w.t, what, done) }
	return outsider{w.t, w.cluster, cluster.NodeName, eventually, 10 * time.Second}
}

func (w worker) doctor() probe.Report {
	w.t.Helper()
	return runDoctor(w.t, w.Try)
}

// runDoctor runs doctor with the race detector, on the machine where try runs its scripts.
func runDoctor(t testing.TB, try func(script string) (string, int)) (r probe.Report) {
	t.Helper()
	output, _ := try(program.RaceSettings + " " + raceBinary + " doctor --request-timeout=3s --output=json")
	program.WantNoRace(t, output)
	if err := json.Unmarshal([]byte(output), &r); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return r
}

// awaitWorking waits for the oracle, and then requires doctor to agree at once.
func (w worker) awaitWorking() probe.Report {
	w.t.Helper()
	w.oracle().await(true)
	r := w.doctor()
	if r.Verdict != probe.VerdictWorks {
		w.t.Fatalf("a pod starts, and doctor says %s: %s", r.Reason, r.Message)
	}
	w.outsider().wantNotBroken()
	return r
}

// follow runs each command of the steps, on the machine that its step names. byHand is what the operator does at the
// first step without a command that repairs. It goes on after a step that fails, as someone does who pastes them all.
func (w worker) follow(steps []probe.Step, byHand func(worker)) (err error) {
	w.t.Helper()
	var token string
	for _, step := range steps {
		switch command := strings.ReplaceAll(step.Command, "TOKEN", token); {
		case byHand != nil && (command == "" || strings.HasPrefix(step.Text, "correct what that error names")):
			byHand(w)
			byHand = nil
		case command == "":
		case step.On == "control-plane":
			token = w.cluster.Shell(lookingAgain(command))
		default:
			if output, status := w.Try(command); status != 0 {
				err = errors.Join(err, fmt.Errorf("%s exited %d: %s", step.Command, status, output))
			}
		}
	}
	return err
}

// lookingAgain repeats --start-pod while it cannot tell, as it advises for a kubelet that has just been restarted.
func lookingAgain(command string) string {
	if !strings.Contains(command, "--start-pod") {
		return command
	}
	return "for try in $(seq 20); do " + command + " && exit; test $? = 3; sleep 3; done; exit 1"
}

func (f workerFault) isNamedBy(fault probe.Fault) bool {
	text := fmt.Sprint(fault.Message, fault.Steps)
	lacks := func(part string) bool { return !strings.Contains(text, part) }
	return fault.Reason == f.reason && !slices.ContainsFunc(f.shows, lacks)
}

func faultsOf(r probe.Report) []probe.Fault {
	return append([]probe.Fault{{Reason: r.Reason, Message: r.Message, Steps: r.Steps}}, r.Also...)
}

func (f workerFault) causeAndRepair(w worker) {
	if view := views[f.name]; view.withChart != view.alone {
		awaitPod(w.t, w.cluster, servePod, "to be Ready", podIsReady)
	}
	f.cause(w)
	f.repair(w, f.awaitDiagnosis(w).Steps)
}

func (f workerFault) awaitDiagnosis(w worker) (r probe.Report) {
	if !f.podsStart {
		w.oracle().await(false)
	}
	// The kubelet logs an error just after it has sent the event that the oracle goes by.
	logged := time.Now().Add(2 * time.Second)
	cluster.Eventually(w.t, "doctor to name the fault", func() bool {
		late := time.Now().After(logged)
		r = w.doctor()
		if !f.isNamedBy(faultsOf(r)[0]) && late && !f.takesTime {
			w.t.Fatalf("want %s with %q, got %s: %s", f.reason, f.shows, r.Reason, r.Message)
		}
		return f.isNamedBy(faultsOf(r)[0])
	})
	w.t.Logf("%s: %s\n%s", r.Reason, r.Message, r.Hint)
	if r.Verdict != probe.VerdictBroken || len(r.Also) > 0 {
		w.t.Fatalf("want one fault, got the verdict %s and also %+v", r.Verdict, r.Also)
	}
	if f.hides != "" && strings.Contains(r.Message+r.Hint, f.hides) {
		w.t.Errorf("do not want %q", f.hides)
	}
	w.outsider().await(f.name, f.reason)
	if f.podsStart {
		w.awaitAgreementOnFlappingNode()
	} else {
		w.outsider().wantAgreement(false)
	}
	if views[f.name].alone == notListening && f.reason != notListening {
		// A kubelet in a crash loop runs for a moment at each turn.
		cluster.Eventually(w.t, "doctor to agree with nodes that the kubelet does not run", func() bool {
			return w.doctor().Kubelet.State != "running"
		})
	}
	return r
}

// awaitAgreementOnFlappingNode waits for a time in which the oracle's pod starts, and that of --start-pod does too.
func (w worker) awaitAgreementOnFlappingNode() {
	cluster.Eventually(w.t, "both pods to start", func() bool {
		w.oracle().await(true)
		node := w.outsider().look(cluster.NodeName, "--start-pod", "--image="+cluster.SandboxImage)
		w.t.Logf("--start-pod says %s: %s; %s", node.Verdict, node.Message, node.Notes)
		return node.PodStarted
	})
	wantNoTrialPod(w.t, w.cluster)
}

func (f workerFault) repair(w worker, steps []probe.Step) {
	fixture.Must(w.t, w.follow(steps, f.byHand))
	w.awaitWorking()
	if err := w.follow(steps, nil); err != nil {
		w.t.Logf("pasted again: %v", err)
	}
	if f.tidy != nil {
		f.tidy(w)
	}
	if r := w.awaitWorking(); len(r.Warnings) > 0 {
		w.t.Errorf("the repair has left %+v", r.Warnings)
	}
}

// quoteNumberInConfig spoils a setting that doctor does not read, so that only the kubelet's error can name it.
func (w worker) quoteNumberInConfig() {
	f := workerFault{
		name: "wrong type in the configuration", reason: probe.KubeletNotRunning, takesTime: true,
		shows: []string{cluster.KubeletConfigPath, "podsPerCore"},
	}
	w.Run(`echo 'podsPerCore: "9"' >>` + cluster.KubeletConfigPath + "; systemctl restart kubelet")
	r := f.awaitDiagnosis(w)
	w.Run("sed -i /^podsPerCore/d " + cluster.KubeletConfigPath)
	f.repair(w, r.Steps)
}

// startSlowly holds a kubelet that has just begun at its lock file, for longer than doctor waits for one.
func (w worker) startSlowly() {
	w.Run("touch /run/kubelet.lock; systemd-run --unit=locker flock /run/kubelet.lock sleep infinity")
	w.Run("while flock --nonblock /run/kubelet.lock true; do sleep 0.1; done")
	each(extraArgs("--lock-file=/run/kubelet.lock"), replaceKubelet)(w)
	w.wantStarting("systemctl stop locker")
	noExtraArgs(w)
}

// startRuntimeSlowly holds containerd before it listens, while systemd waits for it.
func (w worker) startRuntimeSlowly() {
	w.Run(`systemctl stop containerd; cd /etc/containerd; mv config.toml real.toml; mkfifo config.toml
		systemctl start --no-block containerd`)
	w.wantStarting("cd /etc/containerd; cat real.toml >config.toml; mv real.toml config.toml")
}

// wantStarting requires that doctor only asks for patience, and that this is enough once the script has been run.
func (w worker) wantStarting(goOn string) {
	w.oracle().await(false)
	r := w.doctor()
	if r.Verdict != probe.VerdictUnknown || r.Reason != probe.Starting || strings.Contains(r.Hint, "restart") {
		w.t.Fatalf("got %s and %s: %s", r.Verdict, r.Reason, r.Hint)
	}
	w.Run(goOn)
	fixture.Must(w.t, w.follow(r.Steps, nil))
	w.awaitWorking()
}

func (w worker) repairTwoFaultsFromOneScreen() {
	w.Run("systemctl stop containerd")
	whileStopped(rotating(expiredPair))(w)
	w.oracle().await(false)
	r := w.doctor()
	if r.Reason != probe.RuntimeNotReady || len(r.Also) != 1 || r.Also[0].Reason != probe.CertificateExpired {
		w.t.Fatalf("got %s and also %+v", r.Reason, r.Also)
	}
	for _, fault := range faultsOf(r) {
		fixture.Must(w.t, w.follow(fault.Steps, nil))
	}
	w.awaitWorking()
}

// choosePairs returns pairs of faults that can both be there at once.
func choosePairs(seed uint64, count int) (pairs [][]workerFault) {
	random := rand.New(rand.NewPCG(seed, 0))
	for len(pairs) < count {
		a, b := workerFaults[random.IntN(len(workerFaults))], workerFaults[random.IntN(len(workerFaults))]
		if a.part != alone && b.part != alone && a.part != b.part {
			pair := []workerFault{a, b}
			slices.SortStableFunc(pair, func(a, b workerFault) int { return int(a.part - b.part) })
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// repairPair follows doctor until the node works. It leaves out the steps that wait for that, since a second fault may
// show only once the first has gone.
func (w worker) repairPair(pair []workerFault) {
	for _, f := range pair {
		f.cause(w)
	}
	left := slices.Clone(pair)
	cluster.Eventually(w.t, "doctor to name both faults", func() bool {
		w.oracle().clear()
		w.t.Logf("the oracle says: %v", w.oracle().try())
		for _, fault := range faultsOf(w.doctor()) {
			w.t.Logf("%s: %s", fault.Reason, fault.Message)
			if i := slices.IndexFunc(left, func(f workerFault) bool { return f.isNamedBy(fault) }); i >= 0 {
				waits := func(step probe.Step) bool {
					return strings.Contains(step.Command, "--start-pod") ||
						strings.HasPrefix(step.Text, "wait until the node works")
				}
				fixture.Must(w.t, w.follow(slices.DeleteFunc(fault.Steps, waits), left[i].byHand))
				left = slices.Delete(left, i, i+1)
			}
		}
		return len(left) == 0
	})
	w.Run("kubelet-ready wait --require=heartbeat,node-ready")
	cluster.Eventually(w.t, "doctor to be green", func() bool { return w.doctor().Ready })
	w.awaitWorking()
	for _, f := range pair {
		if f.tidy != nil {
			f.tidy(w)
		}
	}
	w.awaitWorking()
}

func (w worker) crictl(args string) string {
	w.t.Helper()
	return w.Run(os.Getenv("E2E_CRICTL") + " -r unix:///run/containerd/containerd.sock " + args)
}

// replaceIn changes a file in which the old text must stand.
func (w worker) replaceIn(path, old, replacement string) {
	w.t.Helper()
	text := textOf(w.t, path)
	fixture.Contains(w.t, text, old)
	w.Write(path, []byte(strings.Replace(text, old, replacement, 1)))
}
