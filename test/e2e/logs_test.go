//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// This file has the faults that stop kubectl logs, and that doctor cannot see on a worker.

// A logFault is named by nodes with those words.
type logFault struct {
	name, says  string
	cause, undo func(worker)
}

func firewall(name, target, says string) logFault {
	rule := " INPUT -p tcp --dport 10250 -j " + target
	// The API server keeps its connection to a kubelet that runs on.
	return logFault{name, says, each(shell("iptables-legacy -A"+rule), restartKubelet), shell("iptables-legacy -D" + rule)}
}

func restartServerWith(environment []string, args ...string) func(worker) {
	return func(w worker) { w.cluster.RestartAPIServerWith(environment, args...) }
}

func serverShows(spec testca.Spec) func(worker) {
	return func(w worker) {
		file := cluster.WriteFile(w.t, w.t.TempDir()+"/client.pem", w.cluster.CA.Issue(spec).PEM())
		w.cluster.RestartAPIServerWith(nil, "--kubelet-client-certificate="+file, "--kubelet-client-key="+file)
	}
}

var logFaults = []logFault{
	firewall("port rejected", "REJECT", "port refuses connections"),
	firewall("port unreachable", "REJECT --reject-with icmp-host-prohibited", "cannot connect to the kubelet's port"),
	firewall("port silent", "DROP", "port does not answer"),
	{
		"self-signed kubelet", "does not trust the kubelet's serving certificate",
		restartServerWith(nil, "--kubelet-certificate-authority="+cluster.ClientCAPath), restartServerWith(nil),
	},
	{"no role", "lacks the role", serverShows(testca.Spec{Name: "nobody"}), restartServerWith(nil)},
	{
		"expired client certificate", "rejects the API server's certificate",
		serverShows(testca.Spec{Name: "old", Groups: []string{"system:masters"}}.Valid(-2*day, -day)), restartServerWith(nil),
	},
	{
		"dead proxy of the server", "a proxy stands between",
		restartServerWith([]string{"HTTPS_PROXY=http://127.0.0.1:1"}), restartServerWith(nil),
	},
	{
		"proxy that forbids", "a proxy stands between",
		func(w worker) {
			forbid := func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusForbidden) }
			proxy := httptest.NewServer(http.HandlerFunc(forbid))
			w.t.Cleanup(proxy.Close)
			w.cluster.RestartAPIServerWith([]string{"HTTPS_PROXY=" + proxy.URL})
		},
		restartServerWith(nil),
	},
	{
		"no address of that type", "finds no address",
		func(w worker) { w.cluster.RestartAPIServerWith(nil, "--kubelet-preferred-address-types=ExternalIP") },
		restartServerWith(nil),
	},
	{
		"no debugging handlers", "enableDebuggingHandlers",
		each(extraArgs("--enable-debugging-handlers=false"), restartKubelet), each(noExtraArgs, restartKubelet),
	},
}

func (f logFault) causeAndUndo(w worker) {
	f.cause(w)
	w.oracle().await(false)
	var node fleet.Node
	defer func() { w.t.Logf("nodes: %s: %s", node.Reason, node.Message) }()
	cluster.Eventually(w.t, "nodes to name the cause", func() bool {
		node = w.outsider().look()
		return node.Reason == probe.KubeletUnreachable && strings.Contains(node.Message, f.says)
	})
	w.outsider().wantAgreement(false)
	f.undo(w)
	// The controller's watches come back late after restarts of the server, and it would take the kubelet for gone.
	w.cluster.StopControllers()
	w.cluster.StartControllers()
	w.Run("kubelet-ready wait --require=heartbeat,node-ready")
	w.awaitWorking()
}

// shareAddress has a second Node at this one's address, as machines do that all have one address behind NAT.
func (w worker) shareAddress() {
	defer w.addNodeWithoutKubelet("twin")()
	w.cluster.Kubectl("run", "on-twin", "--image=none", `--overrides={"spec": {"nodeName": "twin"}}`)
	w.cluster.Kubectl("patch", "pod", "on-twin", "--subresource=status", "--patch",
		`{"status": {"phase": "Running", "containerStatuses": [{"name": "on-twin", "state": {"running": {}}}]}}`)
	node := runNodes(w.t, w.cluster.AdminKubeconfig, "twin").Nodes[0]
	fixture.Contains(w.t, fmt.Sprint(node), "broken {KubeletUnreachable", "may be another machine's", "--node-ip")
	w.cluster.Kubectl("delete", "pod", "on-twin", "--force")
}

// restartAPIServers has each read its files again.
func (s site) restartAPIServers() {
	for number := 1; number <= 3; number++ {
		s.cp(number).Run(`pkill -KILL -x kube-apiserver; sleep 1; systemctl restart kubelet
			until kubelet-ready doctor --output=line; do sleep 1; done`)
	}
}

func (s site) awaitSharedLogFault(says string) {
	s.t.Helper()
	s.awaitNodes("that logs fail in the whole cluster", func(r fleet.Report) bool {
		return r.Logs != nil && strings.Contains(r.Logs.Message, says)
	})
	screen, status := s.cp(1).Try("kubelet-ready nodes --kubeconfig " + cluster.AdminKubeconfigPath)
	s.t.Log(screen)
	if status != 1 || strings.Count(screen, says) != 1 || !strings.Contains(screen, "the fault is the cluster's") {
		s.t.Errorf("nodes has exited %d", status)
	}
}

func (s site) verifySelfSignedKubelets() {
	const flag = "--kubelet-certificate-authority"
	var undo []func()
	for number := 1; number <= 3; number++ {
		undo = append(undo, s.addFlag(s.cp(number), "kube-apiserver", flag+"="+cluster.ClientCAPath))
	}
	s.restartAPIServers()
	s.awaitSharedLogFault("does not trust the kubelet's serving certificate")
	s.awaitWarning(s.cp(1), probe.KubeletUnreachable, flag, "take that flag out")
	for _, takeOut := range undo {
		takeOut()
	}
	s.restartAPIServers()
}

func (s site) loseKubeletRole() {
	for number := 1; number <= 3; number++ {
		s.cp(number).Run(`cd /etc/kubernetes/pki
			openssl req -x509 -key apiserver-kubelet-client.key -subj /CN=kube-apiserver-kubelet-client -CA ca.crt \
				-CAkey ca.key -days 730 -addext basicConstraints=CA:FALSE -out apiserver-kubelet-client.crt`)
	}
	s.restartAPIServers()
	s.awaitSharedLogFault("lacks the role")
	steps := s.awaitWarning(s.cp(1), probe.KubeletUnreachable, "as kube-apiserver-kubelet-client").Steps
	s.follow(s.cp(1), steps, 0)
	again, _ := s.cp(1).Try(steps[0].Command)
	fixture.Contains(s.t, again, "already exists")
}

func (s site) startPodEverywhere() {
	r := runNodes(s.t, s.AdminKubeconfig, "--start-pod", "-l", "kubernetes.io/os=linux")
	if text := fmt.Sprint(r.Nodes); strings.Count(text, "a new pod has started, and its log was read") != 5 {
		s.t.Errorf("got %s", text)
	}
	wantNoTrialPod(s.t, s.Cluster)
}

// cutOneServerOff has a worker's firewall turn one control plane away. Each run must meet that one, whichever server
// the balancer chooses.
func (s site) cutOneServerOff() {
	rule := " INPUT -p tcp --dport 10250 -j REJECT --reject-with tcp-reset -s " + s.cp(3).Address
	s.worker().Run("iptables-legacy -A" + rule)
	defer s.worker().Run("iptables-legacy -D" + rule)
	for range 4 {
		r := runNodes(s.t, s.AdminKubeconfig, "--start-pod", s.worker().Name)
		fixture.Contains(s.t, fmt.Sprint(r.Nodes), "broken {KubeletUnreachable",
			"through the API server cp-3, while others work")
	}
}
