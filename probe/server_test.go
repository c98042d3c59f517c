package probe

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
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
		"hangs":           {standin.Hang, ServerUnreachable, "timed out", true},
		"drips headers":   {standin.Stream(ok, "X", 10*time.Millisecond), ServerError, "unfinished", true},
		"drips a body":    {standin.Stream(ok+"\r\n", " ", 10*time.Millisecond), ServerError, "incomplete answer", true},
		"endless headers": {standin.Stream(ok, "X: y\r\n", 0), ServerError, "not HTTP", false},
		"endless body": {
			standin.Stream(ok+"\r\n", strings.Repeat(" ", 1<<16), 0), ServerError, "more than 4 MiB", false,
		},
		"endless 1xx": {standin.Stream("", "HTTP/1.1 102 Processing\r\n\r\n", 0), ServerError, "not HTTP", false},
		"hangs up": {
			func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ServerUnreachable, "closed", false,
		},
		"gives up": {
			func(http.ResponseWriter, *http.Request) {
				time.Sleep(1100 * time.Millisecond)
				panic(http.ErrAbortHandler)
			}, ServerUnreachable, "was closed", false,
		},
		"redirects": {
			http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, ServerError, "redirect", false,
		},
		"throttles":       {standin.Status(429, "slow down"), ServerError, "429 Too Many Requests: slow down", false},
		"is a web server": {standin.Reply(200, "<html>welcome</html>"), ServerError, "is it an API server?", false},
		"says yes to all": {standin.Reply(200, "{}"), ServerError, "SelfSubjectReview", false},
		"names no one":    {review(`{}`), ServerError, "names no one", false},
		"lets anyone in":  {review(`{"username":"system:anonymous"}`), Anonymous, "system:anonymous", false},
		"has a guest group": {
			review(`{"username":"guest","groups":["system:unauthenticated"]}`), Anonymous, "no credential", false,
		},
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
			want := int64(1)
			if name == "hangs up" { // Another connection may lead to another backend.
				want = 12
			}
			if got := server.Requests.Load(); got != want {
				t.Errorf("%d requests, want %d", got, want)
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
	impatient := policy{firstDelay: time.Millisecond, longestDelay: time.Millisecond}
	g := waiting(t, Options{HostRoot: n.Root, Timeout: time.Second}, impatient)
	receive(t, "the timeout", g.done)
	// Without the header's delay there would be hundreds.
	if got := server.Requests.Load(); got > 2 {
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
		"certificate expired on": {
			&tls.Config{Certificates: []tls.Certificate{n.CA.Issue(serving.Valid(-2*time.Hour, -time.Hour)).TLS()}},
			ServerUntrusted,
		},
		"in the handshake": {&tls.Config{
			Certificates: []tls.Certificate{n.CA.Issue(serving).TLS()},
			ClientAuth:   tls.RequireAndVerifyClientCert,
			ClientCAs:    x509.NewCertPool(),
			MaxVersion:   tls.VersionTLS12,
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
		r := checked(t, Options{HostRoot: n.Root}, tc.reason)
		fixture.Contains(t, r.Message, says)
		if tc.reason == ServerUntrusted && (len(r.Steps) != 1 || !strings.Contains(r.Hint, "restart the API server")) {
			t.Errorf("the clocks agree, and the hint is %q", r.Hint)
		}
		// A fault of the server's must not count toward --exit-after on every node.
		config := (&kubeconfig.Loader{HostRoot: n.Root}).Load().Config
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
	checked(t, opts, Ready)
	checked(t, Options{HostRoot: n.Root, NodeName: "other"}, IdentityMismatch)
}

// Each row gives the replies to an access review and to GET /api, with the
// credential and without it.
func TestProofsByComparison(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Use(clientcmdapi.AuthInfo{Token: n.Token})
	replies := map[string]http.HandlerFunc{
		"yes":       standin.Reply(201, `{"kind":"SelfSubjectAccessReview","status":{"allowed":true}}`),
		"no":        standin.Reply(201, `{"kind":"SelfSubjectAccessReview"}`),
		"api":       standin.Reply(200, `{"kind":"APIVersions"}`),
		"anonymous": standin.Status(403, `User "system:anonymous" cannot`),
		"401":       standin.Status(401, ""),
		"403":       standin.Status(403, "denied"),
		"404":       standin.Status(404, ""),
		"500":       standin.Status(500, ""),
		"503":       standin.Status(503, ""),
		"page":      standin.Reply(200, "welcome"),
		"page403":   standin.Reply(403, "<html>"),
	}
	for row, reason := range map[string]Reason{
		"yes 401 - -":           Ready,
		"yes anonymous - -":     Ready,
		"no anonymous - -":      Ready,
		"yes no - -":            Ready,
		"yes yes api anonymous": Ready,
		"no no api 401":         Ready,
		"500 - api anonymous":   Ready,
		"page403 - api page403": Ready,
		"yes yes api api":       IdentityUnverified,
		"no no api api":         IdentityUnverified,
		"no yes api api":        IdentityUnverified,
		"yes 403 api api":       IdentityUnverified,
		"yes 404 api 404":       IdentityUnverified,
		"403 - 403 -":           IdentityUnverified,
		"anonymous - - -":       Anonymous,
		"500 - anonymous -":     Anonymous,
		"500 - 401 -":           Unauthorized,
		"yes 503 - -":           ServerError,
		"yes page - -":          ServerError,
		"500 - api 503":         ServerError,
		"500 - 500 -":           ServerError,
		"page - - -":            ServerError,
		"403 - page anonymous":  ServerError,
		"page403 - page403 -":   ServerError,
		"404 - 404 -":           ServerError,
	} {
		t.Run(row, func(t *testing.T) {
			server.Fail(func(w http.ResponseWriter, r *http.Request) {
				column, known := map[string]int{"selfsubjectaccessreviews": 0, "api": 2}[path.Base(r.URL.Path)]
				if r.Header.Get("Authorization") == "" {
					column++
				}
				if !known {
					http.NotFound(w, r)
				} else if reply := replies[strings.Fields(row)[column]]; reply != nil {
					reply(w, r)
				} else {
					t.Errorf("a needless request for %s", r.URL.Path)
				}
			})
			checked(t, Options{HostRoot: n.Root}, reason)
		})
	}
}

func TestFrontEndThatIsNoAPIServerIsAnOutage(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	config := (&kubeconfig.Loader{HostRoot: n.Root}).Load().Config
	for _, code := range []int{200, 403, 404} {
		for _, body := range []string{"", "<html>no</html>", `{"message":"no route"}`} {
			server.Fail(standin.Reply(code, body))
			checked(t, Options{HostRoot: n.Root}, ServerError)
			if serverIsUp(t.Context(), config, fixture.Deadline) {
				t.Errorf("%d %s counts toward giving up", code, body)
			}
		}
	}
}

func TestHTTP2ConnectionIsClosedAfterATimeout(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	closed := make(chan struct{}, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(standin.Hang))
	serving := n.CA.Issue(testca.Spec{Name: "server", Hosts: []string{"127.0.0.1"}})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{serving.TLS()}}
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	n.Server.Server = server.URL
	n.Join()
	checked(t, Options{HostRoot: n.Root, RequestTimeout: time.Second}, ServerUnreachable)
	receive(t, "the connection to close", closed)
}

func TestCertificateThatIsNotYetValidIsLeftToTheServer(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.Install(n.Dated(-5*time.Minute, 24*time.Hour))
	behind := func(opts Options) Report {
		return checkSource(t.Context(), sourceFor(t, opts), func() time.Time { return time.Now().Add(-10 * time.Minute) })
	}
	if r := behind(Options{HostRoot: n.Root}); !r.Ready || len(r.Warnings) != 1 || r.Warnings[0].Reason != ClockSkew {
		t.Errorf("got %+v", r)
	}
	server.Fail(standin.Status(401, ""))
	for _, offline := range []bool{false, true} {
		if r := behind(Options{HostRoot: n.Root, Offline: offline}); r.Reason != CertificateNotYetValid {
			t.Errorf("got %+v", r)
		}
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
	skipped := r.Checks[2].Status == StatusSkipped && r.Checks[3].Status == StatusSkipped
	if !r.VerifiedAt.IsZero() || r.Identity != nil || !skipped {
		t.Errorf("claims too much: %+v", r)
	}
	checked(t, Options{HostRoot: n.Root, Offline: true, NodeName: "other"}, IdentityMismatch)
	n.UsePlugin("exit 1")
	waiting(t, opts, waitPolicy(&Options{})).opens()
	if got := server.Connections.Load(); got != 0 {
		t.Errorf("%d connections", got)
	}
}
