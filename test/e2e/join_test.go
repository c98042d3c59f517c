//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// wantBootstrap requires both a plain check and a timed-out wait to give the state.
func wantBootstrap(t *testing.T, want probe.BootstrapState) probe.Report {
	t.Helper()
	report := run(t, "check", "--output=json").Exits(1).Report()
	for _, r := range []probe.Report{report, run(t, "wait", "--output=json", "--timeout=100ms").Exits(124).Report()} {
		if r.Bootstrap == nil || r.Bootstrap.State != want {
			t.Fatalf("got %s with %+v, want %s", r.Reason, r.Bootstrap, want)
		}
	}
	return report
}

func TestBootstrapStatesOfARealKubelet(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoControllers: true})
	kubelet := c.NewKubelet(t, cluster.KubeletOptions{BootstrapToken: "abcdef.0123456789abcdef"})
	gate := run(t, "wait")
	kubelet.Start()
	gate.Logs("CertificateMissing")
	wantBootstrap(t, probe.CredentialRejected)

	kubelet.Kill()
	removePath(t, cluster.BootstrapKubeconfigPath)
	wantBootstrap(t, probe.NoBootstrapKubeconfig)
	cluster.WriteFile(t, cluster.BootstrapKubeconfigPath, c.Kubeconfig(clientcmdapi.AuthInfo{Token: c.BootstrapToken}))
	wantBootstrap(t, probe.NoRequest)

	kubelet.Start()
	first := c.PendingRequest()
	if r := wantBootstrap(t, probe.RequestPending); r.Bootstrap.Request.Requester != first.Spec.Username {
		t.Errorf("got %+v", r.Bootstrap.Request)
	}
	screen := run(t, "check").Exits(1).Out.String()
	t.Log("\n" + screen)
	fixture.Contains(t, screen, "kubectl certificate approve "+first.Name, "requested by "+first.Spec.Username, "s ago",
		"the next node will wait too")

	// Left to run, the kubelet would soon follow the denied request with another.
	kubelet.Signal(syscall.SIGSTOP)
	c.Deny(first.Name)
	wantBootstrap(t, probe.RequestDenied)
	kubelet.Signal(syscall.SIGCONT)

	c.PendingRequest()
	c.Shell(wantBootstrap(t, probe.RequestPending).Steps[0].Command)
	wantBootstrap(t, probe.RequestNotSigned)
	c.StartControllers()
	gate.Exits(0)
}

func TestJoinScriptGates(t *testing.T) {
	c := cluster.Start(t, cluster.Options{AutoApprove: true})
	kubelet := c.NewKubelet(t, cluster.KubeletOptions{Config: "serverTLSBootstrap: true\n"})
	t.Setenv("PATH", os.Getenv("E2E_BIN")+":"+os.Getenv("PATH"))
	script := run(t, "wait", "--require=node", "--",
		"sh", "-c", `kubectl --cache-dir="$0" annotate node "$NODE_NAME" joined=yes`, t.TempDir())
	first := run(t, "wait", "--require=node,heartbeat")
	serving := run(t, "wait", "--require=serving-certificate")
	kubelet.Start()
	script.Exits(0)
	if got := c.Kubectl("get", "node", cluster.NodeName, "-o=jsonpath={.metadata.annotations.joined}"); got != "yes" {
		t.Errorf("the annotation is %q", got)
	}
	first.Exits(0)
	screen := run(t, "check").Exits(0).Out.String()
	t.Log("\n" + screen)
	fixture.Contains(t, screen, "CREDENTIAL OK, but", "is not Ready: ", "kubelet-ready doctor")

	serving.Logs("ServingCertificateNotReady")
	var request string
	cluster.Eventually(t, "the request for a serving certificate", func() bool {
		request = c.Kubectl("get", "csr", "-o=name", "--field-selector", "spec.signerName=kubernetes.io/kubelet-serving")
		return request != ""
	})
	c.Kubectl("certificate", "approve", request)
	serving.Exits(0)

	kubelet.Kill()
	time.Sleep(time.Second)
	run(t, "check", "--require=heartbeat").Exits(0) // the Lease has not expired
	gate := run(t, "wait", "--require=heartbeat")
	r := run(t, "wait", "--require=heartbeat", "--timeout=12s", "--output=json").Exits(124).Report()
	if r.Reason != probe.HeartbeatStale {
		t.Errorf("got %s", r.Reason)
	}
	gate.Logs("HeartbeatStale")
	kubelet.Start()
	gate.Exits(0)
}

func TestClusterAPIsSentinelGoesWhenTheGateFails(t *testing.T) {
	const sentinel = "/run/cluster-api/bootstrap-success.complete"
	var recipe struct{ PostKubeadmCommands []string }
	fixture.Must(t, yaml.Unmarshal([]byte(codeBlock(t, "../../docs/systemd.md", "## Cluster API")), &recipe))
	// The native node has the machine's own console.
	commands := strings.ReplaceAll(strings.Join(recipe.PostKubeadmCommands, "\n"), "/dev/console", "/dev/null")
	w := newWorker(t)
	w.Write(sentinel, []byte("success\n"))
	w.Run(commands + "test -e " + sentinel)

	output, status := w.Try("systemctl stop kubelet; " + strings.Replace(commands, "=5m", "=2s", 1))
	if _, err := os.Stat(sentinel); status != 1 || err == nil {
		t.Errorf("the status is %d, and the sentinel's error is %v", status, err)
	}
	fixture.Contains(t, output, "NODE NOT WORKING: KubeletNotRunning")
}

func TestRealServerWakesTheGateForTheNode(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	n.Join()
	gate := run(t, "wait", "--host-root", n.Root, "--require=node").Logs("NodeNotRegistered")
	cluster.Eventually(t, "the server to hold a watch on one Node", func() bool {
		watches := regexp.MustCompile(
			`apiserver_longrunning_requests\{.*resource="nodes",scope="resource".*verb="WATCH".*\} 1`)
		return watches.MatchString(c.Kubectl("get", "--raw=/metrics"))
	})
	manifest := "{apiVersion: v1, kind: Node, metadata: {name: " + cluster.NodeName + "}}"
	c.Kubectl("create", "-f", n.Write("/node.yaml", []byte(manifest)))
	gate.Exits(0)
}
