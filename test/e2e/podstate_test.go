//go:build e2e

package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// startWorker returns a cluster whose node has joined and can run the shipped pods.
func startWorker(t *testing.T) *cluster.Cluster {
	t.Helper()
	c := cluster.Start(t, cluster.Options{AutoApprove: true, Scheduler: true})
	k := c.NewKubelet(t, cluster.KubeletOptions{})
	k.Start()
	loadImages(t, k)
	cluster.Eventually(t, "the node to register", func() bool {
		_, err := c.Admin.CoreV1().Nodes().Get(t.Context(), cluster.NodeName, metav1.GetOptions{})
		return err == nil
	})
	return c
}

// awaitPod waits for a pod whose name begins with prefix to be in some state.
func awaitPod(t testing.TB, c *cluster.Cluster, prefix, what string, is func(corev1.Pod) bool) corev1.Pod {
	t.Helper()
	var last corev1.Pod
	defer func() {
		if t.Failed() {
			t.Logf("the pod's last status: %+v\nits gate's log:\n%s", last.Status, gateLog(prefix))
		}
	}()
	cluster.Eventually(t, "pod "+prefix+"* "+what, func() bool {
		pods, err := c.Admin.CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			if !strings.HasPrefix(pod.Name, prefix) {
				return false
			}
			last = pod
			return is(pod)
		})
	})
	return last
}

func podIsReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// podIsUnready is true when a probe, and not a crash, keeps the pod from being Ready.
func podIsUnready(pod corev1.Pod) bool {
	return !podIsReady(pod) && gateStatus(pod).State.Running != nil
}

func agentStarted(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.ContainerID != ""
	})
}

// gateStatus returns the status of the pod's kubelet-ready container.
func gateStatus(pod corev1.Pod) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == "kubelet-ready" {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// gateLog reads that container's log from the node, as crictl logs does.
func gateLog(prefix string) string {
	var log []byte
	paths, _ := filepath.Glob("/var/log/pods/kube-system_" + prefix + "*/kubelet-ready/*.log")
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		log = append(log, data...)
	}
	return string(log)
}

func awaitGateLog(t *testing.T, prefix, reason string) {
	t.Helper()
	cluster.Eventually(t, "pod "+prefix+"* to log "+reason, func() bool {
		return strings.Contains(gateLog(prefix), reason)
	})
}

// fetchPage returns the status 0 when there is no answer.
func fetchPage(t *testing.T, url string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

// containersOf returns the directory in /proc of each container that runs the command.
func containersOf(t *testing.T, command string) []string {
	t.Helper()
	procs, _ := filepath.Glob("/proc/[0-9]*")
	procs = slices.DeleteFunc(procs, func(proc string) bool {
		line, _ := os.ReadFile(proc + "/cmdline")
		return !strings.HasPrefix(string(line), installedBinary+"\x00"+command+"\x00")
	})
	if len(procs) == 0 {
		t.Fatalf("no container runs %s", command)
	}
	return procs
}

// wantConfined checks each container that runs the given command: it has no
// privileges, sees no other pod's files, and fits in its memory request.
func wantConfined(t *testing.T, command string) {
	t.Helper()
	const requestKiB = 32 << 10
	for _, proc := range containersOf(t, command) {
		wantUnprivileged(t, proc, "/", "/host/etc/kubernetes", "/host/var/lib/kubelet")
		for _, dir := range []string{"/host/var/lib/kubelet/pods", "/var/run/secrets"} {
			if entries, _ := os.ReadDir(proc + "/root" + dir); len(entries) > 0 {
				t.Errorf("%s can see %v in %s", command, entries, dir)
			}
		}
		peak, err := strconv.Atoi(statusField(t, proc, "VmHWM"))
		if err != nil || peak > requestKiB {
			t.Errorf("%s outgrew its request of %d KiB (%v)", command, requestKiB, err)
		}
		t.Logf("%s peaked at %d KiB resident", command, peak)
	}
}

// wantUnprivileged checks the process whose directory in /proc is proc.
func wantUnprivileged(t *testing.T, proc string, readOnly ...string) {
	t.Helper()
	for field, want := range map[string]string{"CapBnd": "0000000000000000", "NoNewPrivs": "1", "Seccomp": "2"} {
		if got := statusField(t, proc, field); got != want {
			t.Errorf("%s is %s, want %s", field, got, want)
		}
	}
	for _, dir := range readOnly {
		const writable = 2 // W_OK
		if err := syscall.Access(proc+"/root"+dir, writable); !errors.Is(err, syscall.EROFS) {
			t.Errorf("%s is not mounted read-only: %v", dir, err)
		}
	}
}

func statusField(t *testing.T, proc, name string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `:\s+(\S+)`).FindStringSubmatch(textOf(t, proc+"/status"))
	if match == nil {
		t.Fatalf("%s/status has no %s", proc, name)
	}
	return match[1]
}
