//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// TestWorkersPods has the parts about logs, about --start-pod, and about pods that fail.
func TestWorkersPods(t *testing.T) {
	part := workerParts(t)
	part("start-pod under the restricted level", worker.startRestricted)
	part("start-pod under a quota", worker.startUnderQuota)
	part("start-pod under a LimitRange", worker.startUnderLimitRange)
	part("start-pod and a finalizer", worker.startWithFinalizer)
	part("start-pod and a plugin that hangs", worker.startPastHungPlugin)
	part("start-pod and webhooks", worker.startPastWebhooks)
	part("start-pod without a right", worker.startWithoutRights)
	part("start-pod with other images", worker.startOtherImages)
	part("start-pod on a dead node", worker.startOnDeadNode)
	part("start-pod interrupted", worker.interruptStart)
	part("hostile pods", worker.runHostilePods)
	part("no address left", worker.useUpAddresses)
	part("one address for two Nodes", worker.shareAddress)
	for _, f := range logFaults {
		part(f.name, f.causeAndUndo)
	}
}

func trialPods(c *cluster.Cluster) string {
	return c.Kubectl("get", "pods", "-A", "-o=name", "-l", "app.kubernetes.io/managed-by=kubelet-ready")
}

func wantNoTrialPod(t testing.TB, c *cluster.Cluster) {
	t.Helper()
	if left := trialPods(c); left != "" {
		t.Errorf("these are left: %s", left)
	}
}

// tryPod returns all that --start-pod says of one node, and requires that it leaves no pod.
func (w worker) tryPod(kubeconfig, node string, args ...string) string {
	w.t.Helper()
	r := runNodes(w.t, kubeconfig, append(args, "--start-pod", node)...)
	wantNoTrialPod(w.t, w.cluster)
	said := fmt.Sprint(r.Nodes, r.Warnings)
	w.t.Log(said)
	return said
}

// awaitTrial is for admission rules, which take effect a moment after they are stored.
func (w worker) awaitTrial(namespace, says string) {
	w.t.Helper()
	cluster.Eventually(w.t, "--start-pod to say "+says, func() bool {
		return strings.Contains(w.tryPod(w.cluster.AdminKubeconfig, cluster.NodeName, "-n", namespace), says)
	})
}

const (
	trialWorks   = "works {Ready a new pod has started, and its log was read"
	trialRefused = "unknown {Undetermined no pod was started, which says nothing about the node: "
)

func (w worker) newNamespace(name, level string) {
	apply(w.t, w.cluster, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: "+
		"{pod-security.kubernetes.io/enforce: %s}}}", name, level))
	cluster.Eventually(w.t, "its service account", func() bool {
		return w.cluster.Kubectl("get", "serviceaccounts", "-n", name, "-o=name") != ""
	})
}

func (w worker) startRestricted() {
	w.newNamespace("restricted", "restricted")
	plain := "kubectl run plain -n restricted --image=none 2>&1 || true"
	fixture.Contains(w.t, w.cluster.Shell(plain), "violates PodSecurity")
	w.awaitTrial("restricted", trialWorks)

	// The context names the namespace, unless -n does.
	config := cluster.WriteFile(w.t, w.t.TempDir()+"/config", []byte(textOf(w.t, w.cluster.AdminKubeconfig)))
	w.cluster.Shell("kubectl --kubeconfig " + config + " config set-context --current --namespace=absent")
	fixture.Contains(w.t, w.tryPod(config, cluster.NodeName), trialRefused, `absent\" not found`)
	fixture.Contains(w.t, w.tryPod(config, cluster.NodeName, "-n", "restricted"), trialWorks)
}

func (w worker) startUnderQuota() {
	w.newNamespace("quota", "baseline")
	w.cluster.Kubectl("create", "quota", "quota", "-n", "quota",
		"--hard=pods=1,requests.cpu=1,limits.cpu=1,requests.memory=1Gi,limits.memory=1Gi")
	// No controller keeps the quota's status here.
	use := func(pods int) {
		status := fmt.Sprintf(`{"status": {
			"hard": {"pods": 1, "requests.cpu": 1, "limits.cpu": 1, "requests.memory": "1Gi", "limits.memory": "1Gi"},
			"used": {"pods": %d, "requests.cpu": 0, "limits.cpu": 0, "requests.memory": 0, "limits.memory": 0}}}`, pods)
		w.cluster.Kubectl("patch", "quota", "quota", "-n", "quota", "--subresource=status", "--patch", status)
	}
	use(1)
	w.awaitTrial("quota", trialRefused+`"403 Forbidden: pods`)
	w.awaitTrial("quota", "exceeded quota")
	use(0)
	w.awaitTrial("quota", trialWorks)
}

func (w worker) startUnderLimitRange() {
	w.newNamespace("limits", "baseline")
	apply(w.t, w.cluster, `{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: limits}, spec: {limits: [
		{type: Container, min: {cpu: 50m, memory: 100Mi}, max: {cpu: 100m, memory: 1Gi}}]}}`)
	cluster.Eventually(w.t, "the LimitRange to hold", func() bool {
		return strings.Contains(w.cluster.Shell("kubectl run -n limits x --image=x --dry-run=server -o yaml"), "1Gi")
	})
	w.awaitTrial("limits", trialWorks)
}

// startWithFinalizer gives the pod a finalizer while the network plugin holds it up.
func (w worker) startWithFinalizer() {
	wrapNetworkPlugin("until test -e /run/go-on; do sleep 0.1; done; rm /run/go-on")(w)
	p := program.Command(w.t, raceBinary, "nodes", "--kubeconfig", w.cluster.AdminKubeconfig, "--start-pod",
		cluster.NodeName).Go()
	cluster.Eventually(w.t, "the pod", func() bool { return trialPods(w.cluster) != "" })
	pod := trialPods(w.cluster)
	w.cluster.Kubectl("patch", pod, "--patch", `{"metadata": {"finalizers": ["e2e.example/hold"]}}`)
	w.Run("touch /run/go-on")
	<-p.Done
	fixture.Contains(w.t, p.Exits(0).Out.String(), "PodNotDeleted", `waits for the finalizer "e2e.example/hold"`)
	unwrapNetworkPlugin(w)
	w.cluster.Kubectl("patch", pod, "--patch", `{"metadata": {"finalizers": null}}`)
	wantNoTrialPod(w.t, w.cluster)
}

func (w worker) startPastHungPlugin() {
	w.Run("touch /run/hang")
	wrapNetworkPlugin("while test -e /run/hang; do sleep 0.1; done")(w)
	w.oracle().await(false)
	fixture.Contains(w.t, w.tryPod(w.cluster.AdminKubeconfig, cluster.NodeName, "--request-timeout=15s"),
		"broken {PodsCannotStart", "as when the network plugin or the runtime hangs", "if that finds nothing")
	cluster.Eventually(w.t, "doctor to name the plugin", func() bool {
		return strings.Contains(fmt.Sprint(w.doctor().Warnings), "the CNI plugin ptp, the process")
	})
	w.Run("rm /run/hang")
	unwrapNetworkPlugin(w)
	w.awaitWorking()
}

func (w worker) startPastWebhooks() {
	var code, denials atomic.Int64
	code.Store(http.StatusForbidden)
	denier := startDenyingWebhook(w.t, w.cluster, &code, &denials)
	denier = strings.Replace(denier, `resources: ["*"]`, "resources: [pods]", 1)
	apply(w.t, w.cluster, denier)
	w.awaitTrial("default", trialRefused+`"403 Forbidden: admission webhook`)

	apply(w.t, w.cluster, strings.Replace(denier, "CREATE", "DELETE", 1))
	var left string
	cluster.Eventually(w.t, "a pod that cannot be deleted", func() bool {
		r := runNodes(w.t, w.cluster.AdminKubeconfig, "--start-pod", cluster.NodeName)
		if len(r.Warnings) == 1 && r.Warnings[0].Reason == "PodNotDeleted" {
			left = r.Warnings[0].Steps[0].Command
		}
		return left != ""
	})
	w.cluster.Kubectl("delete", "validatingwebhookconfiguration", "dead")
	w.cluster.Shell("until " + left + "; do sleep 0.2; done; " + left)
	wantNoTrialPod(w.t, w.cluster)
}

func (w worker) startWithoutRights() {
	w.cluster.Kubectl("apply", "-f", "../../deploy/kubernetes/nodes-role.yaml")
	w.cluster.Kubectl("create", "rolebinding", "trials", "--role=trials", "--group=node-doctors")
	user := userOf(w.t, w.cluster, "node-doctors")
	for _, tc := range []struct{ verbs, logVerb, says string }{
		{"create, delete", "list", `cannot get resource \"pods/log\"`},
		{"create", "get", "cannot delete resource"},
		{"delete", "get", "cannot create resource"},
		{"create, delete", "get", trialWorks},
	} {
		apply(w.t, w.cluster, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: trials},
			rules: [{apiGroups: [""], resources: [pods], verbs: [%s]}, {apiGroups: [""], resources: [pods/log], verbs: [%s]}]}`,
			tc.verbs, tc.logVerb))
		cluster.Eventually(w.t, "--start-pod to say "+tc.says, func() bool {
			said := w.tryPod(user, cluster.NodeName)
			return strings.Contains(said, tc.says) && strings.Contains(said, "PermissionDenied") == (tc.says != trialWorks)
		})
	}
}

// addNodeWithoutKubelet stores a Ready Node at the worker's address, and returns the function that deletes it.
func (w worker) addNodeWithoutKubelet(name string) (remove func()) {
	node := readyNode(name, "none")
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: cluster.NodeIP}}
	fixture.Must(w.t, addNode(w.t, w.cluster, node, time.Now()))
	return func() { w.cluster.Kubectl("delete", "node", name) }
}

func (w worker) startOtherImages() {
	admin := w.cluster.AdminKubeconfig
	fixture.Contains(w.t, w.tryPod(admin, cluster.NodeName, "--image", cluster.BusyboxImage), trialWorks)
	fixture.Contains(w.t, w.tryPod(admin, cluster.NodeName, "--image", "localhost/absent:1"),
		"unknown {Undetermined the pod has its sandbox, but not its image")
	defer w.addNodeWithoutKubelet("bare")()
	fixture.Contains(w.t, w.tryPod(admin, "bare"), "unknown {Undetermined", "lists no pause image", "with --image")
}

func (w worker) startOnDeadNode() {
	admin := w.cluster.AdminKubeconfig
	remove := w.addNodeWithoutKubelet("dead")
	fixture.Contains(w.t, w.tryPod(admin, "dead", "--image=pause"),
		"broken {PodsCannotStart a new pod has not started in 1m0s: its kubelet has not reported on it")
	remove()

	w.Run("systemctl stop kubelet")
	fixture.Contains(w.t, w.tryPod(admin, cluster.NodeName), "broken {",
		"no pod was started, since that fault comes first")
	restartKubelet(w)
	w.awaitWorking()
}

// interruptStart sends each signal while the network plugin holds the pod up.
func (w worker) interruptStart() {
	wrapNetworkPlugin("sleep 5")(w)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		p := program.Command(w.t, raceBinary, "nodes", "--kubeconfig", w.cluster.AdminKubeconfig, "--start-pod",
			cluster.NodeName).Go()
		cluster.Eventually(w.t, "the pod", func() bool { return trialPods(w.cluster) != "" })
		p.Signal(signal).Exits(128 + int(signal))
		wantNoTrialPod(w.t, w.cluster)
	}
	unwrapNetworkPlugin(w)
	w.awaitWorking()
	cluster.Eventually(w.t, "the node to drop their sandboxes", func() bool {
		return !strings.Contains(w.crictl("pods"), "kubelet-ready-trial")
	})
}

// BenchmarkSpeedOfStartPod times --start-pod beside the same work with kubectl, which is not charged for the deletion.
func BenchmarkSpeedOfStartPod(b *testing.B) {
	w := newWorker(b)
	w.awaitTrial("default", trialWorks)
	timed := func(name, script string) contender {
		return contender{name, func() time.Duration {
			defer w.cluster.Shell("kubectl delete pod by-hand --force --ignore-not-found; sleep 2.$$")
			start := time.Now()
			w.cluster.Shell(script)
			return time.Since(start)
		}}
	}
	medians := compareSpeeds(b, max(*rounds/5, 1),
		timed("kubectl run, and kubectl logs", fmt.Sprintf(`kubectl run by-hand --image=%s --restart=Never -- -v
			until kubectl logs by-hand | grep pause; do :; done`, cluster.SandboxImage)),
		timed("kubelet-ready nodes --start-pod", "kubelet-ready nodes --start-pod "+cluster.NodeName))
	if medians[1] > 1.5*medians[0] {
		b.Error("--start-pod takes over 1.5 times as long as kubectl")
	}
}
