//go:build e2e

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

func apply(t testing.TB, c *cluster.Cluster, manifest string) {
	t.Helper()
	// kubectl 1.30 takes a file that begins with a brace for JSON.
	c.Kubectl("apply", "-f", cluster.WriteFile(t, filepath.Join(t.TempDir(), "manifest.yaml"), []byte("---\n"+manifest)))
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
			awaitFailingReviews(t, c)
			wantOnlyGoodCredentialsPass(t, n)
		})
	}
}

func TestWebhookThatDeniesReviewsDoesNotHoldTheGate(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	var code, denials atomic.Int64
	code.Store(http.StatusForbidden)
	apply(t, c, startDenyingWebhook(t, c, &code, &denials))
	awaitFailingReviews(t, c)

	for _, status := range []int64{400, 401, 403, 404, 405, 409, 429, 500, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			code.Store(status)
			before := denials.Load()
			wantOnlyGoodCredentialsPass(t, n)
			if denials.Load() == before {
				t.Error("the webhook was not asked")
			}
		})
	}
}

// startDenyingWebhook returns the configuration of one that denies all with that code, and counts how often.
func startDenyingWebhook(t testing.TB, c *cluster.Cluster, code, denials *atomic.Int64) string {
	webhook := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		denials.Add(1)
		const denial = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": false, "status": {"code": %d, "message": "no"}}}`
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, denial, review.Request.UID, code.Load())
	}))
	serving := c.CA.Issue(testca.Spec{Name: "webhook", Hosts: []string{"127.0.0.1"}})
	webhook.TLS = &tls.Config{Certificates: []tls.Certificate{serving.TLS()}}
	webhook.StartTLS()
	t.Cleanup(webhook.Close)
	withCA := `/", caBundle: ` + base64.StdEncoding.EncodeToString(c.CA.Cert) + "}"
	return strings.Replace(fmt.Sprintf(deadWebhook, webhook.Listener.Addr()), `/"}`, withCA, 1)
}

func awaitFailingReviews(t *testing.T, c *cluster.Cluster) {
	cluster.Eventually(t, "the webhook to fail a review", func() bool {
		return program.Command(t, cluster.Bin("kubectl"), "--kubeconfig", c.AdminKubeconfig, "--cache-dir", t.TempDir(),
			"--request-timeout=2s", "auth", "can-i", "get", "/").Run() != nil
	})
}

func TestExitAfterSparesANodeWhoseCredentialCannotBeTested(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	wantSpared := func(args ...string) {
		t.Helper()
		args = append(args, "--host-root", n.Root, "--exit-after=50ms", "--interval=20ms", "--log-level=debug")
		s := program.Serve(t, binary, args...)
		s.Becomes(probe.IdentityUnverified)
		cluster.Eventually(t, "many attempts", func() bool {
			return strings.Count(s.Log.String(), "attempt ended") > 100 || !s.Running()
		})
		s.Signal(syscall.SIGTERM).Exits(0)
	}
	n.Embed(n.CA.Issue(testca.Spec{Name: "system:node", Groups: []string{"system:nodes"}})) // RKE1's are like this.
	wantSpared("--require=node")

	n.Embed(n.Good())
	c.Kubectl("create", "clusterrolebinding", "open", "--clusterrole=system:discovery", "--group=system:unauthenticated")
	apply(t, c, fmt.Sprintf(deadWebhook, program.FreeAddress()))
	awaitFailingReviews(t, c)
	wantSpared()
}

// oneSeat makes the nodes' requests wait for one another, on a server that runs few at once.
const oneSeat = `
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: one-seat}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1
    borrowingLimitPercent: 0
    limitResponse: {type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 10}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: one-seat}
spec:
  priorityLevelConfiguration: {name: one-seat}
  matchingPrecedence: 2
  rules:
    - subjects: [{kind: Group, group: {name: "system:nodes"}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true}]
`

// fewAtOnce are the options of such a server, on which a request may hold its seat for long.
var fewAtOnce = cluster.Options{APIServerArgs: []string{
	"--max-requests-inflight=20", "--max-mutating-requests-inflight=20", "--request-timeout=5m",
}}

// awaitSeatMetric waits until a metric of that priority level has reached a value.
func awaitSeatMetric(t *testing.T, c *cluster.Cluster, name string, least int, meanwhile func()) {
	t.Helper()
	metric := regexp.MustCompile(`apiserver_flowcontrol_` + name + `\{.*priority_level="one-seat".*\} (\d+)`)
	cluster.Eventually(t, name, func() bool {
		meanwhile()
		var sum int
		for _, series := range metric.FindAllStringSubmatch(c.Kubectl("get", "--raw=/metrics"), -1) {
			value, _ := strconv.Atoi(series[1])
			sum += value
		}
		return sum >= least
	})
}

// holdTheSeat sets that priority level up, and fills it with a request whose body ends only when the result is closed.
func holdTheSeat(t *testing.T, c *cluster.Cluster, n *fixture.Node, level string) io.Closer {
	n.Join()
	apply(t, c, level)
	awaitSeatMetric(t, c, "dispatched_requests_total", 1, func() { run(t, "check", "--host-root", n.Root).Exits(0) })
	holder := program.Command(t, cluster.Bin("kubectl"), "--kubeconfig", n.Path(fixture.Kubeconfig),
		"create", "--raw=/apis/authentication.k8s.io/v1/selfsubjectreviews", "-f-")
	body, err := holder.StdinPipe()
	fixture.Must(t, err)
	holder.Go()
	_, err = body.Write(make([]byte, 32<<10))
	fixture.Must(t, err)
	awaitSeatMetric(t, c, "current_executing_requests", 1, func() {})
	return body
}

func TestBusyPriorityLevelDoesNotFailTheGate(t *testing.T) {
	c, n := fileNode(t, fewAtOnce)
	seat := holdTheSeat(t, c, n, oneSeat)
	check := run(t, "check", "--host-root", n.Root, "--request-timeout=30s")
	awaitSeatMetric(t, c, "rejected_requests_total", 1, func() {})
	time.Sleep(2 * time.Second)
	fixture.Must(t, seat.Close())
	check.Exits(0)
}

func TestNodesWaitsForABusyPriorityLevel(t *testing.T) {
	c, n := fileNode(t, fewAtOnce)
	fixture.Must(t, addNode(t, c, readyNode("web-1", "web"), time.Now()))
	c.Kubectl("create", "clusterrolebinding", "nodes-see-all", "--clusterrole=cluster-admin", "--group=system:nodes")
	seat := holdTheSeat(t, c, n, regexp.MustCompile(`\{type: Queue.*`).ReplaceAllString(oneSeat, "{type: Reject}"))
	r := runNodes(t, n.Path(fixture.Kubeconfig))
	if r.Error == nil || !strings.HasPrefix(r.Error.Message, "the API server is busy") {
		t.Fatalf("got %+v", r.Error)
	}
	const triesOfOneRun = 11
	nodes := run(t, "nodes", "--kubeconfig", n.Path(fixture.Kubeconfig))
	awaitSeatMetric(t, c, "rejected_requests_total", triesOfOneRun+1, func() {})
	fixture.Must(t, seat.Close())
	nodes.Exits(0)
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
