//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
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

func TestDoctorsOwnWarningsAndTheServingRequest(t *testing.T) {
	n := newReadyNode(t, "$EXTRA")
	restartWith := func(flag string) {
		n.Install("kubelet.service.d/extra.conf", "[Service]\nEnvironment=EXTRA="+flag+"\n")
		n.Ctl("daemon-reload")
		n.Ctl("restart", kubeletUnit)
	}
	warns := func(reason probe.Reason) func(probe.Report) bool {
		return func(r probe.Report) bool { return r.Ready && len(r.Warnings) == 1 && r.Warnings[0].Reason == reason }
	}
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

	restartWith("--rotate-certificates=false")
	n.awaitDiagnosis("RotationOff", warns(probe.RotationOff))
	n.run("check", "--strict").Exits(0)

	restartWith("--rotate-server-certificates")
	says := func(text string) func(probe.Report) bool {
		return func(r probe.Report) bool {
			return r.Reason == probe.ServingCertificateNotReady && strings.Contains(r.Message, text)
		}
	}
	n.awaitDiagnosis("that the request is pending", says("is pending"))
	request := n.cluster.Kubectl("get", "csr", "-o=jsonpath={.items[0].metadata.name}",
		"--field-selector", "spec.signerName=kubernetes.io/kubelet-serving")
	n.cluster.Deny(request)
	n.awaitDiagnosis("why it was denied", says(request+" was denied: decided by a test"))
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
