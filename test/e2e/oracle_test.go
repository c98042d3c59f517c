//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// An oracle says whether a cluster's one node works, by the definition: it starts a new pod, and reads its log.
type oracle struct {
	t       testing.TB
	cluster *cluster.Cluster
	// patience is how long a pod may take to start, unless the cluster says sooner that it cannot.
	patience time.Duration
}

const (
	oracleLabel = "e2e-oracle"
	greeting    = "the pod has started"
)

// newPod returns a pod that logs the greeting. It tolerates what keeps pods away on purpose, and no taint of a fault.
func newPod(namePrefix string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: namePrefix + "-", Labels: map[string]string{oracleLabel: "yes"}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name: "main", Image: cluster.BusyboxImage, ImagePullPolicy: corev1.PullNever,
				Command: []string{"/bin/busybox", "sh", "-c", "echo " + greeting + "; exec /bin/busybox sleep inf"},
			}},
			Tolerations: []corev1.Toleration{
				{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
				{Key: uninitializedTaint, Operator: corev1.TolerationOpExists},
			},
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(0)),
		},
	}
}

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

func (o oracle) create(pod *corev1.Pod) (name string) {
	o.t.Helper()
	cluster.Eventually(o.t, "the server to take a pod", func() bool {
		created, err := o.cluster.Admin.CoreV1().Pods("default").Create(o.t.Context(), pod, metav1.CreateOptions{})
		name = created.Name
		return err == nil
	})
	return name
}

// awaitReadyNode returns once no taint of a kubelet's restart keeps pods away. A pod that fails then does so for the
// fault that a test has caused.
func (o oracle) awaitReadyNode() {
	o.t.Helper()
	cluster.Eventually(o.t, "the Node to take pods", func() bool {
		taints := o.cluster.Kubectl("get", "nodes", "-o=jsonpath={..taints}")
		return !strings.Contains(taints, corev1.TaintNodeNotReady) && !strings.Contains(taints, corev1.TaintNodeUnreachable)
	})
}

// try returns nil if the node works. It leaves its pod there, as one that a user waits for would be.
func (o oracle) try() error {
	o.t.Helper()
	name := o.create(newPod("oracle"))
	ctx, cancel := context.WithTimeout(o.t.Context(), o.patience)
	defer cancel()
	core := o.cluster.Admin.CoreV1()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		events, _ := core.Events("default").List(ctx,
			metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name})
		for _, event := range events.Items {
			if event.Reason != "MissingClusterDNS" {
				return fmt.Errorf("%s: %s", event.Reason, event.Message)
			}
		}
		if pod, _ := core.Pods("default").Get(ctx, name, metav1.GetOptions{}); pod.Status.Phase == corev1.PodRunning {
			log, err := core.Pods("default").GetLogs(name, &corev1.PodLogOptions{}).DoRaw(ctx)
			if err != nil || strings.Contains(string(log), greeting) {
				return err
			}
		}
	}
	return fmt.Errorf("there was no pod with a log after %v", o.patience)
}

// clear deletes the pods of earlier tries.
func (o oracle) clear() {
	o.t.Helper()
	fixture.Must(o.t, o.cluster.Admin.CoreV1().Pods("default").DeleteCollection(o.t.Context(),
		metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: oracleLabel}))
}

// await tries new pods until the node works, or until it does not.
func (o oracle) await(works bool) {
	o.t.Helper()
	var last error
	defer func() { o.t.Logf("the oracle says: %v", last) }()
	cluster.Eventually(o.t, fmt.Sprintf("the oracle to say works=%t", works), func() bool {
		o.clear()
		if last = o.try(); (last == nil) != works {
			time.Sleep(time.Second)
		}
		return (last == nil) == works
	})
}
