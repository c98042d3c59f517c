//go:build e2e

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const (
	brokenNodes = 50
	// Nothing listens at refusingPort. At hangingPort, a connection is taken and never answered.
	refusingPort, hangingPort = 10248, 10249
	// A stand-in for all healthy kubelets listens at servingPort.
	servingPort = 10250
)

// realNode returns a Node with as much in it as that of a cloud's busy worker: 50 images, and 25 labels.
func realNode(number int) *corev1.Node {
	node := readyNode(fmt.Sprintf("ip-10-0-%d-%d.region.compute.internal", number/250, number%250), "web")
	node.Annotations = map[string]string{}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = servingPort
	for i := range 24 {
		node.Labels[fmt.Sprint("topology.example.com/label-", i)] = "some-usual-value"
	}
	for i := range 6 {
		node.Annotations[fmt.Sprint("agent.example.com/annotation-", i)] = strings.Repeat("setting,", 10)
	}
	status := &node.Status
	status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: cluster.NodeIP}, {Type: corev1.NodeHostName, Address: node.Name},
	}
	status.Capacity = corev1.ResourceList{
		"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("110"),
		"ephemeral-storage": resource.MustParse("200Gi"), "hugepages-2Mi": resource.MustParse("0"),
	}
	status.Conditions[0].Message = "kubelet is posting ready status"
	kinds := []corev1.NodeConditionType{"MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"}
	for _, kind := range kinds {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{
			Type: kind, Status: "False", Reason: "KubeletHasNo" + string(kind), Message: "kubelet has enough of it",
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	for i := range 50 {
		name := fmt.Sprint("registry.example.com/some-team/some-service-", (number+i)%400)
		digest := fmt.Sprintf("%s@sha256:%x", name, sha256.Sum256([]byte(name)))
		image := corev1.ContainerImage{Names: []string{digest, name + ":v1.2.3"}, SizeBytes: 1e8}
		status.Images = append(status.Images, image)
	}
	return node
}

// breakNode makes 10 nodes of every 50 report a fault, and the others silent. Of those, 10 have a port that hangs.
func breakNode(node *corev1.Node, number int) {
	node.Labels["broken"] = "yes"
	ready := &node.Status.Conditions[0]
	ready.Status, ready.LastTransitionTime = "Unknown", metav1.NewTime(time.Now().Add(time.Hour))
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = refusingPort
	switch number % 5 {
	case 0:
		ready.Status, ready.Message = "False", "container runtime is down"
	case 1:
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = hangingPort
		node.Labels["hangs"] = "yes"
	}
}

// BenchmarkNodes times nodes beside kubectl, on a real server with 150 and then 5,000 Nodes, of which 50 are broken.
// Each has one pod in kube-system.
func BenchmarkNodes(b *testing.B) {
	c := cluster.Start(b, cluster.Options{NoControllers: true})
	listen := func(port int) net.Listener {
		listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", fmt.Sprintf("%s:%d", cluster.NodeIP, port))
		fixture.Must(b, err)
		return listener
	}
	hanging := listen(hangingPort)
	defer func() { _ = hanging.Close() }()
	kubelets := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	fixture.Must(b, kubelets.Listener.Close())
	kubelets.Listener = listen(servingPort)
	kubelets.Config.SetKeepAlivesEnabled(false) // Each real kubelet needs a handshake of its own.
	kubelets.StartTLS()
	defer kubelets.Close()
	c.Kubectl("create", "serviceaccount", "default", "-n", metav1.NamespaceSystem)
	stored := 0
	for _, size := range []int{150, 5000} {
		storeNodes(b, c, stored, size)
		stored = size
		b.Run(strconv.Itoa(size), func(b *testing.B) { compareWithKubectl(b, c, size) })
	}
}

func storeNodes(b *testing.B, c *cluster.Cluster, first, end int) {
	const writers = 16
	errs := make([]error, writers)
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			for number := first + writer; number < end && errs[writer] == nil; number += writers {
				node := realNode(number)
				if number < brokenNodes {
					breakNode(node, number)
				}
				errs[writer] = errors.Join(addNode(b, c, node, time.Now()), addRunningPod(b, c, node.Name))
			}
		})
	}
	running.Wait()
	fixture.Must(b, errors.Join(errs...))
}

func addRunningPod(b *testing.B, c *cluster.Cluster, node string) error {
	pods, pod := c.Admin.CoreV1().Pods(metav1.NamespaceSystem), newPod("agent")
	pod.Name, pod.Spec.NodeName = "agent-"+node, node
	pod, err := pods.Create(b.Context(), pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: running}}
	_, err = pods.UpdateStatus(b.Context(), pod, metav1.UpdateOptions{})
	return err
}

func compareWithKubectl(b *testing.B, c *cluster.Cluster, size int) {
	peaks := map[string]float64{}
	timed := func(name string, status int, command ...string) contender {
		return contender{name, func() time.Duration {
			p := program.Command(b, "/usr/bin/time", append([]string{"--quiet", "--format=%M"}, command...)...)
			p.Stdout, p.Env = nil, append(p.Env, "KUBECONFIG="+c.AdminKubeconfig, "HOME="+b.TempDir())
			start := time.Now()
			<-p.Go().Done
			took := time.Since(start)
			kibibytes, err := strconv.ParseFloat(strings.TrimSpace(p.Exits(status).Log.String()), 64)
			fixture.Must(b, err)
			peaks[name] = max(peaks[name], kibibytes/1024)
			return took
		}}
	}
	fixture.Contains(b, c.Shell(binary+" nodes || true"), fmt.Sprintf("%d OF %d NODES NOT WORKING", brokenNodes, size),
		"KubeletNotRunning (30 nodes)", "HeartbeatStale (10 nodes)", "RuntimeNotReady (10 nodes)")
	const kubectl, nodes = "kubectl get nodes -o json", "kubelet-ready nodes"
	medians := compareSpeeds(b, 5,
		timed(kubectl, 0, cluster.Bin("kubectl"), "get", "nodes", "-o", "json"), timed(nodes, 1, binary, "nodes"),
		timed("the same, where no port hangs", 1, binary, "nodes", "-l", "!hangs"),
		timed("the same, for the healthy ones", 0, binary, "nodes", "-l", "!broken"))
	served := strings.Count(c.Shell(binary+" nodes -o json -l !broken"), "logServed")
	if served != 100 || (size == 150 && medians[3] > 1000) {
		b.Errorf("%d logs were served, or 100 healthy nodes take over 1 s", served)
	}
	b.ReportMetric(peaks[nodes], "peak-MiB")
	b.ReportMetric(peaks[kubectl], "kubectl-MiB")
	b.ReportMetric(float64(len(c.Kubectl("get", "--raw", "/api/v1/nodes/"+realNode(brokenNodes).Name))), "bytes/Node")
	if peaks[nodes] > 64 || (size == 5000 && medians[1] > medians[0]/2) {
		b.Error("nodes takes over 64 MiB, or over half of kubectl's time")
	}
}
