package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	maxReply      = 4 << 20
	maxRetryAfter = time.Minute
)

// A client shows one credential to one server, on connections of its own.
//
// client-go supplies the TLS settings and the headers, but not the transport:
// it shares those between clients, and an old connection would vouch for a new
// certificate. Its RESTClient is left out too, since it follows redirects,
// retries, and reads replies of any size.
type client struct {
	http      *http.Client
	transport *http.Transport
	base      *url.URL
	secrets   secrets
	// date is the server's clock at its last reply.
	date time.Time
}

// newClient takes a config that names no file and no plugin.
func newClient(shared *rest.Config) (*client, *fault) {
	config := new(*shared)
	c := &client{secrets: secrets{config.BearerToken}}
	config.UserAgent = "kubelet-ready"
	if config.Proxy == nil {
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	c.transport = &http.Transport{Proxy: config.Proxy, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}

	var wrapped http.RoundTripper
	var err error
	if c.base, err = url.Parse(config.Host); err == nil {
		if c.transport.TLSClientConfig, err = rest.TLSConfigFor(config); err == nil {
			wrapped, err = rest.HTTPWrappersForConfig(config, c.transport)
		}
	}
	if err != nil {
		return nil, &fault{reason: KubeconfigInvalid, message: "client-go refuses the kubeconfig: " + c.secrets.quote(err.Error())}
	}
	c.http = &http.Client{
		Transport:     wrapped,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	c.secrets.addLogin(url.UserPassword(config.Username, config.Password))
	c.secrets.addLogin(c.base.User)
	if proxy := c.proxy(); proxy != nil {
		c.secrets.addLogin(proxy.User)
	}
	return c, nil
}

// withoutCredentials returns a config for the same server.
func withoutCredentials(config *rest.Config) *rest.Config {
	config = rest.AnonymousClientConfig(config)
	if u, err := url.Parse(config.Host); err == nil {
		config.Host = address(u)
	}
	return config
}

func (c *client) close() { c.transport.CloseIdleConnections() }

func (c *client) proxy() *url.URL {
	proxy, _ := c.transport.Proxy(&http.Request{URL: c.base})
	return proxy
}

// String names the server, and any proxy before it.
func (c *client) String() string {
	if proxy := c.proxy(); proxy != nil {
		return fmt.Sprintf("%s (through the proxy %s)", address(c.base), address(proxy))
	}
	return address(c.base)
}

// open sends a request: a POST if it has a body, and otherwise a GET.
func (c *client) open(ctx context.Context, path string, query url.Values, body string) (*http.Response, *fault) {
	u := c.base.JoinPath(path)
	u.RawQuery, u.Fragment = query.Encode(), ""
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	// What a server says on being hung up on is no answer.
	var answered atomic.Bool
	trace := &httptrace.ClientTrace{GotFirstResponseByte: func() { answered.Store(ctx.Err() == nil) }}
	request, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), method, u.String(), strings.NewReader(body))
	if err != nil {
		return nil, &fault{reason: KubeconfigInvalid, message: address(c.base) + " is not a valid URL"}
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	response, err := c.http.Do(request)
	if err == nil && !answered.Load() {
		_, err = response.Body.Close(), ctx.Err()
	}
	if err != nil {
		return nil, c.explain(err, answered.Load())
	}
	return response, nil
}

// A reply is a success, or a refusal of that one request: 403 or 404.
type reply struct {
	code    int
	body    []byte
	message string // of a refusal, not yet fit to show
}

func (r reply) ok() bool { return r.code/100 == 2 }

// anonymous reports whether the server refused a caller that it did not know.
func (r reply) anonymous() bool {
	return r.code == http.StatusForbidden && strings.Contains(r.message, anonymousUser)
}

// call makes one request. Any status that is not a reply is a fault.
func (c *client) call(ctx context.Context, path string, query url.Values, body string) (reply, *fault) {
	response, failed := c.open(ctx, path, query, body)
	if failed != nil {
		return reply{}, failed
	}
	defer func() { _ = response.Body.Close() }()
	c.date, _ = http.ParseTime(response.Header.Get("Date"))

	r := reply{code: response.StatusCode}
	if r.code == http.StatusUnauthorized {
		return r, &fault{reason: Unauthorized, message: fmt.Sprintf("%s refuses the credential (401)", c)}
	}
	var err error
	switch r.body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1)); {
	case err != nil:
		return r, c.nonsense("began an answer and did not finish it")
	case len(r.body) > maxReply:
		return r, c.nonsense(fmt.Sprintf("sent an answer of more than %d MiB", maxReply>>20))
	case r.ok():
		return r, nil
	}

	var status struct{ Message string }
	if json.Unmarshal(r.body, &status) == nil {
		r.message = status.Message
	}
	switch {
	case r.code == http.StatusForbidden || r.code == http.StatusNotFound:
		return r, nil
	case r.code/100 == 3:
		return r, c.nonsense(fmt.Sprintf("answered with a redirect (%d), which a credential is not sent after", r.code))
	}
	failed = c.nonsense("answered " + c.status(r))
	failed.retryAfter = retryAfter(response.Header.Get("Retry-After"), cmp.Or(c.date, time.Now()))
	return r, failed
}

// status describes a reply that is no success.
func (c *client) status(r reply) string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", r.code, http.StatusText(r.code)))
	if r.message != "" {
		text += ": " + c.secrets.quote(r.message)
	}
	return text
}

func (c *client) nonsense(what string) *fault {
	return &fault{reason: ServerError, message: fmt.Sprintf("%s %s", c, what)}
}

// decode checks that a successful reply holds an object of the given kind, as
// a web server's or a captive portal's does not.
func decode[T any](c *client, r reply, kind string) (object T, _ *fault) {
	var header struct{ Kind string }
	if json.Unmarshal(r.body, &header) != nil || header.Kind != kind || json.Unmarshal(r.body, &object) != nil {
		return object, c.nonsense(fmt.Sprintf("answered %d, but not with a %s: is it an API server?", r.code, kind))
	}
	return object, nil
}

func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(header); err == nil {
		return min(max(when.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
