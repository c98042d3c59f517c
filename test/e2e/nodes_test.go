//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// addNode stores a Node that has no kubelet, with a Lease that lasts an hour.
func addNode(tb testing.TB, c *cluster.Cluster, node *corev1.Node, renewed time.Time) error {
	if _, err := c.Admin.CoreV1().Nodes().Create(tb.Context(), node, metav1.CreateOptions{}); err != nil {
		return err
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(3600)), RenewTime: &metav1.MicroTime{Time: renewed},
		},
	}
	leases := c.Admin.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	_, err := leases.Create(tb.Context(), lease, metav1.CreateOptions{})
	return err
}

func readyNode(name, pool string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: "True"}}},
	}
}

func userOf(t testing.TB, c *cluster.Cluster, group string) string {
	pair := c.CA.Issue(testca.Spec{Name: "someone", Groups: []string{group}})
	return cluster.WriteFile(t, t.TempDir()+"/config",
		c.Kubeconfig(clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}))
}

func TestKubectlRunsNodeDoctor(t *testing.T) {
	for _, old := range []bool{false, true} {
		t.Run(fmt.Sprint("old=", old), func(t *testing.T) {
			c := cluster.Start(t, cluster.Options{Old: old, NoControllers: true})
			full := readyNode("gpu-1", "gpu")
			full.Status.Conditions = append(full.Status.Conditions,
				corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: "True"})
			fixture.Must(t, addNode(t, c, full, time.Now()))
			fixture.Must(t, addNode(t, c, readyNode("web-1", "web"), time.Now()))
			fixture.Must(t, addNode(t, c, readyNode("late-1", "late"), time.Now().Add(-2*time.Hour)))
			dir := t.TempDir()
			for _, name := range []string{"kubectl-node_doctor", "kubectl_complete-node_doctor"} {
				fixture.Must(t, os.Symlink(binary, filepath.Join(dir, name)))
			}
			kubectl := func(args string) string {
				return c.Shell("PATH=$PATH:" + dir + "; kubectl " + args + " || echo status $?")
			}

			fixture.Contains(t, kubectl("node-doctor"), "1 OF 3 NODES NOT WORKING", "gpu-1  the Node reports Disk", "status 1")
			fixture.Contains(t, kubectl("node-doctor --context e2e -l 'pool in (web)'"), "NO FAULT SEEN", "1 node is Ready")
			fixture.Contains(t, kubectl("node-doctor late-1"), "Cannot tell: ClockSkew", "behind the API server's", "status 3")
			fixture.Contains(t, kubectl("__complete node-doctor g"), "gpu-1\n:4")

			if r := runNodes(t, userOf(t, c, "nobody")); r.Error.Reason != "PermissionDenied" {
				t.Errorf("without permissions, got %+v", r.Error)
			}
			c.StopAPIServer()
			fixture.Contains(t, kubectl("node-doctor"), "CANNOT TELL: ServerUnreachable", "status 3")
		})
	}
}

// followToNodes gives doctor and check an administrator's kubeconfig on a healthy node, and runs what they print.
func (w worker) followToNodes() {
	for command, want := range map[string]int{"doctor": 3, "check": 0} {
		screen, status := w.Try("kubelet-ready " + command + " --kubeconfig " + w.cluster.AdminKubeconfig)
		step := "kubelet-ready nodes --kubeconfig=" + w.cluster.AdminKubeconfig
		if status != want || strings.Contains(screen, "copy") || strings.Count(screen, step) != 1 {
			w.t.Errorf("%s exited %d:\n%s", command, status, screen)
		}
		fixture.Contains(w.t, w.Run(step), "NO FAULT SEEN")
	}
	stale := w.cluster.Kubeconfig(clientcmdapi.AuthInfo{Token: "stale"})
	screen, _ := w.Try("kubelet-ready doctor --kubeconfig " + cluster.WriteFile(w.t, w.t.TempDir()+"/config", stale))
	fixture.Contains(w.t, screen, "CANNOT TELL: Unauthorized", "kubelet-ready nodes")
}

// askWithTheShippedRole requires every answer, on a node with a rejected certificate.
func (w worker) askWithTheShippedRole() {
	w.cluster.Kubectl("apply", "-f", "../../deploy/kubernetes/nodes-role.yaml")
	user := userOf(w.t, w.cluster, "node-doctors")
	good := w.Run("cat " + link)
	whileStopped(rotating(foreignPair))(w)
	var r fleet.Report
	cluster.Eventually(w.t, "the chart's word", func() bool {
		r = runNodes(w.t, user)
		return len(r.Nodes) == 1 && r.Nodes[0].Reason == "Unauthorized"
	})
	if r.Notes != nil {
		w.t.Errorf("the notes are %q", r.Notes)
	}
	w.Write(link, []byte(good+"\n"))
	restartKubelet(w)
	w.awaitWorking()
	if r = runNodes(w.t, user); !r.Nodes[0].LogServed || r.Notes != nil {
		w.t.Errorf("got %+v", r)
	}
}

// ignoreImpostors has pods with the chart's labels, in the chart's absence, at a port that blames the credential.
func (w worker) ignoreImpostors() {
	uninstall(w.t, w.cluster)
	listener, err := new(net.ListenConfig).Listen(w.t.Context(), "tcp", cluster.NodeIP+":10281")
	fixture.Must(w.t, err)
	liar := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(out, `{"nodeName": %q, "reason": "KeyMismatch"}`, cluster.NodeName)
	})}
	go func() { _ = liar.Serve(listener) }()
	defer func() { _ = liar.Close() }()

	const spec = `spec: {hostNetwork: true, automountServiceAccountToken: false, terminationGracePeriodSeconds: 0,
      containers: [{name: kubelet-ready, image: ` + cluster.BusyboxImage + `, command: [/bin/busybox, sleep, inf],
      ports: [{name: http, containerPort: 10281}]}]}`
	const labels = "{app.kubernetes.io/name: kubelet-ready}"
	awaitRunning := func(namespace string) {
		cluster.Eventually(w.t, "the impostor to run", func() bool {
			return strings.Contains(w.cluster.Kubectl("get", "pods", "-n", namespace, "-l", "app.kubernetes.io/name"), "Running")
		})
	}
	wantReason := func(want probe.Reason, args ...string) {
		if node := w.outsider().look(append(args, cluster.NodeName)...); node.Reason != want {
			w.t.Errorf("with %s, got %+v", args, node)
		}
	}

	apply(w.t, w.cluster, "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: impostor}, spec: {selector: "+
		"{matchLabels: "+labels+"}, template: {metadata: {labels: "+labels+"}, "+spec+"}}}")
	awaitRunning("default")
	wantReason(probe.Ready)
	wantReason(probe.KeyMismatch, "--chart-namespace=default")
	w.cluster.Kubectl("delete", "daemonset", "impostor", "--cascade=foreground")

	w.Write(cluster.StaticPodDir+"/impostor.yaml", []byte("apiVersion: v1\nkind: Pod\n"+
		"metadata: {name: impostor, namespace: kube-system, labels: "+labels+"}\n"+spec))
	awaitRunning("kube-system")
	wantReason(probe.Ready)
	w.Run("rm " + cluster.StaticPodDir + "/impostor.yaml")
}

// approveServingRequest follows the steps of nodes, twice, for a kubelet that waits for its serving certificate.
func (w worker) approveServingRequest() {
	each(extraArgs("--rotate-server-certificates"), restartKubelet)(w)
	var node fleet.Node
	cluster.Eventually(w.t, "nodes to name the request", func() bool {
		node = w.outsider().look()
		return node.Reason == "ServingCertificateNotReady"
	})
	w.oracle().await(false)
	for range 2 {
		for _, step := range node.Steps[:len(node.Steps)-1] {
			w.cluster.Shell(step.Command)
		}
		w.awaitWorking()
	}
	each(noExtraArgs, restartKubelet)(w)
	w.awaitWorking()
}
