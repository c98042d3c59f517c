//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

func apply(t testing.TB, c *cluster.Cluster, manifest string) {
	t.Helper()
	c.Kubectl("apply", "-f", cluster.WriteFile(t, filepath.Join(t.TempDir(), "manifest.yaml"), []byte(manifest)))
}

// wantOnlyGoodCredentialsPass requires that good credentials pass under their own user name, and that no others do.
func wantOnlyGoodCredentialsPass(t *testing.T, n *fixture.Node) {
	t.Helper()
	good, foreign := n.Good(), n.Foreign()
	for _, tc := range []struct {
		user   clientcmdapi.AuthInfo
		reason probe.Reason
	}{
		{clientcmdapi.AuthInfo{ClientCertificateData: good.Cert, ClientKeyData: good.Key}, probe.Ready},
		{clientcmdapi.AuthInfo{Token: n.Token}, probe.Ready},
		{clientcmdapi.AuthInfo{Token: n.BootstrapToken}, probe.IdentityMismatch},
		{clientcmdapi.AuthInfo{ClientCertificateData: foreign.Cert, ClientKeyData: foreign.Key}, probe.Unauthorized},
		{clientcmdapi.AuthInfo{Token: "wrong"}, probe.Unauthorized},
		{clientcmdapi.AuthInfo{Username: "nobody", Password: "knows"}, probe.Anonymous},
	} {
		n.Use(tc.user)
		r := run(t, "check", "--host-root", n.Root, "--output=json", "--strict", "--node-name", cluster.NodeName).Report()
		if r.Reason != tc.reason {
			t.Errorf("want %s, got %s: %s", tc.reason, r.Reason, r.Message)
		}
	}
}

const deadWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dead}
webhooks:
  - name: dead.example.com
    clientConfig: {url: "https://%s/"}
    failurePolicy: Fail
    timeoutSeconds: 30
    sideEffects: None
    admissionReviewVersions: [v1]
    rules: [{operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]
`

func TestDeadWebhookDoesNotHoldTheGate(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer func() { _ = silent.Close() }()
	for name, tc := range map[string]struct {
		address string
		old     bool
	}{
		"refuses":         {program.FreeAddress(), false},
		"hangs":           {silent.Addr().String(), false},
		"refuses on 1.25": {program.FreeAddress(), true},
	} {
		t.Run(name, func(t *testing.T) {
			c, n := fileNode(t, cluster.Options{Old: tc.old})
			apply(t, c, fmt.Sprintf(deadWebhook, tc.address))
			cluster.Eventually(t, "the webhook to fail a review", func() bool {
				return program.Command(t, cluster.Bin("kubectl"), "--kubeconfig", c.AdminKubeconfig, "--cache-dir", t.TempDir(),
					"--request-timeout=2s", "auth", "can-i", "get", "/").Run() != nil
			})
			wantOnlyGoodCredentialsPass(t, n)
		})
	}
}

func TestOldServerThatAnswersAnyonesAccessReview(t *testing.T) {
	c, n := fileNode(t, cluster.Options{Old: true})
	for _, role := range []string{"system:basic-user", "system:discovery"} {
		c.Kubectl("create", "clusterrolebinding", "open-"+role, "--clusterrole", role, "--group", "system:unauthenticated")
	}
	n.Use(clientcmdapi.AuthInfo{Username: "nobody", Password: "knows"})
	cluster.Eventually(t, "anyone to be answered", func() bool {
		kubectl := program.Command(t, cluster.Bin("kubectl"),
			"--kubeconfig", n.Path(fixture.Kubeconfig), "get", "--raw", "/api")
		return kubectl.Run() == nil
	})
	wantOnlyGoodCredentialsPass(t, n)
}

func TestPluginIsRunOnceForManyProofs(t *testing.T) {
	_, n := fileNode(t, cluster.Options{})
	n.UsePlugin("echo >>" + n.Path("/runs") + "\n" + fixture.PrintToken(n.Token))
	s := program.Serve(t, binary, "--kubeconfig", n.Path(fixture.Kubeconfig), "--interval=20ms")
	s.Becomes(probe.Ready)
	proofs := map[time.Time]bool{}
	cluster.Eventually(t, "ten proofs", func() bool {
		proofs[s.Status().VerifiedAt] = true
		return len(proofs) >= 10
	})
	if runs := textOf(t, n.Path("/runs")); len(runs) != 1 {
		t.Errorf("run %d times", len(runs))
	}
}

func TestExpiredBootstrapTokenIsToldWithoutATimeout(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	id, _, _ := strings.Cut(c.BootstrapToken, ".")
	c.Kubectl("patch", "-n", "kube-system", "secret", "bootstrap-token-"+id,
		"-p", `{"stringData": {"expiration": "2001-01-01T00:00:00Z"}}`)
	n.WriteKubeconfig()
	n.WriteBootstrap(c.BootstrapToken)
	gate, sidecar := run(t, "wait", "--timeout=0", "--host-root", n.Root), program.Serve(t, binary, "--host-root", n.Root)
	gate.Logs("waiting will not help")
	sidecar.Logs("waiting will not help")
	cluster.Eventually(t, "/status to say so", func() bool {
		b := sidecar.Status().Bootstrap
		return b != nil && b.State == probe.CredentialRejected
	})
}
