//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// wantDiagnosis runs doctor on a node without a kubelet, which must not work.
func wantDiagnosis(t *testing.T, n *fixture.Node, reason probe.Reason, says ...string) {
	t.Helper()
	screen := run(t, "doctor", "--host-root", n.Root, "--request-timeout=3s").Exits(1).Out.String()
	fixture.Contains(t, screen, append(says, "NODE NOT WORKING: "+string(reason)+"\n")...)
}

func TestDoctorUsesTheCredentialAsARotatingKubeletDoes(t *testing.T) {
	_, n := fileNode(t, cluster.Options{})
	n.User.Token = n.Token
	n.WriteKubeconfig()
	n.Install(n.Foreign())
	run(t, "check", "--host-root", n.Root).Exits(0)
	wantDiagnosis(t, n, probe.Unauthorized)

	n.Server.Server = "https://" + program.FreeAddress()
	n.Server.ProxyURL, n.Server.TLSServerName = program.Tunnel(t, n.URL), "localhost"
	n.Join()
	run(t, "check", "--host-root", n.Root).Exits(0)
	wantDiagnosis(t, n, probe.ServerUnreachable, "ignores the kubeconfig's proxy-url")
}

func TestDoctorOnAServerWithoutTheNodeAuthorizer(t *testing.T) {
	_, n := fileNode(t, cluster.Options{Authorization: "RBAC"})
	n.Join()
	wantDiagnosis(t, n, probe.NodeNotRegistered, "may not act as a node", "--authorization-mode")
	fixture.Contains(t, run(t, "check", "--host-root", n.Root).Exits(0).Out.String(),
		"CREDENTIAL OK, but", "403 Forbidden")
}

func TestDoctorWhileEtcdIsDown(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	n.Join()
	c.StopEtcd()
	wantDiagnosis(t, n, probe.ServerError, "accepts the credential, but cannot read", "needs no repair")
	fixture.Contains(t, run(t, "check", "--host-root", n.Root).Exits(0).Out.String(), "CREDENTIAL OK, but")
}

func TestBootstrapTokenThatMayNotAsk(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	n.WriteKubeconfig()
	n.WriteBootstrap(c.BootstrapToken)
	await := func(state probe.BootstrapState) (r probe.Report) {
		cluster.Eventually(t, string(state), func() bool {
			r = run(t, "check", "--host-root", n.Root, "--output=json").Report()
			return r.Bootstrap.State == state
		})
		return r
	}
	c.Kubectl("delete", "clusterrolebinding", "e2e:system:node-bootstrapper")
	c.Shell(await(probe.RequestForbidden).Steps[0].Command)
	await(probe.NoRequest)
}

// newReadyNode returns a node whose real kubelet runs under systemd.
func newReadyNode(t testing.TB, kubeletArgs ...string) systemdNode {
	cluster.WriteFile(t, "/etc/cni/net.d/lo.conflist",
		[]byte(`{"cniVersion": "0.4.0", "name": "lo", "plugins": [{"type": "loopback"}]}`))
	t.Cleanup(func() { removePath(t, "/etc/cni") })
	n := newSystemdNode(t, kubeletArgs...)
	n.Ctl("start", kubeletUnit)
	n.cluster.Approve(n.cluster.PendingRequest().Name)
	n.run("wait", "--require=heartbeat,node-ready").Exits(0)
	return n
}

func (n systemdNode) awaitDiagnosis(what string, holds func(probe.Report) bool) {
	n.t.Helper()
	cluster.Eventually(n.t, "doctor to say "+what, func() bool { return holds(n.run("doctor", "--output=json").Report()) })
}

// restartWith restarts a kubelet whose last argument is $EXTRA.
func (n systemdNode) restartWith(flags string) {
	n.Install("kubelet.service.d/extra.conf", fmt.Sprintf("[Service]\nEnvironment=\"EXTRA=%s\"\n", flags))
	n.Ctl("daemon-reload")
	n.Ctl("restart", kubeletUnit)
}

func warns(reason probe.Reason) func(probe.Report) bool {
	return func(r probe.Report) bool { return r.Ready && len(r.Warnings) == 1 && r.Warnings[0].Reason == reason }
}

func TestKeysWithACapitalAreIgnoredAsTheKubeletIgnoresThem(t *testing.T) {
	n := newReadyNode(t)
	config := strings.Replace(textOf(t, cluster.KubeletConfigPath), "rotateCertificates", "RotateCertificates", 1)
	cluster.WriteFile(t, cluster.KubeletConfigPath, []byte(config+"\nServerTLSBootstrap: true\n"))
	n.Ctl("restart", kubeletUnit)
	n.awaitDiagnosis("RotationOff", warns(probe.RotationOff))
	if requests := n.cluster.Kubectl("get", "csr"); strings.Contains(requests, "kubelet-serving") {
		t.Errorf("the kubelet has asked for a serving certificate:\n%s", requests)
	}
}

func TestKubeletWhoseKubeconfigHasABootstrapToken(t *testing.T) {
	n := newReadyNode(t, "$EXTRA")
	n.Ctl("stop", kubeletUnit)
	removePath(t, cluster.CertDir)
	token := clientcmdapi.AuthInfo{Token: n.cluster.BootstrapToken}
	cluster.WriteFile(t, cluster.KubeconfigPath, n.cluster.Kubeconfig(token))

	n.restartWith("--bootstrap-kubeconfig= --rotate-certificates=false")
	n.awaitDiagnosis("NotANode", func(r probe.Report) bool { return r.Reason == probe.NotANode })

	n.restartWith("--bootstrap-kubeconfig=")
	request := n.cluster.PendingRequest()
	r := n.run("doctor", "--output=json").Exits(1).Report()
	if r.Reason != probe.CertificateMissing || r.Steps[0].Command != "kubectl certificate approve "+request.Name {
		t.Fatalf("got %s: %s", r.Reason, r.Hint)
	}
	n.cluster.Shell(r.Steps[0].Command)
	n.awaitDiagnosis("that the node works", func(r probe.Report) bool { return r.Ready })
}

func TestDoctorLeavesAWorkingCertificateAndAnotherMachinesNodeAlone(t *testing.T) {
	n := newReadyNode(t, "$EXTRA")
	n.Ctl("stop", kubeletUnit)
	const day = 24 * time.Hour
	lasting := n.cluster.CA.Issue(testca.Node(cluster.NodeName).Valid(-day, 3650*day))
	embedded := clientcmdapi.AuthInfo{ClientCertificateData: lasting.Cert, ClientKeyData: lasting.Key}
	cluster.WriteFile(t, cluster.KubeconfigPath, n.cluster.Kubeconfig(embedded))
	leftOver := n.cluster.CA.Issue(testca.Node(cluster.NodeName).Valid(-day, 2*day))
	cluster.WriteFile(t, cluster.CurrentCertPath, leftOver.PEM())
	n.restartWith("--rotate-certificates=false")
	n.awaitDiagnosis("that all is well", func(r probe.Report) bool { return r.Ready && len(r.Warnings) == 0 })

	// From here on, this machine holds a copy of the credential of a node that is down.
	n.Ctl("stop", kubeletUnit)
	n.cluster.Kubectl("patch", "node", cluster.NodeName, "--subresource=status",
		"-p", `{"status": {"nodeInfo": {"bootID": "theirs", "machineID": "theirs"}}}`)
	n.restartWith("--rotate-certificates=false --hostname-override=copy")
	r := n.run("doctor", "--output=json").Exits(1).Report()
	hasCommand := func(s probe.Step) bool { return s.Command != "" }
	if r.Reason != probe.NodeNameMismatch || slices.ContainsFunc(r.Steps, hasCommand) {
		t.Errorf("got %s: %s", r.Reason, r.Hint)
	}
}

func TestDoctorsOwnWarningsAndTheServingRequest(t *testing.T) {
	n := newReadyNode(t, "$EXTRA")
	r := n.run("doctor", "--strict", "--output=json").Exits(0).Report()
	if fmt.Sprint(r.Kubelet.PID) != n.Show(kubeletUnit, "MainPID") {
		t.Errorf("got %+v", r.Kubelet)
	}

	// Another machine's kubelet would write this.
	n.awaitDiagnosis("NodeClaimedElsewhere", func(r probe.Report) bool {
		n.cluster.Kubectl("patch", "node", cluster.NodeName, "--subresource=status",
			"-p", `{"status": {"nodeInfo": {"bootID": "theirs"}}}`)
		return warns(probe.NodeClaimedElsewhere)(r)
	})

	n.restartWith("--rotate-certificates=false")
	n.awaitDiagnosis("RotationOff", warns(probe.RotationOff))
	n.run("check", "--strict").Exits(0)

	n.restartWith("--rotate-server-certificates")
	says := func(text string) func(probe.Report) bool {
		return func(r probe.Report) bool {
			return r.Reason == probe.ServingCertificateNotReady && strings.Contains(r.Message, text)
		}
	}
	n.awaitDiagnosis("that the request is pending", says("is pending"))
	request := n.cluster.Kubectl("get", "csr", "-o=jsonpath={.items[0].metadata.name}",
		"--field-selector", "spec.signerName=kubernetes.io/kubelet-serving")
	n.cluster.Deny(request)
	n.awaitDiagnosis("why it was denied", says(request+` was denied: "decided by a test"`))
}

// This manager has no journal.
func TestDoctorOnAQuickCrashLoopWithoutAJournal(t *testing.T) {
	n := newReadyNode(t)
	cluster.WriteFile(t, cluster.KubeletConfigPath, []byte("broken"))
	n.Ctl("restart", kubeletUnit)
	for range 5 {
		r := n.run("doctor", "--output=json").Exits(1).Report()
		readsJournal := func(s probe.Step) bool { return strings.Contains(s.Command, "journalctl") }
		if r.Reason != probe.KubeletNotRunning || !slices.ContainsFunc(r.Steps, readsJournal) {
			t.Errorf("got %+v", r)
		}
	}
}
