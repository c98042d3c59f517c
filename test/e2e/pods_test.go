//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// The beginnings of the shipped pods' names.
const (
	gatedPod   = "gated-agent-"
	servePod   = "kubelet-ready-"
	sidecarPod = "agent-with-sidecar-"
)

func TestStaticPodStaysInInitUntilApproval(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	// Without a credential, the kubelet can tell of its pods only on its own port.
	k := c.NewKubelet(t, cluster.KubeletOptions{Config: "readOnlyPort: 10255\n"})
	loadImages(t, k)
	cluster.WriteFile(t, cluster.StaticPodDir+"/gated.yaml", []byte(shippedFile(t, "kubernetes/static-pod.yaml")))
	k.Start()

	request := c.PendingRequest()
	awaitGateLog(t, gatedPod, "CertificateMissing")
	var pods corev1.PodList
	cluster.Eventually(t, "the kubelet to show the init container running", func() bool {
		status, body := fetchPage(t, "http://127.0.0.1:10255/pods")
		return status == http.StatusOK && json.Unmarshal([]byte(body), &pods) == nil &&
			len(pods.Items) == 1 && gateStatus(pods.Items[0]).State.Running != nil
	})
	if pod := pods.Items[0]; pod.Status.Phase != corev1.PodPending || agentStarted(pod) {
		t.Fatalf("the pod left Init while the request was pending: %+v", pod.Status)
	}
	wantConfined(t, "wait")

	c.Approve(request.Name)
	gate := gateStatus(awaitPod(t, c, gatedPod, "to be Ready", podIsReady))
	if gate.RestartCount != 0 || gate.State.Terminated == nil || gate.State.Terminated.ExitCode != 0 {
		t.Errorf("the gate did not open in its first run: %+v", gate)
	}
}

func TestStaticPodTerminationMessageHasTheReason(t *testing.T) {
	c := startWorker(t)
	linkNodeCertificate(t, testca.New("another cluster"))
	cluster.WriteFile(t, cluster.StaticPodDir+"/gated.yaml",
		[]byte(shippedFile(t, "kubernetes/static-pod.yaml", "--timeout=0", "--timeout=1s")))

	pod := awaitPod(t, c, gatedPod, "to fail its gate", func(pod corev1.Pod) bool {
		return gateStatus(pod).LastTerminationState.Terminated != nil
	})
	end := gateStatus(pod).LastTerminationState.Terminated
	if end.ExitCode != 124 || !strings.Contains(end.Message, "Unauthorized") {
		t.Errorf("the gate ended with status %d and the message %q, want 124 and Unauthorized", end.ExitCode, end.Message)
	}
}

func TestDaemonSetFollowsTheCredential(t *testing.T) {
	c := startWorker(t)
	c.Kubectl("apply", "-k", "../../deploy/kubernetes")
	awaitPod(t, c, servePod, "to be Ready", podIsReady)
	_, metrics := fetchPage(t, "http://"+cluster.NodeIP+":10281/metrics")
	if !strings.Contains(metrics, "\nkubelet_ready_status 1\n") {
		t.Errorf("a scrape of the node's address gave:\n%s", metrics)
	}
	wantConfined(t, "serve")

	linkNodeCertificate(t, testca.New("another cluster"))
	awaitPod(t, c, servePod, "to be unready with a rejected certificate", podIsUnready)
	awaitGateLog(t, servePod, "Unauthorized")
	linkNodeCertificate(t, c.CA)
	awaitPod(t, c, servePod, "to be Ready after the repair", podIsReady)

	removePath(t, cluster.CertDir)
	awaitPod(t, c, servePod, "to be unready without a pki directory", podIsUnready)
	linkNodeCertificate(t, c.CA)
	pod := awaitPod(t, c, servePod, "to be Ready with a new pki directory", podIsReady)
	if n := gateStatus(pod).RestartCount; n != 0 {
		t.Errorf("the container was restarted %d times, want 0", n)
	}

	c.Kubectl("label", "node", cluster.NodeName, "node-role.kubernetes.io/control-plane=")
	cluster.Eventually(t, "the pod to leave a control plane", func() bool {
		return c.Kubectl("get", "pods", "--namespace", metav1.NamespaceSystem, "--output", "name") == ""
	})
}

func TestDaemonSetRestartsOnAStaleMount(t *testing.T) {
	c := startWorker(t)
	c.Kubectl("apply", "-k", "../../deploy/kubernetes")
	awaitPod(t, c, servePod, "to be Ready", podIsReady)

	kubeconfig := textOf(t, cluster.KubeconfigPath)
	removePath(t, filepath.Dir(cluster.KubeconfigPath))
	cluster.WriteFile(t, cluster.KubeconfigPath, []byte(kubeconfig))
	awaitGateLog(t, servePod, "StaleMount")
	awaitPod(t, c, servePod, "to be Ready after one restart", func(pod corev1.Pod) bool {
		return gateStatus(pod).RestartCount == 1 && podIsReady(pod)
	})
}

func TestSidecarHoldsItsPodBesideTheDaemonSet(t *testing.T) {
	c := startWorker(t)
	linkNodeCertificate(t, testca.New("another cluster"))
	c.Kubectl("apply", "-k", "../../deploy/kubernetes")
	c.Kubectl("apply", "-k", "../../deploy/kubernetes/sidecar")

	cluster.Eventually(t, "the kubelet to report failed startup probes", func() bool {
		events, err := c.Admin.CoreV1().Events(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
		return err == nil && slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return strings.HasPrefix(e.Message, "Startup probe failed") && strings.Contains(e.Message, "503") && e.Count >= 3
		})
	})
	pod := awaitPod(t, c, sidecarPod, "to run its sidecar", func(pod corev1.Pod) bool {
		return gateStatus(pod).State.Running != nil
	})
	if agentStarted(pod) {
		t.Fatal("the agent started although the certificate is rejected")
	}

	linkNodeCertificate(t, c.CA)
	awaitPod(t, c, sidecarPod, "to be Ready", podIsReady)
	awaitPod(t, c, servePod, "to be Ready", podIsReady)
	wantConfined(t, "serve")

	removePath(t, cluster.CurrentCertPath)
	awaitPod(t, c, sidecarPod, "to be unready without a certificate", podIsUnready)
}

// The files are laid out as k3s does it. The kubelet is not k3s's.
func TestK3sOverlayFindsTheAgentsFiles(t *testing.T) {
	const agent = "/var/lib/rancher/k3s/agent/"
	c := startWorker(t)
	t.Cleanup(func() { removePath(t, "/var/lib/rancher") })
	pair := c.ClientCA.Issue(testca.Node(cluster.NodeName))
	cluster.WriteFile(t, agent+"kubelet.kubeconfig", c.Kubeconfig(clientcmdapi.AuthInfo{
		ClientCertificate: cluster.WriteFile(t, agent+"client-kubelet.crt", pair.Cert),
		ClientKey:         cluster.WriteFile(t, agent+"client-kubelet.key", pair.Key),
	}))

	cluster.WriteFile(t, agent+"containerd/a-container's-file", nil)

	c.Kubectl("apply", "-k", "../../deploy/kubernetes/k3s")
	awaitPod(t, c, servePod, "to be Ready", podIsReady)
	entries, err := os.ReadDir(containersOf(t, "serve")[0] + "/root/host" + agent + "containerd")
	if err != nil || len(entries) > 0 {
		t.Errorf("of containerd's store, the pod sees %v, with the error %v", entries, err)
	}
	if err := os.Remove(agent + "client-kubelet.crt"); err != nil {
		t.Fatal(err)
	}
	awaitPod(t, c, servePod, "to be unready without k3s's certificate", podIsUnready)
}
