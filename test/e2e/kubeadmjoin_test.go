//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

var joinCount = flag.Int("joins", 10, "how many joins TestNothingIsBrokenRightAfterAJoin makes")

const (
	cloudInitLog = "/var/log/cloud-init-output.log"
	// The native node fails several of kubeadm's checks.
	ignoreChecks = " --ignore-preflight-errors=all"
	// These two checks fail on what an earlier join has left.
	oldFiles = "FileAvailable--etc-kubernetes-kubelet.conf"
	oldPort  = "Port-10250"
)

// newJoiner returns a machine with kubeadm, and a cluster that it has not joined.
func newJoiner(t *testing.T) worker {
	installBinary(t)
	w := worker{cluster.NewKubeadmMachine(t), t, cluster.Start(t, cluster.Options{Guests: true, Scheduler: true})}
	// kubeadm 1.30 calls the runtime through this program.
	w.Run("ln -s " + os.Getenv("E2E_CRICTL") + " /usr/bin")
	t.Cleanup(func() { removePath(t, "/usr/bin/crictl") })
	// The kubelet 1.30 takes no other value without cgroups, and kubeadm drops an empty list from its file.
	extraArgs("--enforce-node-allocatable=")(w)
	w.cluster.AcceptNativeJoins()
	return w
}

// joinCommand names the server by the address that is the worker's alone.
func (w worker) joinCommand() string {
	command := w.cluster.Shell("kubeadm token create --print-join-command")
	return strings.Replace(command, "127.0.0.1", cluster.LoadBalancerIP, 1)
}

func TestNothingIsBrokenRightAfterAJoin(t *testing.T) {
	w := newJoiner(t)
	defer w.showStateOnFailure()
	for i := range *joinCount {
		join, kind := w.joinCommand()+ignoreChecks, "worker"
		if i%2 == 0 {
			w.cluster.ShareWithControlPlane()
			join, kind = join+" --control-plane --apiserver-advertise-address="+cluster.AdvertisedIP, "control plane"
		}
		if i == 7 {
			w.Run("rm " + cluster.NetworkConfigPath)
		}
		if i >= 7 {
			kind += " that has yet to get its network plugin"
		}
		w.Run(join)
		var outside fleet.Report
		var beside sync.WaitGroup
		beside.Go(func() { outside = runNodes(t, w.cluster.AdminKubeconfig) })
		inside := w.doctor()
		beside.Wait()
		t.Logf("%s: doctor says %s (%s), and nodes says %s", kind, inside.Verdict, inside.Reason, outside.Verdict)
		if inside.Verdict == probe.VerdictBroken || outside.Verdict == probe.VerdictBroken {
			t.Fatalf("doctor says %q, and nodes says %+v", inside.Message, outside)
		}
		w.Run("kubeadm reset --force")
		// The cluster's own scheduler and controller manager hold no Lease, so those of the joined ones would expire.
		w.cluster.Shell("kubectl delete nodes --all; kubectl delete -n kube-node-lease leases --all; " +
			"kubectl delete -n kube-system pods --all --force; " +
			"kubectl delete -n kube-system leases --ignore-not-found kube-scheduler kube-controller-manager")
	}
}

func TestJoinThatFails(t *testing.T) {
	w := newJoiner(t)
	wantCause := func(w worker, shows ...string) probe.Report {
		r := w.doctor()
		w.t.Logf("%s: %s\n%s", r.Reason, r.Message, r.Hint)
		fixture.Contains(w.t, string(r.Reason)+r.Message, append(shows, "KubeconfigMissing")...)
		return r
	}
	part := func(name string, run func(worker)) {
		t.Run(name, func(t *testing.T) { run(worker{w.In(t), t, w.cluster}) })
	}
	// cloud-init sends the output of its commands to this file as it is.
	const logged = " >" + cloudInitLog + " 2>&1 || true"

	part("on a signed URL", func(w worker) {
		const signed = "https://127.0.0.1:1/d.conf?sv=1&sig=" + plainSecret
		w.Run("kubeadm join --discovery-file '" + signed + "'" + ignoreChecks + logged)
		fixture.Contains(w.t, textOf(w.t, cloudInitLog), plainSecret)
		wantCause(w, "kubeadm has failed", "https://127.0.0.1:1/d.conf", "connection refused")
		w.wantNotPrinted(plainSecret)
	})
	part("on a preflight check", func(w worker) {
		w.Write(cluster.ClientCAPath, w.cluster.CA.Cert)
		w.Run(w.joinCommand() + logged + "; rm " + cluster.ClientCAPath)
		wantCause(w, "[ERROR FileAvailable--etc-kubernetes-pki-ca.crt]")
	})
	part("on a port that is dropped", func(w worker) {
		join, rule := w.joinCommand(), " INPUT -p tcp -d "+cluster.LoadBalancerIP+" -j DROP"
		w.Run("iptables-legacy -A" + rule)
		defer w.Run("iptables-legacy -D" + rule)
		pid := w.Run(join + ignoreChecks + " >/dev/null 2>&1 & echo $!")
		defer w.Run("kill " + pid)
		w.Run("until grep -qx kubeadm /proc/" + pid + "/comm; do sleep 0.1; done")
		r := wantCause(w, "the server that it names does not answer", w.cluster.LoadBalancerURL())
		if strings.Contains(r.Hint, "kubeadm token") {
			w.t.Errorf("got %s", r.Hint)
		}
	})
	removePath(t, cloudInitLog)
}

func (w worker) awaitChangedCA() []probe.Step {
	w.t.Helper()
	r := w.doctor()
	w.t.Logf("%s: %s\n%s", r.Reason, r.Message, r.Hint)
	if r.Reason != probe.ServerUntrusted || !strings.Contains(r.Message, "the cluster's CA has changed") {
		w.t.Fatal("want a CA that has changed")
	}
	return r.Steps
}

func TestJoinAgainAfterTheClusterWasRebuilt(t *testing.T) {
	w := newJoiner(t)
	defer w.showStateOnFailure()
	w.Run(w.joinCommand() + ignoreChecks)
	w.awaitWorking()
	w.cluster = w.cluster.Rebuild()
	w.cluster.AcceptNativeJoins()
	steps := w.awaitChangedCA()

	var resets int
	for range 2 {
		var join string
		for _, step := range steps {
			switch {
			case step.On == "control-plane":
				join = w.cluster.Shell(step.Command)
			case step.Text == "run that join command":
				w.joinUnlessJoined(join, resets == 1 && w.cluster.Kubectl("get", "nodes", "-o=name") == "")
			case step.Command != "":
				output, _ := w.Try("echo y | { " + step.Command + "; }")
				resets += strings.Count(output, "Are you sure")
			}
		}
		w.awaitWorking()
	}
	if resets != 1 {
		t.Errorf("the node was reset %d times", resets)
	}
}

// joinUnlessJoined runs a join with the two checks that keep it from a node that has not been reset.
func (w worker) joinUnlessJoined(join string, isReset bool) {
	w.t.Helper()
	checks, _ := w.Try(strings.Replace(join, "kubeadm join", "kubeadm join phase preflight", 1))
	if remains := strings.Contains(checks, oldFiles) || strings.Contains(checks, oldPort); remains == isReset {
		w.t.Fatalf("kubeadm says:\n%s", checks)
	}
	if isReset {
		w.Run(join + ignoreChecks)
	}
}

// opensslCA makes a CA with the name of kubeadm's in another encoding, and a certificate for the API server.
const opensslCA = `cd "$0"; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
	openssl req -x509 $key -subj /CN=kubernetes -days 3650 -keyout ca.key -out ca.crt
	openssl req -x509 $key -subj /CN=server -days 365 -CA ca.crt -CAkey ca.key -keyout server.key -out server.crt \
		-addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1,IP:` + cluster.LoadBalancerIP

func TestWorkerThatWasLeftOutOfARotationOfTheCA(t *testing.T) {
	w := newJoiner(t)
	defer w.showStateOnFailure()
	w.Run(w.joinCommand() + ignoreChecks)
	w.awaitWorking()
	dir := t.TempDir()
	cluster.Run(t, "sh", "-ec", opensslCA, dir)
	read := func(name string) []byte { return []byte(textOf(t, fmt.Sprint(dir, "/", name))) }
	w.cluster.ServeWith(testca.Pair{Cert: read("server.crt"), Key: read("server.key")})

	fixture.Contains(t, w.awaitChangedCA()[1].Text, "after a rotation, copy "+cluster.ClientCAPath)
	w.Write(cluster.ClientCAPath, slices.Concat(read("ca.crt"), w.cluster.CA.Cert))
	steps := w.doctor().Steps
	for range 2 {
		fixture.Must(t, w.follow(steps, nil))
		w.Run("kubelet-ready doctor --strict")
	}
}
