package probe

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

func TestFaultyServer(t *testing.T) {
	t.Parallel()
	const ok = "HTTP/1.1 201 Created\r\n"
	review := func(user string) http.HandlerFunc {
		return standin.Reply(201, `{"kind":"SelfSubjectReview","status":{"userInfo":`+user+`}}`)
	}
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		reason  Reason
		says    string
		slow    bool // ended only by the timeout
	}{
		"hangs":             {standin.Hang, ServerUnreachable, "no answer in time", true},
		"drips headers":     {standin.Stream(ok, "X", 10*time.Millisecond), ServerError, "unfinished", true},
		"drips a body":      {standin.Stream(ok+"\r\n", " ", 10*time.Millisecond), ServerError, "did not finish", true},
		"endless headers":   {standin.Stream(ok, "X: y\r\n", 0), ServerError, "not HTTP", false},
		"endless body":      {standin.Stream(ok+"\r\n", strings.Repeat(" ", 1<<16), 0), ServerError, "more than 4 MiB", false},
		"endless 1xx":       {standin.Stream("", "HTTP/1.1 102 Processing\r\n\r\n", 0), ServerError, "not HTTP", false},
		"hangs up":          {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ServerUnreachable, "closed", false},
		"redirects":         {http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, ServerError, "redirect", false},
		"throttles":         {standin.Status(429, "slow down"), ServerError, "429 Too Many Requests: slow down", false},
		"is a web server":   {standin.Reply(200, "<html>welcome</html>"), ServerError, "is it an API server?", false},
		"says yes to all":   {standin.Reply(200, "{}"), ServerError, "SelfSubjectReview", false},
		"names no one":      {review(`{}`), ServerError, "names no one", false},
		"lets anyone in":    {review(`{"username":"system:anonymous"}`), Anonymous, "system:anonymous", false},
		"has a guest group": {review(`{"username":"guest","groups":["system:unauthenticated"]}`), Anonymous, "no credential", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, server := fixture.StandIn(t)
			n.Join()
			server.Fail(tc.handler)
			opts := Options{HostRoot: n.Root, RequestTimeout: time.Hour}
			if tc.slow {
				opts.RequestTimeout = 2 * time.Second
			}
			first := checked(t, opts, tc.reason)
			fixture.Contains(t, first.Message, tc.says, n.URL)
			if got := server.Requests.Load(); got != 1 {
				t.Errorf("%d requests, want no retry", got)
			}
			if !tc.slow && checked(t, opts, tc.reason).Message != first.Message {
				t.Error("the same cause gave another text")
			}
		})
	}
}

func TestRetryAfterReachesTheBackoff(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Fail(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	g := waiting(t, Options{HostRoot: n.Root, Timeout: time.Second}, policy{firstDelay: time.Millisecond, longestDelay: time.Millisecond})
	receive(t, "the timeout", g.done)
	if got := server.Requests.Load(); got > 1 {
		t.Errorf("%d requests", got)
	}
}

func TestFaultyTLS(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	serving := testca.Spec{Name: "server", Hosts: []string{"127.0.0.1"}}
	for says, tc := range map[string]struct {
		config *tls.Config
		reason Reason
	}{
		"does not speak TLS": {nil, ServerError},
		"valid only from":    {&tls.Config{Certificates: []tls.Certificate{n.CA.Issue(serving.Valid(-2*time.Hour, -time.Hour)).TLS()}}, ServerUntrusted},
		"in the handshake": {&tls.Config{
			Certificates: []tls.Certificate{n.CA.Issue(serving).TLS()}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(), MaxVersion: tls.VersionTLS12,
		}, Unauthorized},
	} {
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		if server.TLS = tc.config; tc.config == nil {
			server.Start()
		} else {
			server.StartTLS()
		}
		t.Cleanup(server.Close)
		n.Server.Server = "https://" + server.Listener.Addr().String()
		n.Join()
		fixture.Contains(t, checked(t, Options{HostRoot: n.Root}, tc.reason).Message, says)
		// A fault of the server's must not count toward --exit-after on every node.
		config := (&Options{HostRoot: n.Root}).loader().Load().Config
		if tc.reason != Unauthorized && serverIsUp(t.Context(), config, fixture.Deadline) {
			t.Errorf("a server that %s counts as up", says)
		}
	}
}

func TestServerWithoutSelfSubjectReview(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	opts := Options{HostRoot: n.Root, NodeName: fixture.NodeName}
	n.Join()
	server.Change(func(s *standin.State) { s.Old = true })
	if r := checked(t, opts, Ready); r.Identity.Username != "system:node:node-1" {
		t.Errorf("got %+v", r.Identity)
	}
	checked(t, Options{HostRoot: n.Root, NodeName: "other"}, IdentityMismatch)
	n.Install(n.Foreign())
	checked(t, opts, Unauthorized)

	n.Use(clientcmdapi.AuthInfo{Token: n.Token})
	checked(t, Options{HostRoot: n.Root}, Ready)
	checked(t, opts, IdentityUnverified)

	accepted := standin.Reply(201, `{"kind":"SelfSubjectAccessReview"}`)
	for i, tc := range []struct {
		with, without http.HandlerFunc
		reason        Reason
	}{
		{accepted, standin.Status(401, ""), Ready},
		{accepted, accepted, IdentityUnverified},
		{accepted, standin.Status(404, ""), IdentityUnverified},
		{accepted, standin.Status(500, ""), ServerError},
		{standin.Status(403, "no"), standin.Status(403, "no"), IdentityUnverified},
		{standin.Status(403, `User "system:anonymous" cannot`), nil, Anonymous},
		{standin.Reply(200, "welcome"), standin.Status(403, "no"), ServerError},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			server.Fail(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case strings.HasSuffix(r.URL.Path, "/selfsubjectreviews"):
					http.NotFound(w, r)
				case r.Header.Get("Authorization") != "":
					tc.with(w, r)
				default:
					tc.without(w, r)
				}
			})
			checked(t, Options{HostRoot: n.Root}, tc.reason)
		})
	}
}

func TestOfflineAsksNoServer(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	opts := Options{HostRoot: n.Root, Offline: true}
	n.WriteKubeconfig()
	n.WriteBootstrap(n.BootstrapToken)
	checked(t, opts, CertificateMissing)
	n.Install(n.Foreign())
	r := checked(t, opts, Ready)
	if !r.VerifiedAt.IsZero() || r.Identity != nil || r.Checks[2].Status != StatusSkipped || r.Checks[3].Status != StatusSkipped {
		t.Errorf("claims too much: %+v", r)
	}
	checked(t, Options{HostRoot: n.Root, Offline: true, NodeName: "other"}, IdentityMismatch)
	n.UsePlugin("exit 1")
	waiting(t, opts, waitPolicy(&Options{})).opens()
	if got := server.Connections.Load(); got != 0 {
		t.Errorf("%d connections", got)
	}
}

func TestCheckRidesOutRotations(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	opts, err := Options{HostRoot: n.Root}.complete()
	fixture.Must(t, err)
	read := make(chan files)
	go func() { read <- readPastGap(t.Context(), opts, fixture.Deadline) }()
	time.Sleep(3 * gapPoll) // without it the test passes too easily, but still passes
	swap(n, n.Good())
	if f := <-read; f.Client.Err != nil {
		t.Error(f.Client.Err)
	}
}
