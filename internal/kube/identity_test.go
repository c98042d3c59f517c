package kube_test

import (
	"crypto/tls"
	"net/http"
	"path"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

const nodeUser = kube.NodePrefix + standin.NodeName

var nodeIdentity = kube.Identity{Username: nodeUser, Groups: []string{kube.NodesGroup}}

func TestEachProofAcceptsOnlyAGoodCredential(t *testing.T) {
	// A server gives up on a webhook that hangs after the time that the request names.
	hangingWebhook := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil {
			time.Sleep(timeout)
			next = standin.Status(http.StatusGatewayTimeout, "timeout")
		}
		next.ServeHTTP(w, r)
	}
	for name, state := range map[string]standin.State{
		"review":                          {OpenDiscovery: true},
		"review without a hash":           {OpenDiscovery: true, NoHash: true},
		"access review":                   {OpenDiscovery: true, Old: true},
		"access review open to anyone":    {OpenDiscovery: true, Old: true, OpenReviews: true},
		"discovery after a dead webhook":  {DeadWebhook: true},
		"discovery on an old server":      {DeadWebhook: true, Old: true},
		"discovery after a webhook hangs": {Fault: hangingWebhook},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, config := start(t, state)
			who, err := newClient(t, config).Identify(t.Context())
			if err != nil || !reflect.DeepEqual(who, nodeIdentity) {
				t.Errorf("got %v, %v", who, err)
			}
			foreign := testca.New("kubernetes").Issue(testca.Node(standin.NodeName))
			config.BearerToken = server.Token
			_, err = newClient(t, kube.WithCertificateAlone(config, foreign.Cert, foreign.Key)).Identify(t.Context())
			wantKind(t, err, kube.Rejected)
		})
	}
}

func TestReviewWithoutAHashNeedsAStrangerToBeTurnedAway(t *testing.T) {
	const review = `{"kind":"SelfSubjectReview","status":{"userInfo":{"username":"` + nodeUser + `"}}}`
	for name, tc := range map[string]struct {
		clientAuth tls.ClientAuthType
		stranger   http.HandlerFunc
		proved     bool
	}{
		"in the handshake": {tls.RequireAnyClientCert, nil, true},
		"by a proxy's 400": {tls.RequestClientCert, standin.Reply(400, "no certificate"), true},
		"by a 403":         {tls.RequestClientCert, standin.Status(403, ""), true},
		"let in":           {tls.RequestClientCert, standin.Reply(201, review), false},
		"busy":             {tls.RequestClientCert, standin.Status(429, ""), false},
		"failing":          {tls.RequestClientCert, standin.Reply(502, ""), false},
		"cut off":          {tls.RequestClientCert, standin.Reply(201, review[:30]), false},
	} {
		config := startTLS(t, testca.Spec{Name: "proxy"}, tc.clientAuth, func(w http.ResponseWriter, r *http.Request) {
			if len(r.TLS.PeerCertificates) == 0 {
				tc.stranger(w, r)
			} else {
				standin.Reply(201, review)(w, r)
			}
		})
		pair := testca.New("kubernetes").Issue(testca.Node(standin.NodeName))
		config.CertData, config.KeyData = pair.Cert, pair.Key
		if _, err := newClient(t, config).Identify(t.Context()); (err == nil) != tc.proved {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnswerThatProvesNothingIsAnError(t *testing.T) {
	answer := func(handler http.HandlerFunc) standin.State {
		return standin.State{Fault: func(w http.ResponseWriter, r *http.Request, _ http.Handler) { handler(w, r) }}
	}
	review := func(userInfo string) standin.State {
		return answer(standin.Reply(201, `{"kind":"SelfSubjectReview","status":{"userInfo":`+userInfo+`}}`))
	}
	const otherHash = `{"username":"proxy","extra":{"authentication.kubernetes.io/credential-id":["X509SHA256=00"]}}`
	const kindless = `{"status":{"userInfo":{"username":"x"}}}`
	allowsAnyone := standin.State{Old: true, OpenDiscovery: true}
	allowsAnyone.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if path.Base(r.URL.Path) == "selfsubjectaccessreviews" {
			next = standin.Reply(201, `{"kind":"SelfSubjectAccessReview","status":{"allowed":true}}`)
		}
		next.ServeHTTP(w, r)
	}
	for name, c := range map[string]struct {
		state standin.State
		kind  kube.Kind
	}{
		"review of no one":       {review(`{}`), kube.BadAnswer},
		"anonymous user":         {review(`{"username":"system:anonymous"}`), kube.Anonymous},
		"anonymous group":        {review(`{"username":"x","groups":["system:unauthenticated"]}`), kube.Anonymous},
		"anonymous is forbidden": {answer(standin.Status(403, `User "system:anonymous" cannot`)), kube.Anonymous},
		"another certificate":    {review(otherHash), kube.OtherCertificate},
		"all is forbidden":       {answer(standin.Status(403, "no rules yet")), kube.ProofForbidden},
		"anyone may read /api":   {standin.State{DeadWebhook: true, OpenDiscovery: true}, kube.ProofInconclusive},
		"anyone may do anything": {allowsAnyone, kube.ProofInconclusive},
		"object of no kind":      {answer(standin.Reply(200, kindless)), kube.BadAnswer},
	} {
		t.Run(name, func(t *testing.T) {
			_, config := start(t, c.state)
			_, err := newClient(t, config).Identify(t.Context())
			wantKind(t, err, c.kind)
		})
	}
}

func TestOldServerNamesATokensUserOnlyWhenItForbidsAPath(t *testing.T) {
	server, config := start(t, standin.State{Old: true})
	config = kube.WithoutCredentials(config)
	if got := newClient(t, config).Username(t.Context()); got != "" {
		t.Errorf("a caller without credentials is named %q", got)
	}
	config.BearerToken = server.Token
	client := newClient(t, config)
	if who, err := client.Identify(t.Context()); err != nil || who.Username != "" {
		t.Errorf("got %v, %v, want a proof without a name", who, err)
	}
	if got := client.Username(t.Context()); got != nodeUser {
		t.Errorf("the token's user is %q", got)
	}
}

func TestOnlyANodesUserHasANodeName(t *testing.T) {
	for user, want := range map[string]string{"system:node:a.b": "a.b", "system:node:../a": "", "admin": ""} {
		if got := kube.NodeName(user); got != want {
			t.Errorf("%s: got %q, want %q", user, got, want)
		}
	}
}

func TestCertificateIsTracedToItsAuthority(t *testing.T) {
	ca, spec := testca.New("kubernetes"), testca.Node(standin.NodeName)
	bundle, middle := slices.Concat(testca.New("unrelated").Cert, ca.Cert), ca.Intermediate("middle")
	for name, c := range map[string]struct {
		pem                   []byte
		chains, named, signed bool
	}{
		"issued by the CA":       {ca.Issue(spec).Cert, true, true, true},
		"expired":                {ca.Issue(spec.Valid(-time.Hour, -time.Minute)).Cert, true, true, true},
		"after a key":            {slices.Concat(middle.Key, ca.Issue(spec).Cert), true, true, true},
		"with an intermediate":   {slices.Concat(middle.Issue(spec).Cert, middle.Cert), true, false, false},
		"from a CA of that name": {testca.New("kubernetes").Issue(spec).Cert, false, true, false},
		"from another CA":        {testca.New("other").Issue(spec).Cert, false, false, false},
	} {
		leaf := kube.Leaf(c.pem)
		if leaf == nil || leaf.Subject.CommonName != nodeUser {
			t.Fatalf("%s: Leaf did not return the node's certificate", name)
		}
		named, signed := kube.IssuedBy(bundle, leaf)
		if chains := kube.ChainsTo(bundle, c.pem); chains != c.chains || named != c.named || signed != c.signed {
			t.Errorf("%s: chains is %t, named is %t, signed is %t", name, chains, named, signed)
		}
	}
	if kube.Leaf(ca.Key) != nil || kube.ChainsTo(bundle, ca.Key) {
		t.Error("a key was taken for a certificate")
	}
}
