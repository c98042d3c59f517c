package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// A testFleet is a stand-in for a cluster, as the command nodes sees one. Its clock stands still, years from this one.
type testFleet struct {
	t      *testing.T
	server *standin.Server
	// home holds the user's files.
	home     *fixture.Node
	now      time.Time
	nodes    []*testNode
	requests []certificatesv1.CertificateSigningRequest
	// intercept may answer a request in the server's place.
	intercept func(w http.ResponseWriter, r *http.Request) (answered bool)
}

// A testNode is a Node, and all that belongs to it.
type testNode struct {
	corev1.Node
	fleet  *testFleet
	lease  *coordinationv1.Lease
	pods   []*corev1.Pod
	events []corev1.Event
	// kubelet and status answer what the server passes on to the kubelet and to any pod.
	kubelet, status http.HandlerFunc
}

func newFleet(t *testing.T) *testFleet {
	t.Parallel()
	home, server := fixture.StandIn(t)
	home.Use(clientcmdapi.AuthInfo{Token: server.Token})
	return &testFleet{t: t, server: server, home: home, now: time.Date(2041, 3, 1, 12, 0, 0, 0, time.UTC)}
}

func (f *testFleet) ago(d time.Duration) metav1.Time { return metav1.NewTime(f.now.Add(-d)) }

// add returns a new node that is healthy, and runs one pod.
func (f *testFleet) add(name string) *testNode {
	n := &testNode{fleet: f, kubelet: says(http.StatusOK, "ok"), lease: &coordinationv1.Lease{}}
	n.Name, n.CreationTimestamp = name, f.ago(24*time.Hour)
	n.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.7"}}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: "True", LastHeartbeatTime: f.ago(0)}}
	n.lease.Name, n.lease.Spec.LeaseDurationSeconds = name, new(int32(40))
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: name}}
	pod.Namespace, pod.Name, pod.Status.ContainerStatuses = "kube-system", "proxy-"+name, running("proxy")
	n.pods, f.nodes = append(n.pods, pod), append(f.nodes, n)
	return n.renewed(0)
}

func running(container string) []corev1.ContainerStatus {
	return []corev1.ContainerStatus{
		{Name: container, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
}

func (n *testNode) renewed(ago time.Duration) *testNode {
	n.lease.Spec.RenewTime = new(metav1.MicroTime(n.fleet.ago(ago)))
	return n
}

// silent makes it a node whose kubelet last reported that long ago, and whose port then gives that answer.
func (n *testNode) silent(ago time.Duration, kubelet http.HandlerFunc) *testNode {
	n.Status.Conditions[0].Status, n.Status.Conditions[0].LastTransitionTime = "Unknown", n.fleet.ago(ago-50*time.Second)
	n.kubelet = kubelet
	return n.renewed(ago)
}

func (n *testNode) notReady(message string) *testNode {
	n.Status.Conditions[0].Status, n.Status.Conditions[0].Message = "False", message
	return n.since(72 * time.Hour)
}

func (n *testNode) since(ago time.Duration) *testNode {
	n.Status.Conditions[0].LastTransitionTime = n.fleet.ago(ago)
	return n
}

func (n *testNode) reports(condition corev1.NodeConditionType) {
	n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: condition, Status: "True"})
}

// chart gives it the chart's pod, which says that.
func (n *testNode) chart(reason probe.Reason, message string) *corev1.Pod {
	n.status = sends(probe.Report{NodeName: n.Name, Reason: reason, Message: message})
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = "kube-system", "kubelet-ready-"+n.Name
	pod.Labels = map[string]string{"app.kubernetes.io/name": "kubelet-ready"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Controller: new(true)}}
	pod.Spec = corev1.PodSpec{NodeName: n.Name, HostNetwork: true, Containers: []corev1.Container{
		{Name: "kubelet-ready", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 10281}}},
	}}
	pod.Status.ContainerStatuses = running("kubelet-ready")
	n.pods = append(n.pods, pod)
	return pod
}

// stuckPod gives it a pod whose sandbox fails.
func (n *testNode) stuckPod(message string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: n.Name}, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.Namespace, pod.Name, pod.UID = "shop", "cart", "1"
	n.pods = append(n.pods, pod)
	n.event(pod.Name, message).InvolvedObject.UID = pod.UID
	return pod
}

// event says that the sandbox of a pod in the namespace shop has failed. The result may be changed until the next call.
func (n *testNode) event(pod, message string) *corev1.Event {
	n.events = append(n.events, corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop"},
		Reason:     "FailedCreatePodSandBox", Message: message, LastTimestamp: n.fleet.ago(time.Minute),
		Source:         corev1.EventSource{Host: n.Name},
		InvolvedObject: corev1.ObjectReference{Namespace: "shop", Name: pod, UID: types.UID(pod)},
	})
	return &n.events[len(n.events)-1]
}

// request adds a request for a client certificate. The result may be changed until the next call.
func (f *testFleet) request(name, node string, conditions ...certificatesv1.RequestConditionType,
) *certificatesv1.CertificateSigningRequest {
	var r certificatesv1.CertificateSigningRequest
	r.Name, r.CreationTimestamp = name, f.ago(time.Minute)
	r.Spec.SignerName, r.Spec.Username = certificatesv1.KubeAPIServerClientKubeletSignerName, "system:bootstrap:abcdef"
	r.Spec.Request = fixture.RequestPEM(f.t, node)
	for _, condition := range conditions {
		r.Status.Conditions = append(r.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{Type: condition})
	}
	f.requests = append(f.requests, r)
	return &f.requests[len(f.requests)-1]
}

func says(code int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, text, code) }
}

func sends[T any](object T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(object) }
}

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// These are what a real API server answers for a log.
var (
	portRefuses     = failsOnTheWay("dial tcp 192.0.2.7:10250: connect: connection refused")
	kubeletIsCutOff = standin.Status(http.StatusInternalServerError,
		"Internal error occurred: Authorization error (user=kube-apiserver-kubelet-client)")
)

func failsOnTheWay(err string) http.HandlerFunc {
	return standin.Status(http.StatusInternalServerError, `Get "https://192.0.2.7:10250/containerLogs/a/b/c": `+err)
}

func kubeletAnswers(code int) http.HandlerFunc {
	return says(code, `{"kind": "Status", "message": "no ( pods/log b)", "details": {"kind": "pods/log"}}`)
}

func sendPage[T any](w http.ResponseWriter, r *http.Request, items []T) {
	first, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	page := struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}{Items: items[first:min(first+limit, len(items))]}
	if first+limit < len(items) {
		page.Metadata.Continue = strconv.Itoa(first + limit)
	}
	sends(page)(w, r)
}

// handler takes no notice of selectors but that of a pod's node. The tests with a real server cover the others.
func (f *testFleet) handler() http.Handler {
	var nodes []corev1.Node
	var leases []*coordinationv1.Lease
	var events []corev1.Event
	var pods []*corev1.Pod
	mux := http.NewServeMux()
	for _, n := range f.nodes {
		nodes, events, pods = append(nodes, n.Node), append(events, n.events...), append(pods, n.pods...)
		if n.lease != nil {
			leases = append(leases, n.lease)
		}
		for _, pod := range n.pods {
			address := fmt.Sprintf("GET /api/v1/namespaces/%s/pods/%s", pod.Namespace, pod.Name)
			mux.Handle(address, sends(pod))
			mux.Handle(address+"/log", n.kubelet)
			mux.HandleFunc(address+":10281/proxy/status", func(w http.ResponseWriter, r *http.Request) { n.status(w, r) })
		}
	}
	mux.HandleFunc("GET /api/v1/nodes", func(w http.ResponseWriter, r *http.Request) { sendPage(w, r, nodes) })
	mux.HandleFunc("GET /api/v1/events", func(w http.ResponseWriter, r *http.Request) { sendPage(w, r, events) })
	mux.HandleFunc("GET /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
		func(w http.ResponseWriter, r *http.Request) { sendPage(w, r, leases) })
	mux.HandleFunc("GET /apis/certificates.k8s.io/v1/certificatesigningrequests",
		func(w http.ResponseWriter, r *http.Request) { sendPage(w, r, f.requests) })
	listPods := func(w http.ResponseWriter, r *http.Request) {
		sendPage(w, r, slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			isOnNode := strings.HasPrefix(r.FormValue("fieldSelector")+",", "spec.nodeName="+pod.Spec.NodeName+",")
			return !isOnNode || pod.Namespace != cmp.Or(r.PathValue("namespace"), pod.Namespace)
		}))
	}
	mux.HandleFunc("GET /api/v1/pods", listPods)
	mux.HandleFunc("GET /api/v1/namespaces/{namespace}/pods", listPods)
	mux.Handle("/", standin.Status(http.StatusNotFound, "not found"))
	return mux
}

// fail gives that answer to each request whose path ends so.
func (f *testFleet) fail(pathEnd string, answer http.HandlerFunc) {
	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, pathEnd) {
			answer(w, r)
		}
		return strings.HasSuffix(r.URL.Path, pathEnd)
	}
}

// command prepares a program for which the user's kubeconfig is the default one.
func (f *testFleet) command(name string, args ...string) *program.Process {
	handler, intercept, token := f.handler(), f.intercept, f.server.Token
	f.server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.Method != http.MethodGet && !slices.Contains(args, "--start-pod") {
				f.t.Errorf("got a %s", r.Method)
			}
			w.Header().Set("Date", f.now.Format(http.TimeFormat))
			if r.Header.Get("Authorization") != "Bearer "+token {
				standin.Status(http.StatusUnauthorized, "Unauthorized")(w, r)
			} else if intercept == nil || !intercept(w, r) {
				handler.ServeHTTP(w, r)
			}
		}
	})
	p := program.Command(f.t, name, args...)
	p.Env = append(p.Env, "HOME="+f.home.Root, "KUBECONFIG="+f.kubeconfig())
	return p
}

func (f *testFleet) kubeconfig() string { return f.home.Path(f.home.Kubeconfig) }

func (f *testFleet) screen(status int, args ...string) string {
	f.t.Helper()
	return f.command(raceBinary, append([]string{"nodes"}, args...)...).Go().Exits(status).Out.String()
}

func (f *testFleet) report(status int, args ...string) (r fleet.Report) {
	f.t.Helper()
	fixture.Must(f.t, json.Unmarshal([]byte(f.screen(status, append(args, "-o", "json")...)), &r))
	return r
}
