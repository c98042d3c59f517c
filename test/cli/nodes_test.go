package cli

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func cutOff(n *testNode) *testNode { return n.silent(5*time.Minute, kubeletIsCutOff) }

const plegIsStarting = "PLEG is not healthy: pleg has yet to be successful"

// nodeCases change one healthy node. want is the verdict and the reason.
var nodeCases = map[string]struct {
	change      func(*testNode)
	named       bool
	want        string
	says, omits string
}{
	"healthy":              {change: func(*testNode) {}, want: "works Ready"},
	"healthy, and named":   {change: func(*testNode) {}, named: true, want: "works Ready"},
	"an unknown condition": {change: func(n *testNode) { n.reports("KernelDeadlock") }, want: "works Ready"},
	"cordoned": {
		change: func(n *testNode) { n.Spec.Unschedulable = true }, want: "works Ready", says: "kubectl uncordon w",
	},
	"a clock that is behind": {
		change: func(n *testNode) {
			fields := &metav1.FieldsV1{}
			fields.SetRawString(`{"f:spec": {"f:renewTime": {}}}`)
			n.renewed(10 * time.Minute).lease.ManagedFields = []metav1.ManagedFieldsEntry{
				{Time: new(n.fleet.ago(0)), FieldsV1: fields},
			}
		},
		want: "works Ready", says: "its clock is 10m behind",
	},
	"no Lease, and a fresh status": {change: func(n *testNode) { n.lease = nil }, want: "works Ready"},
	"no Lease, and an old status": {
		change: func(n *testNode) { n.lease, n.Status.Conditions[0].LastHeartbeatTime = nil, n.fleet.ago(time.Hour) },
		want:   "broken HeartbeatStale",
	},
	"an expired Lease that no controller has noticed": {
		change: func(n *testNode) {
			n.renewed(50 * time.Second).Status.Conditions[0].LastHeartbeatTime = n.fleet.ago(45 * time.Second)
		},
		want: "broken HeartbeatStale", says: "no heartbeat for 50s; cannot tell why from here; a kubelet answers",
	},
	"an expired Lease beside a fresh status": {
		change: func(n *testNode) { n.renewed(time.Hour) }, want: "unknown HeartbeatStale",
	},
	"silent, with no Lease to date that by": {
		change: func(n *testNode) { cutOff(n).lease = nil }, want: "broken HeartbeatStale", says: "for at least 4m10s",
	},
	"silent, at another machine's address": {
		change: func(n *testNode) {
			cutOff(n).chart("", "")
			n.status = sends(probe.Report{NodeName: "other", Reason: probe.Ready})
		},
		want: "broken HeartbeatStale", says: "speaks for other [{check that the machine is on",
	},
	"a kubelet that has just begun": {
		change: func(n *testNode) { n.notReady(plegIsStarting).since(time.Second) }, want: "unknown Starting",
	},
	"the same words for three days": {
		change: func(n *testNode) { n.notReady(plegIsStarting) }, want: "broken NodeNotReady", omits: "look again",
	},
	"no route": {
		change: func(n *testNode) { n.reports(corev1.NodeNetworkUnavailable) }, want: "unknown Undetermined",
	},
	"a heartbeat that is back": {change: func(n *testNode) { cutOff(n).renewed(0) }, want: "unknown Starting"},
	"a new Node without a network": {
		change: func(n *testNode) { n.notReady("NetworkPluginNotReady").CreationTimestamp = n.fleet.ago(time.Second) },
		want:   "unknown Starting",
	},
	"no network": {change: func(n *testNode) { n.notReady("NetworkPluginNotReady") }, want: "broken PodsCannotStart"},
	"runtime down": {
		change: func(n *testNode) { n.notReady("container runtime is down") }, want: "broken RuntimeNotReady",
	},
	"not Ready": {change: func(n *testNode) { n.notReady("PLEG is not healthy") }, want: "broken NodeNotReady"},
	"pressure":  {change: func(n *testNode) { n.reports(corev1.NodePIDPressure) }, want: "broken NodeUnderPressure"},

	"a port that refuses": {
		change: func(n *testNode) { n.silent(time.Hour, portRefuses) }, want: "broken KubeletNotRunning",
	},
	"a tunnel that refuses": {
		change: func(n *testNode) {
			n.silent(time.Hour, failsOnTheWay("dial tcp 127.0.0.1:8131: connect: connection refused"))
		},
		want: "broken HeartbeatStale", says: "cannot tell why",
	},
	"a kubelet that is cut off": {
		change: func(n *testNode) { cutOff(n) }, want: "broken HeartbeatStale", says: "rejects its credential or is out of",
	},
	"a kubelet that rejects the server": {
		change: func(n *testNode) { n.kubelet = kubeletAnswers(401) }, want: "broken KubeletUnreachable",
	},
	"a Ready node whose port refuses": {
		change: func(n *testNode) { n.kubelet = portRefuses }, want: "broken KubeletUnreachable", says: "a firewall",
	},
	"a tunnel without its agent": {
		change: func(n *testNode) { n.kubelet = failsOnTheWay("No agent available") },
		want:   "broken KubeletUnreachable", says: "konnectivity",
	},
	"a kubelet whose runtime hangs": {
		change: func(n *testNode) {
			n.kubelet = func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("previous") == "" {
					hangs(w, r)
				}
			}
		},
		want: "unknown Undetermined", says: "its runtime or its disk may hang",
	},
	"a cloud that never comes": {
		change: func(n *testNode) {
			n.Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: "NoSchedule"}}
		},
		want: "works Ready", says: "no cloud controller manager has initialized",
	},

	"the chart names a cause": {
		change: func(n *testNode) { cutOff(n).chart(probe.Unauthorized, "rejected") }, want: "broken Unauthorized",
	},
	"the chart names a cause on a Ready node": {
		change: func(n *testNode) { n.chart(probe.KeyMismatch, "") }, named: true, want: "unknown KeyMismatch",
	},
	"the chart misses a file": {
		change: func(n *testNode) { cutOff(n).chart(probe.CertificateMissing, "") }, want: "broken CertificateMissing",
	},
	"the chart has never seen that file": {
		change: func(n *testNode) {
			cutOff(n).chart(probe.CertificateMissing, "").Status.ContainerStatuses[0].Ready = false
		},
		want: "broken HeartbeatStale", says: "CertificateMissing, which may be its own fault",
	},
	"the chart has not noticed yet": {
		change: func(n *testNode) {
			cutOff(n).chart("", "")
			n.status = sends(probe.Report{NodeName: n.Name, Reason: probe.Ready, VerifiedAt: n.fleet.now.Add(-time.Minute)})
		},
		want: "broken HeartbeatStale", says: "the credential worked 60s ago", omits: "the machine is on",
	},
	"the chart cannot look": {
		change: func(n *testNode) { cutOff(n).chart(probe.StaleMount, "") }, want: "broken HeartbeatStale",
	},
	"the chart goes by a wrong clock": {
		change: func(n *testNode) {
			cutOff(n).chart("", "")
			valid := &probe.Certificate{NotBefore: n.fleet.now.Add(-time.Hour), NotAfter: n.fleet.now.Add(time.Hour)}
			n.status = sends(probe.Report{NodeName: n.Name, Reason: probe.CertificateExpired, Certificate: valid})
		},
		want: "broken ClockSkew",
	},

	"a pod gets no sandbox": {
		change: func(n *testNode) { n.stuckPod("no IP addresses") }, want: "unknown Undetermined", says: "shop/cart",
	},
	"and a later event is about a pod that has gone": {
		change: func(n *testNode) {
			n.stuckPod("no IP addresses")
			n.event("gone", "no IP addresses").LastTimestamp = n.fleet.ago(0)
		},
		want: "unknown Undetermined", says: "shop/cart",
	},
	"and a tenant's events are dated tomorrow": {
		change: func(n *testNode) {
			n.stuckPod("no IP addresses")
			for i := range 100 {
				event := n.event(fmt.Sprint("invented-", i), "no IP addresses")
				event.Namespace, event.InvolvedObject.Namespace = "tenant", "tenant"
				event.LastTimestamp = n.fleet.ago(-24 * time.Hour)
			}
		},
		want: "unknown Undetermined", says: "shop/cart",
	},
	"an event about a pod that only waits for its image": {
		change: func(n *testNode) {
			waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}
			n.stuckPod("no IP addresses").Status.ContainerStatuses = []corev1.ContainerStatus{{State: waiting}}
		},
		want: "works Ready",
	},
	"an event about another namespace's pod": {
		change: func(n *testNode) { n.stuckPod("no IP addresses"); n.events[0].Namespace = "tenant" }, want: "works Ready",
	},
	"that pod has started": {
		change: func(n *testNode) { n.stuckPod("no IP addresses").Status.Phase = corev1.PodRunning }, want: "works Ready",
	},
	"that pod has gone": {change: func(n *testNode) { n.stuckPod("no IP addresses"); n.pods = nil }, want: "works Ready"},
	"that pod is on another node": {
		change: func(n *testNode) { n.stuckPod("no IP addresses").Spec.NodeName = "other" }, want: "works Ready",
	},
	"that pod could fail by itself": {
		change: func(n *testNode) { n.stuckPod("no IP addresses").Spec.RuntimeClassName = new("kata") },
		want:   "works Ready", says: "its own runtimeClassName may be the cause",
	},
	"a plain pod's error is about an annotation": {
		change: func(n *testNode) { n.stuckPod("failed to get pod annotation") },
		want:   "unknown Undetermined", says: "kubelet-ready nodes w --start-pod",
	},

	"a request in a working node's name": {
		change: func(n *testNode) { n.fleet.request("csr-a", n.Name) }, want: "works Ready", omits: "approve",
	},
	"a request since the node fell silent": {
		change: func(n *testNode) { n.fleet.request("csr-a", cutOff(n).Name) },
		want:   "broken HeartbeatStale", says: "kubectl certificate approve csr-a",
	},
	"a pending request for a serving certificate": {
		change: func(n *testNode) {
			spec := &n.fleet.request("csr-a", n.Name).Spec
			spec.SignerName, spec.Username = certificatesv1.KubeletServingSignerName, "system:node:"+n.Name
			n.kubelet = failsOnTheWay("remote error: tls: internal error")
		},
		want: "broken ServingCertificateNotReady", says: "kubectl certificate approve csr-a",
	},
}

func TestNodesJudgesOneNode(t *testing.T) {
	t.Parallel()
	for name, tc := range nodeCases {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			tc.change(f.add("w"))
			var args []string
			if tc.named {
				args = []string{"node/w"}
			}
			verdict, _, _ := strings.Cut(tc.want, " ")
			r := f.report(map[string]int{"broken": 1, "unknown": 3}[verdict], args...)
			node, text := r.Nodes[0], fmt.Sprint(r.Nodes, r.Warnings)
			if fmt.Sprint(node.Verdict, " ", node.Reason) != tc.want || (tc.omits != "" && strings.Contains(text, tc.omits)) {
				t.Errorf("got %s", text)
			}
			fixture.Contains(t, text, tc.says)
			if verdict != "works" && node.Steps[len(node.Steps)-1].Command != "sudo kubelet-ready doctor" {
				t.Errorf("the steps are %+v", node.Steps)
			}
		})
	}
}

func TestNodesPrintsNoCommandThatCannotBeRunThere(t *testing.T) {
	f := newFleet(t)
	f.add("stopped").silent(time.Hour, hangs).Spec.Taints = []corev1.Taint{
		{Key: "node.cloudprovider.kubernetes.io/shutdown", Effect: "NoSchedule"},
	}
	cutOff(f.add("windows")).Status.NodeInfo.OperatingSystem = "windows"
	cutOff(f.add("talos")).Status.NodeInfo.OSImage = "Talos (v1.9.0)"
	f.add("fargate").notReady("container runtime is down").Labels = map[string]string{
		"eks.amazonaws.com/compute-type": "fargate",
	}
	screen := f.screen(1)
	fixture.Contains(t, screen, "4 OF 4 NODES NOT WORKING", "the cloud has stopped its machine",
		"kubectl describe node windows")
	if strings.Contains(screen, "sudo") {
		t.Errorf("got:\n%s", screen)
	}
}

func TestRequestsAreNotCountedAsNodes(t *testing.T) {
	f := newFleet(t)
	f.add("w")
	f.request("csr-denied", "denied", certificatesv1.CertificateDenied)
	fixture.Contains(t, f.screen(0), "NO FAULT SEEN", "Note: denied has no Node")
	f.request("csr-new", "new").CreationTimestamp = f.ago(time.Second)
	fixture.Contains(t, f.screen(3), "CANNOT TELL: 1 name has no Node", "Starting (1 name without a Node)")
	for i := range 29 {
		f.request(fmt.Sprint("csr-", i), fmt.Sprint("invented-", i))
	}
	fixture.Contains(t, f.screen(1), "29 MACHINES WAIT FOR A CERTIFICATE")
	f.add("full").reports(corev1.NodeDiskPressure)
	fixture.Contains(t, f.screen(1), "1 OF 2 NODES NOT WORKING")
}

func TestNodeThatIsBeingDeletedIsNoFault(t *testing.T) {
	f := newFleet(t)
	f.add("a")
	cutOff(f.add("b")).DeletionTimestamp = new(f.ago(time.Minute))
	cutOff(f.add("c")).Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: "NoSchedule"}}
	fixture.Contains(t, f.screen(0), "1 node is Ready", "2 nodes are being deleted")
}

func TestNodesListsMachinesWithoutANode(t *testing.T) {
	f := newFleet(t)
	f.add("joined")
	f.request("csr-pending", "a")
	f.request("csr-one", "b")
	f.request("csr-two", "b")
	f.request("--all", "c")
	f.request("$(reboot)", "d")
	f.request("csr-denied", "e", certificatesv1.CertificateDenied)
	f.request("csr-unsigned", "f", certificatesv1.CertificateApproved)
	f.request("csr-signed", "scaled-down", certificatesv1.CertificateApproved).Status.Certificate = []byte("signed")
	f.request("csr-no-node", "Not/A/Name")
	golden(t, "nodes-requests.txt", f.stableScreen(1))

	r := f.report(1, "a", "--context=default-context")
	const approve = "kubectl certificate approve csr-pending --context=default-context"
	if len(r.Nodes) != 1 || r.Nodes[0].Steps[0].Command != approve {
		t.Errorf("got %+v", r.Nodes)
	}
	if r := f.report(0, "-l", "pool=gpu"); len(r.Nodes) != 1 {
		t.Errorf("under a selector, got %+v", r.Nodes)
	}
	fixture.Contains(t, f.screen(3, "scaled-down"), "Cannot tell: NodeNotRegistered")
}

func (f *testFleet) stableScreen(status int) string {
	return strings.ReplaceAll(f.screen(status), f.server.URL, "https://192.0.2.1:6443")
}

func TestPageShowsWhatNodesPrints(t *testing.T) {
	f := newFleet(t)
	for i := range 196 {
		f.add(fmt.Sprint("worker-", 100+i))
	}
	for _, name := range []string{"worker-17", "worker-42"} {
		f.add(name).silent(12*time.Minute, kubeletIsCutOff).chart(probe.Unauthorized,
			"https://192.0.2.1:6443 rejects the credential (401)")
	}
	f.add("worker-88").reports(corev1.NodeDiskPressure)
	fixture.Contains(t, fileText(t, "docs/nodes.md"), "$ kubectl node-doctor\n"+f.stableScreen(1)+"```")
}

func TestNodesAsksBrokenNodesAndASample(t *testing.T) {
	f := newFleet(t)
	var asking atomic.Int32
	for i := range 1200 {
		if n := f.add(fmt.Sprintf("n%04d", i)); i < 70 {
			n.silent(time.Hour, func(w http.ResponseWriter, r *http.Request) {
				defer asking.Add(-1)
				if asking.Add(1) > 50 {
					t.Error("more than 50 nodes are asked at once")
				}
				time.Sleep(20 * time.Millisecond)
				portRefuses(w, r)
			})
		}
	}
	fixture.Contains(t, f.screen(1), "70 OF 1200 NODES NOT WORKING", "and 50 more", "1130 nodes are Ready",
		"a sample of 100 of the 1130 Ready nodes",
		"70 nodes stopped sending heartbeats within a minute of 2041-03-01T11:00:00Z")
	const pages, leaders, forEachBroken, forEachSampled = 3 + 3 + 1 + 1, 2, 3, 2
	if got := f.server.Requests.Load(); got != pages+leaders+70*forEachBroken+100*forEachSampled {
		t.Errorf("there were %d requests", got)
	}
}

func TestNodesSaysWhichRightItLacks(t *testing.T) {
	t.Parallel()
	for pathEnd, tc := range map[string]struct{ note, reason string }{
		"/leases":                     {"list leases in kube-node-lease", "Unauthorized"},
		"/leases/kube-scheduler":      {"get leases in kube-system", "Unauthorized"},
		"/events":                     {"list events", "Unauthorized"},
		"/pods/cart":                  {"get pods", "Unauthorized"},
		"/certificatesigningrequests": {"list certificatesigningrequests", "Unauthorized"},
		"/log":                        {"get pods/log", "Unauthorized"},
		"/kube-system/pods":           {"list pods in kube-system", "HeartbeatStale"},
		"/proxy/status":               {"get pods/proxy in kube-system", "HeartbeatStale"},
	} {
		t.Run(tc.note, func(t *testing.T) {
			f := newFleet(t)
			f.add("good")
			f.add("odd").stuckPod("no IP addresses")
			cutOff(f.add("bad")).chart(probe.Unauthorized, "")
			f.fail(pathEnd, standin.Status(http.StatusForbidden, "forbidden"))
			screen := f.screen(1)
			fixture.Contains(t, screen, "you may not "+tc.note+", so ", tc.reason+" (1 node)", " Ready, with no sign")
			if strings.Count(screen, "Note:") != 1 {
				t.Errorf("got:\n%s", screen)
			}
		})
	}
}

func TestNodesJudgesTheLeadersLeases(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		age    time.Duration
		status int
		says   string
	}{
		"renewed":           {2 * time.Second, 0, "NO FAULT SEEN at"},
		"during a takeover": {30 * time.Second, 0, "NO FAULT SEEN at"},
		"expired":           {5 * time.Minute, 1, "kube-controller-manager has no leader, so no pod is replaced"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.add("good")
			f.fail("/leases/kube-controller-manager", sends(f.add("other").renewed(tc.age).lease))
			f.nodes = f.nodes[:1]
			fixture.Contains(t, f.screen(tc.status), tc.says, "1 node is Ready")
		})
	}
}

func TestNodesMeetsAnExpiredServerBehindABalancerEachTime(t *testing.T) {
	f := newFleet(t)
	f.add("good")
	f.server.Change(func(s *standin.State) { s.BadBackend = standin.ExpiredBackend })
	for range 3 {
		fixture.Contains(t, f.screen(0), "with warnings", "Warning: ExpiresSoon", "an API server expired")
	}
}

func TestNodesOnAServerThatFails(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		answer http.HandlerFunc
		want   probe.Reason
	}{
		"forbids":      {standin.Status(403, "nodes is forbidden"), probe.PermissionDenied},
		"rejects":      {standin.Status(401, "Unauthorized"), probe.Unauthorized},
		"has no etcd":  {standin.Status(500, "etcdserver: request timed out"), probe.ServerError},
		"is a website": {says(200, "<html>"), probe.ServerError},
		"sends {}":     {says(200, "{}"), probe.ServerError},
		"is cut short": {says(200, `{"items": [`), probe.ServerError},
		"never ends":   {says(200, `{"metadata": {"continue": "x"}, "items": []}`), probe.ServerError},
		"hangs":        {hangs, probe.ServerUnreachable},
		"has no Node":  {says(200, `{"items": []}`), probe.Undetermined},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.fail("/nodes", tc.answer)
			var args []string
			if tc.want == probe.ServerUnreachable {
				args = []string{"--request-timeout=100ms"}
			}
			fixture.Contains(t, f.screen(3, args...), "CANNOT TELL: "+string(tc.want))
		})
	}
}

func TestNodesKeepsWhatItHasReadWhenTheServerFails(t *testing.T) {
	f := newFleet(t)
	for i := range 501 {
		f.add(fmt.Sprintf("n%03d", i))
	}
	f.request("csr-renewal", "n500")
	f.fail("/leases", standin.Status(500, "etcd is down"))
	fixture.Contains(t, f.screen(3), "501 nodes are Ready", "etcd is down")

	f.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.HasSuffix(r.URL.Path, "/nodes") && r.FormValue("continue") != ""
		if fails {
			standin.Status(http.StatusGone, "too old")(w, r)
		}
		return fails
	}
	if r := f.report(3); len(r.Nodes) != 500 || !strings.Contains(r.Error.Message, "was cut short after 500") {
		t.Errorf("got %d nodes, and %+v", len(r.Nodes), r.Error)
	}
}

func TestNodesWaitsForABusyServer(t *testing.T) {
	f := newFleet(t)
	f.add("w")
	var refused atomic.Bool
	f.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		first := !refused.Swap(true)
		if first {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return first
	}
	f.screen(0)
}
