// Package kube holds what this program knows of Kubernetes' API: a client that shows one credential to one server, the
// objects that it reads, the rules about a Node and a CSR, and its own words for client-go's errors about a file. It
// stores nothing in the cluster.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Client makes requests on connections of its own. It is not safe for
// concurrent use.
//
// client-go supplies the TLS settings and the headers, but not the transport:
// it shares those between clients, and an old connection would vouch for a new
// certificate. Its RESTClient is left out too, since it follows redirects,
// retries, and reads replies of any size.
type Client struct {
	config    *rest.Config
	http      *http.Client
	transport *http.Transport
	base      *url.URL
	secrets   redact.Secrets
	date      time.Time
	close     context.CancelFunc
	// certificateShown is set once the server has asked for the client certificate.
	certificateShown atomic.Bool
	// stage holds the furthest Stage that a connection for the current request has reached.
	stage atomic.Int32
	// badBackend is the failure of a connection after which another one worked.
	badBackend error
	// serverCertificate is the first to expire of those that the server has shown.
	serverCertificate *x509.Certificate
	// reviewLackedHash is set if a SelfSubjectReview has named a user, and no certificate.
	reviewLackedHash bool
	// alertIsRejection is set where the same handshake has just worked with a certificate, and now has none.
	alertIsRejection bool
}

// NewClient takes a config that names no file and no plugin. Close the client after use.
func NewClient(shared *rest.Config) (*Client, error) {
	config := new(*shared)
	config.UserAgent = "kubelet-ready"
	if config.Proxy == nil {
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	c := &Client{config: config, secrets: Secrets(config)}
	if err := c.configure(); err != nil {
		return nil, &Error{Kind: BadConfig, message: "the kubeconfig " + ExplainRefusal(err)}
	}
	return c, nil
}

func (c *Client) configure() (err error) {
	if c.base, err = url.Parse(c.config.Host); err != nil {
		return err
	}
	c.transport = &http.Transport{
		Proxy:                  c.config.Proxy,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, MaxReadFrameSize: 16 << 10},
	}
	c.ownConnections()
	if c.transport.TLSClientConfig, err = rest.TLSConfigFor(c.config); err != nil {
		return err
	}
	c.noteCertificateRequests(c.transport.TLSClientConfig)
	c.http = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	recovered := func(err error) { c.badBackend = c.explainNoResponse(err, false) }
	shown := func(cert *x509.Certificate) { c.serverCertificate = FirstToExpire(c.serverCertificate, cert) }
	redialer := Redialer{Next: c.transport, Recovered: recovered, Shown: shown}
	c.http.Transport, err = rest.HTTPWrappersForConfig(c.config, redialer)
	return err
}

func (c *Client) noteCertificateRequests(config *tls.Config) {
	if config == nil || config.GetClientCertificate == nil {
		return
	}
	get := config.GetClientCertificate
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		c.certificateShown.Store(true)
		return get(request)
	}
}

// ownConnections lets Close end every connection. CloseIdleConnections would miss
// one that is still being made, and an HTTP/2 one whose request was just cancelled.
func (c *Client) ownConnections() {
	open, cancel := context.WithCancel(context.Background())
	c.close = cancel
	c.transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		c.reach(Resolving)
		dialer := net.Dialer{Control: func(string, string, syscall.RawConn) error {
			c.reach(Connecting)
			return nil
		}}
		conn, err := dialer.DialContext(open, network, address)
		if err == nil {
			c.reach(Handshaking)
			context.AfterFunc(open, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

func (c *Client) reach(stage Stage) {
	for old := c.stage.Load(); old < int32(stage) && !c.stage.CompareAndSwap(old, int32(stage)); {
		old = c.stage.Load()
	}
}

// BadBackend returns the failure of a connection after which another one worked, or nil.
func (c *Client) BadBackend() error { return c.badBackend }

// WithoutCredentials returns a config for the same server.
func WithoutCredentials(config *rest.Config) *rest.Config {
	config = rest.AnonymousClientConfig(config)
	if u, err := url.Parse(config.Host); err == nil {
		config.Host = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return config
}

// WithCertificateAlone returns a config for the same server, with no other credential.
func WithCertificateAlone(config *rest.Config, certPEM, keyPEM []byte) *rest.Config {
	config = WithoutCredentials(config)
	config.CertData, config.KeyData = certPEM, keyPEM
	return config
}

// Close ends the client's connections.
func (c *Client) Close() { c.close() }

// Date returns the server's clock at its last reply, or zero if it gave none.
func (c *Client) Date() time.Time { return c.date }

// String names the server, and any proxy before it.
func (c *Client) String() string {
	if proxy := c.proxy(); proxy != nil {
		return fmt.Sprintf("%s (through the proxy %s)", redact.URL(c.base), redact.Proxy(proxy))
	}
	return redact.URL(c.base)
}

func (c *Client) quote(text string) redact.Text { return redact.Quote(text).Without(c.secrets) }

func (c *Client) proxy() *url.URL {
	proxy, _ := c.transport.Proxy(&http.Request{URL: c.base})
	return proxy
}

// Ping asks for /readyz. It returns nil if an API server answers, even to forbid that.
func (c *Client) Ping(ctx context.Context) error {
	r, err := c.call(ctx, request{path: "/readyz"})
	if err == nil && r.ok() && string(r.body) != "ok" {
		return c.notAnAPIServer(r)
	}
	return err
}

// A request is a POST if it has a body, and otherwise a GET.
type request struct {
	path  string
	query url.Values
	body  string
	// timeout is set if the query gives the server one.
	timeout time.Duration
}

// send returns once the response's headers are in.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	u := c.base.JoinPath(r.path)
	u.RawQuery, u.Fragment = r.query.Encode(), ""
	method := http.MethodGet
	if r.body != "" {
		method = http.MethodPost
	}
	// A server may write a last response as it sees the client leave. Only a
	// response that begins while ctx is live counts as an answer.
	var answered atomic.Bool
	trace := &httptrace.ClientTrace{
		GotConn:              func(httptrace.GotConnInfo) { c.reach(Asking) },
		GotFirstResponseByte: func() { answered.Store(ctx.Err() == nil) },
	}
	c.stage.Store(0)
	traced := httptrace.WithClientTrace(ctx, trace)
	outgoing, err := http.NewRequestWithContext(traced, method, u.String(), strings.NewReader(r.body))
	if err != nil {
		return nil, &Error{Kind: BadConfig, message: redact.URL(c.base) + " is not a valid URL"}
	}
	outgoing.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	response, err := c.http.Do(outgoing)
	if err != nil {
		return nil, c.explainNoResponse(err, answered.Load())
	}
	if !answered.Load() {
		_ = response.Body.Close()
		return nil, c.unreachable(context.Canceled)
	}
	return response, nil
}
