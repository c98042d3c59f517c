package probe

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

func request(name string, age time.Duration, conditions ...string) standin.SigningRequest {
	return standin.SigningRequest{
		Name: name, Node: fixture.NodeName, Requester: "system:bootstrap:abcdef", Age: age, Conditions: conditions,
	}
}

func TestBootstrapStates(t *testing.T) {
	t.Parallel()
	type requests = []standin.SigningRequest
	stranger := standin.SigningRequest{Name: "csr-other", Node: "node-10"}
	signed := request("csr-signed", time.Hour, "Approved")
	signed.Signed = true
	for name, tc := range map[string]struct {
		requests requests
		state    BootstrapState
		approve  string
	}{
		"none":            {nil, NoRequest, ""},
		"another node's":  {requests{stranger}, NoRequest, ""},
		"signed long ago": {requests{signed}, NoRequest, ""},
		"pending":         {requests{signed, stranger, request("csr-a", time.Minute)}, RequestPending, "csr-a"},
		"pending after a denial": {
			requests{request("csr-b", 0), request("csr-a", time.Minute, "Denied")}, RequestPending, "csr-b",
		},
		"two pending":         {requests{request("csr-a", time.Minute), request("csr-b", 0)}, RequestPending, ""},
		"name with a command": {requests{request("csr;reboot", 0)}, RequestPending, ""},
		"name like a flag":    {requests{request("--all", 0)}, RequestPending, ""},
		"denied":              {requests{signed, request("csr-a", 0, "Denied")}, RequestDenied, ""},
		"approved":            {requests{request("csr-a", 0, "Approved")}, RequestNotSigned, ""},
		"signer failed":       {requests{request("csr-a", 0, "Approved", "Failed")}, RequestNotSigned, ""},
		"on the fifth page": {
			append(slices.Repeat(requests{stranger}, 9), request("csr-a", 0)), RequestPending, "csr-a",
		},
		"more than five pages": {
			append(requests{request("csr-a", 0)}, slices.Repeat(requests{stranger}, 20)...), BootstrapUnknown, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, server := fixture.StandIn(t)
			n.WriteKubeconfig()
			n.WriteBootstrap(n.BootstrapToken)
			server.Change(func(s *standin.State) { s.SigningRequests, s.PageSize = tc.requests, 2 })
			r := checked(t, Options{HostRoot: n.Root, NodeName: fixture.NodeName}, CertificateMissing)
			_, approve, _ := strings.Cut(r.Hint, "kubectl certificate approve ")
			if r.Bootstrap.State != tc.state || approve != tc.approve {
				t.Errorf("got %+v and the hint %q", r.Bootstrap, r.Hint)
			}
			// There is one for each page, and one that asks whether such a request is approved by itself.
			if got := server.Requests.Load(); got > 6 {
				t.Errorf("%d requests", got)
			}
		})
	}
}

func TestBootstrapCredential(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.WriteKubeconfig()
	is := func(want BootstrapState) {
		t.Helper()
		r := checked(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour}, CertificateMissing)
		if r.Bootstrap.State != want {
			t.Errorf("got %+v, want %s", r.Bootstrap, want)
		}
	}
	is(NoBootstrapKubeconfig)
	n.Write(fixture.Bootstrap, nil)
	is(BootstrapUnknown)
	n.WriteBootstrap("stale")
	is(CredentialRejected)
	server.Fail(standin.Status(403, "no listing"))
	is(BootstrapUnknown)
	server.Fail(standin.Hang)
	is(BootstrapUnknown)
}

func TestRequestIsMatchedByFlagThenCertificateThenHostName(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.Write("/elsewhere.conf", n.Render(clientcmdapi.AuthInfo{Token: n.BootstrapToken}))
	host, err := os.Hostname()
	fixture.Must(t, err)
	server.Change(func(s *standin.State) {
		s.SigningRequests = []standin.SigningRequest{
			{Name: "host", Node: strings.ToLower(host)},
			{Name: "certificate", Node: "was"},
			{Name: "flag", Node: "is"},
		}
	})
	matches := func(nodeName string, reason Reason, want string) {
		t.Helper()
		opts := Options{HostRoot: n.Root, NodeName: nodeName, BootstrapKubeconfig: "/elsewhere.conf"}
		if b := checked(t, opts, reason).Bootstrap; b.Request == nil || b.Request.Name != want {
			t.Errorf("got %+v, want the request %s", b, want)
		}
	}
	matches("", CertificateMissing, "host")
	n.Install(n.CA.Issue(testca.Node("was").Valid(-2*time.Hour, -time.Hour)))
	matches("", CertificateExpired, "certificate")
	matches("is", CertificateExpired, "flag")
}

func TestHintsTakeNothingAwayFromANodeThatCannotReplaceIt(t *testing.T) {
	t.Parallel()
	for path, advice := range map[string]string{
		fixture.Kubeconfig:                              "bootstrap-kubelet.conf",
		"/var/lib/kubelet/kubeconfig":                   "keep the files",
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig": "restart k3s",
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			n.Kubeconfig = path
			n.Join()
			for reason, data := range map[Reason][]byte{
				CertificateExpired: n.Dated(-2*time.Hour, -time.Hour).PEM(),
				Unauthorized:       n.Foreign().PEM(),
				CertificateInvalid: nil,
			} {
				n.Write(fixture.Link, data)
				before, _, found := strings.Cut(checked(t, Options{HostRoot: n.Root}, reason).Hint, advice)
				if !found || strings.Contains(before, "mv ") || strings.Contains(before, "delete") {
					t.Errorf("%s: %s", reason, before)
				}
			}
		})
	}
}

func TestLinkIsAdvisedOnlyIfItIsLikelyToWork(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Embed(n.Good())
	separate := n.ClientCA.Issue(testca.Node(fixture.NodeName))
	for i, tc := range []struct {
		link             testca.Pair
		offline, advised bool
	}{
		{n.Good(), true, true},
		{separate, false, true},
		{separate, true, false},
		{n.Foreign(), true, false},
		{n.CA.Issue(testca.Node("another")), false, false},
	} {
		n.Install(tc.link)
		w := checked(t, Options{HostRoot: n.Root, Offline: tc.offline}, Ready).Warnings[0]
		if w.Reason != NotRotating || strings.Contains(w.Hint, "point the kubeconfig") != tc.advised {
			t.Errorf("%d: %+v", i, w)
		}
	}
}
