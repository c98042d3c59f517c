//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// These tests give nodes the objects of a real API server, which has no kubelet.

func wantNodes(t *testing.T, r fleet.Report, verdict probe.Verdict, shows ...string) {
	t.Helper()
	if r.Verdict != verdict || r.Error != nil {
		t.Errorf("want %s, got %s with %+v", verdict, r.Verdict, r.Error)
	}
	fixture.Contains(t, fmt.Sprint(r.Nodes, r.Notes), shows...)
}

func TestNodesOnRequestsWithoutANode(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	fixture.Must(t, addNode(t, c, readyNode("web-1", "web"), time.Now()))
	_, err := c.Admin.CertificatesV1().CertificateSigningRequests().Create(t.Context(),
		&certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: "csr-a"},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				Request: fixture.RequestPEM(t, "invented"), SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
				Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
			},
		}, metav1.CreateOptions{})
	fixture.Must(t, err)
	wantNodes(t, runNodes(t, c.AdminKubeconfig), probe.VerdictUnknown, "invented unknown {Starting")
	c.Deny("csr-a")
	wantNodes(t, runNodes(t, c.AdminKubeconfig), probe.VerdictWorks, "invented has no Node", "was denied")
}

// onlyTwo allows a list only where it names one of two objects.
const onlyTwo = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: only-two}
rules: [{apiGroups: ["", coordination.k8s.io], resources: [nodes, leases], verbs: [list], resourceNames: [a, b]}]
`

func TestNodesReadsOnlyTheNodesThatAreNamed(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	for _, name := range []string{"a", "b", "c"} {
		fixture.Must(t, addNode(t, c, readyNode(name, "web"), time.Now()))
	}
	apply(t, c, onlyTwo)
	c.Kubectl("create", "clusterrolebinding", "only-two", "--clusterrole=only-two", "--group=few")
	user := userOf(t, c, "few")
	var r fleet.Report
	cluster.Eventually(t, "both Nodes", func() bool {
		r = runNodes(t, user, "a", "b")
		return len(r.Nodes) == 2
	})
	if r.Verdict != probe.VerdictWorks || strings.Contains(fmt.Sprint(r.Notes), "kube-node-lease") ||
		runNodes(t, user).Error == nil {
		t.Errorf("got %+v", r)
	}
}

func TestNoTenantsEventsChangeAVerdict(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	core := c.Admin.CoreV1()
	for _, name := range []string{"healthy", "faulty"} {
		fixture.Must(t, addNode(t, c, readyNode(name, "web"), time.Now()))
	}
	c.Kubectl("create", "namespace", "tenant")
	write := func(pod corev1.ObjectReference, node string, at time.Time, message string) {
		pod.Kind = "Pod"
		_, err := core.Events(pod.Namespace).Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "event-"}, InvolvedObject: pod, Type: "Warning",
			Reason: "FailedCreatePodSandBox", Message: message, LastTimestamp: metav1.NewTime(at),
			Source: corev1.EventSource{Component: "kubelet", Host: node},
		}, metav1.CreateOptions{})
		fixture.Must(t, err)
	}
	invent := func(node string) {
		gone := func(i int) corev1.ObjectReference {
			return corev1.ObjectReference{Namespace: "tenant", Name: fmt.Sprint("gone-", i), UID: "1"}
		}
		write(gone(0), node, time.Now().Add(day), "no IP addresses")
		write(gone(1), node, time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), "no IP addresses")
		for i := range 50 {
			write(gone(2+i), node, time.Now(), strings.Repeat("and so on ", 100_000))
		}
	}
	invent("healthy")
	wantNodes(t, runNodes(t, c.AdminKubeconfig), probe.VerdictWorks)

	stuck := newPod("stuck")
	stuck.Spec.NodeName = "faulty"
	stuck, err := core.Pods("default").Get(t.Context(), oracle{t: t, cluster: c}.create(stuck), metav1.GetOptions{})
	fixture.Must(t, err)
	write(corev1.ObjectReference{Namespace: "default", Name: stuck.Name, UID: stuck.UID}, "faulty", time.Now(), "no route")
	later := time.Now().Add(time.Second)
	write(corev1.ObjectReference{Namespace: "default", Name: "gone", UID: "1"}, "faulty", later, "no route")
	invent("faulty")
	started := time.Now()
	wantNodes(t, runNodes(t, c.AdminKubeconfig), probe.VerdictUnknown, "the pod default/"+stuck.Name, "healthy works")
	t.Logf("with 100 events of 1 MB, nodes took %v", time.Since(started))
}

func TestNodesOnAStoppedMachineAndAnOldStart(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	longAgo := metav1.NewTime(time.Now().Add(-3 * day))
	stopped, stuck := readyNode("stopped", "web"), readyNode("stuck", "web")
	stopped.Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/shutdown", Effect: "NoSchedule"}}
	stopped.Status.Conditions[0] = corev1.NodeCondition{Type: "Ready", Status: "Unknown", LastTransitionTime: longAgo}
	stuck.Status.Conditions[0] = corev1.NodeCondition{
		Type: "Ready", Status: "False", LastTransitionTime: longAgo, Message: "pleg has yet to be successful",
	}
	_, err := c.Admin.CoreV1().Nodes().Create(t.Context(), stopped, metav1.CreateOptions{})
	fixture.Must(t, err)
	fixture.Must(t, addNode(t, c, stuck, time.Now()))
	wantNodes(t, runNodes(t, c.AdminKubeconfig, "stopped"), probe.VerdictBroken, "the cloud has stopped its machine")
	// The server dates the Node itself, and any Node may be starting in its first minute.
	cluster.Eventually(t, "the Node to be broken", func() bool {
		time.Sleep(time.Second)
		return runNodes(t, c.AdminKubeconfig, "stuck").Verdict == probe.VerdictBroken
	})
}
