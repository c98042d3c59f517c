package kube_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// start returns a stand-in in the given state, and a config that holds a node's certificate for it.
func start(t *testing.T, state standin.State) (*standin.Server, *rest.Config) {
	server := standin.Start()
	t.Cleanup(server.Stop)
	server.Change(func(s *standin.State) { *s = state })
	pair := server.CA.Issue(testca.Node(standin.NodeName))
	return server, &rest.Config{
		Host:            server.URL,
		TLSClientConfig: rest.TLSClientConfig{CAData: server.CA.Cert, CertData: pair.Cert, KeyData: pair.Key},
	}
}

// startTLS is for the faults of a handshake, which the stand-in lacks. It returns a config without credentials.
func startTLS(t *testing.T, spec testca.Spec, clientAuth tls.ClientAuthType, handler http.HandlerFunc) *rest.Config {
	ca, server := testca.New("kubernetes"), httptest.NewUnstartedServer(handler)
	spec.Hosts = []string{"127.0.0.1", "::1"}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{ca.Issue(spec).TLS()},
		ClientAuth:   clientAuth,
		MaxVersion:   tls.VersionTLS12, // In TLS 1.3, an alert races with the client's first write.
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: ca.Cert}}
}

func newClient(t *testing.T, config *rest.Config) *kube.Client {
	t.Helper()
	client, err := kube.NewClient(config)
	fixture.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// wantError ends the test unless err is of that kind, and checks that its text holds each part.
func wantError(t *testing.T, err error, kind kube.Kind, parts ...string) *kube.Error {
	t.Helper()
	failure, ok := errors.AsType[*kube.Error](err)
	if !ok || failure.Kind != kind {
		t.Fatalf("got kind %d (%v), want kind %d", kube.KindOf(err), err, kind)
	}
	fixture.Contains(t, err.Error(), parts...)
	return failure
}

// wantKind checks the kind of err. A kind of zero stands for no error.
func wantKind(t *testing.T, err error, kind kube.Kind) {
	t.Helper()
	if got := kube.KindOf(err); got != kind || (kind == 0 && err != nil) {
		t.Errorf("got kind %d (%v), want kind %d", got, err, kind)
	}
}

func TestEachClientHasItsOwnConnectionUntilItIsClosed(t *testing.T) {
	server, config := start(t, standin.State{})
	first, second := newClient(t, config), newClient(t, config)
	fixture.Must(t, errors.Join(first.Ping(t.Context()), second.Ping(t.Context())))
	if got := server.Connections.Load(); got != 2 {
		t.Errorf("two clients made %d connections", got)
	}
	first.Close()
	fixture.Eventually(t, "one connection to close", func() bool { return server.Open.Load() == 1 })
	fixture.Must(t, second.Ping(t.Context()))
}

func TestRedirectIsNotFollowed(t *testing.T) {
	server, config := start(t, standin.State{})
	twin := server.Twin()
	t.Cleanup(twin.Stop)
	server.Fail(http.RedirectHandler(twin.URL+"/readyz", http.StatusTemporaryRedirect).ServeHTTP)
	fixture.Contains(t, fmt.Sprint(newClient(t, config).Ping(t.Context())), "redirect (307)")
	if twin.Connections.Load() != 0 {
		t.Error("the client connected to the target of the redirect")
	}
}

func TestBadAnswerIsNamed(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\n"
	longHeader := "Padding: " + strings.Repeat("x", 128<<10) + "\r\n"
	for want, handler := range map[string]http.HandlerFunc{
		"200 OK, but not as an API server":        standin.Reply(200, "<html>"),
		"403 Forbidden, but not as an API server": standin.Reply(403, "<html>"),
		"500 Internal Server Error: etcd is down": standin.Status(500, "etcd is down"),
		"more than 4 MiB":                         standin.Reply(200, strings.Repeat("x", 4<<20+1)),
		"more than 100000 values":                 standin.Reply(200, strings.Repeat("0,", 100_001)),
		"unfinished or not HTTP":                  standin.Stream(head+longHeader, "\r\n", 0),
		"incomplete answer":                       standin.Stream(head+"Transfer-Encoding: chunked\r\n\r\n", "?\r\n", 0),
	} {
		t.Run(want, func(t *testing.T) {
			server, config := start(t, standin.State{})
			server.Fail(handler)
			_ = wantError(t, newClient(t, config).Ping(t.Context()), kube.BadAnswer, want)
		})
	}
}

func TestBusyServerAsksForAPause(t *testing.T) {
	server, config := start(t, standin.State{})
	server.Fail(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	if got := wantError(t, newClient(t, config).Ping(t.Context()), kube.BadAnswer); got.RetryAfter != 7*time.Second {
		t.Errorf("RetryAfter is %s", got.RetryAfter)
	}
}

func TestSilentOrStoppedServerIsUnreachable(t *testing.T) {
	server, config := start(t, standin.State{})
	ctx, cancel := context.WithCancel(t.Context())
	server.Fail(func(w http.ResponseWriter, r *http.Request) {
		cancel()
		standin.Hang(w, r)
	})
	silent := wantError(t, newClient(t, config).Ping(ctx), kube.Unreachable, "timed out")
	server.Stop()
	stopped := wantError(t, newClient(t, config).Ping(t.Context()), kube.Unreachable, server.URL)
	if silent.Refused || !stopped.Refused {
		t.Errorf("Refused is %t for a silent server and %t for a stopped one", silent.Refused, stopped.Refused)
	}
}

func TestFaultOfTLSHasItsOwnKind(t *testing.T) {
	ok := standin.Reply(200, "ok")
	foreign := startTLS(t, testca.Spec{}, tls.NoClientCert, ok)
	misnamed := new(*foreign)
	foreign.CAData, misnamed.ServerName = testca.New("kubernetes").Cert, "other.invalid"
	expired := startTLS(t, testca.Spec{}.Valid(-time.Hour, -time.Minute), tls.NoClientCert, ok)
	early := startTLS(t, testca.Spec{}.Valid(time.Hour, 2*time.Hour), tls.NoClientCert, ok)
	for want, c := range map[string]struct {
		config *rest.Config
		kind   kube.Kind
	}{
		"does not chain to the kubeconfig's CA":     {foreign, kube.UnknownAuthority},
		"not for other.invalid, but for: 127.0.0.1": {misnamed, kube.WrongName},
		"its certificate expired on":                {expired, kube.OutOfDate},
		"its certificate is valid only from":        {early, kube.OutOfDate},
	} {
		t.Run(want, func(t *testing.T) {
			if wantError(t, newClient(t, c.config).Ping(t.Context()), c.kind, want).Certificate == nil {
				t.Error("the error lacks the server's certificate")
			}
		})
	}
}

func TestProxyRejectsTheCredentialInTheHandshake(t *testing.T) {
	config := startTLS(t, testca.Spec{}, tls.RequireAndVerifyClientCert, standin.Reply(200, "ok"))
	pair := testca.New("other").Issue(testca.Node(standin.NodeName))
	client := newClient(t, kube.WithCertificateAlone(config, pair.Cert, pair.Key))
	wantKind(t, client.Ping(t.Context()), kube.Rejected)
}

func TestUnusableKeyIsABadConfig(t *testing.T) {
	_, config := start(t, standin.State{})
	config.KeyData = testca.New("other").Key
	_, err := kube.NewClient(config)
	wantKind(t, err, kube.BadConfig)
}

func TestErrorHoldsNoSecret(t *testing.T) {
	server, _ := start(t, standin.State{})
	// The secret is too short to be recognized by its shape.
	secret := rand.Text()[:12]
	encoded := base64.StdEncoding.EncodeToString([]byte("u:" + secret))
	withLogin := strings.Replace(server.URL, "://", "://u:"+secret+"@", 1)
	proxy := func(*http.Request) (*url.URL, error) { return url.Parse(withLogin) }
	for name, c := range map[string]struct {
		config rest.Config
		echo   string
	}{
		"token":                   {rest.Config{Host: server.URL, BearerToken: secret}, secret},
		"password":                {rest.Config{Host: server.URL, Username: "u", Password: secret}, encoded},
		"password in the URL":     {rest.Config{Host: withLogin}, secret},
		"password in a proxy URL": {rest.Config{Host: server.URL, Proxy: proxy}, secret},
	} {
		c.config.CAData = server.CA.Cert
		server.Fail(standin.Status(500, "cannot parse "+c.echo))
		err := newClient(t, &c.config).Ping(t.Context())
		if err == nil || strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), encoded) {
			t.Errorf("%s: got %v, want an error without the secret", name, err)
		}
	}
}

func TestClockIsReadWithoutCredentialsWhateverTheCertificatesDates(t *testing.T) {
	want := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	for name, spec := range map[string]testca.Spec{
		"valid":                        {},
		"expired":                      testca.Spec{}.Valid(-time.Hour, -time.Minute),
		"early, and outlasting its CA": testca.Spec{}.Valid(time.Hour, 2*365*24*time.Hour),
	} {
		config := startTLS(t, spec, tls.NoClientCert, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				t.Errorf("%s: the token was sent", name)
			}
			w.Header().Set("Date", want.Format(http.TimeFormat))
		})
		config.BearerToken = rand.Text()
		if got := kube.ServerTime(t.Context(), config); !got.Equal(want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		config.CAData = testca.New("kubernetes").Cert
		if got := kube.ServerTime(t.Context(), config); !got.IsZero() {
			t.Errorf("%s: got %s from an untrusted server", name, got)
		}
	}
}
