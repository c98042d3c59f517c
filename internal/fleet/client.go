package fleet

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // This is the one auth-provider that kubectl still has.
	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

const (
	// serverTimeout is for a request that the API server answers itself.
	serverTimeout = 20 * time.Second
	// maxErrorBody is all that is read of an answer that is no success.
	maxErrorBody = 16 << 10
	// maxRetries is client-go's.
	maxRetries = 10
)

// A client reaches the API server as kubectl does.
type client struct {
	Options
	config *rest.Config
	http   *http.Client
	server *url.URL
	// backends is empty unless the server's address leads to several that can be told apart.
	backends []*backend
	// namespace is the one for --start-pod.
	namespace string
	// plugin names the user's credential plugin, if there is one.
	plugin string
	// loggedIn is called whenever a request goes out.
	loggedIn func()

	mu sync.Mutex
	// secrets are the parts of the user's credential that an answer could repeat.
	secrets redact.Secrets
	// badBackend is the failure of a connection after which another one worked.
	badBackend error
	// serverCertificate is the first to expire of those that the server has shown.
	serverCertificate *x509.Certificate
}

// connect calls start when the first request goes out, which is after the user's login.
func connect(opts Options, start func()) (*client, error) {
	config, err := opts.loadConfig()
	if err != nil {
		return nil, err
	}
	c := &client{Options: opts, config: config.Config, secrets: kube.Secrets(config.Config)}
	c.namespace = cmp.Or(opts.Namespace, config.namespace)
	if config.ExecProvider != nil {
		c.plugin = redact.Command(config.ExecProvider.Command)
	}
	c.loggedIn = sync.OnceFunc(func() {
		start()
		c.showProgress("waiting for " + redact.URL(c.server))
	})
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return afterLogin{c, next} })
	transport, err := rest.TransportFor(rest.AddUserAgent(config.Config, "nodes"))
	if err != nil {
		return nil, config.refusal(err)
	}
	if c.server, _, err = rest.DefaultServerUrlFor(config.Config); err != nil {
		return nil, invalid(config.where, "has a server that is neither a URL nor a HOST:PORT")
	}
	// A node could answer with a redirect, and so have the user's token sent to an address of its choice.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.http = &http.Client{Transport: transport, CheckRedirect: stay}
	return c, nil
}

func (c *client) knownSecrets() redact.Secrets {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.secrets)
}

func (c *client) quote(text string) redact.Text { return redact.Quote(text).Without(c.knownSecrets()) }

func (c *client) showProgress(progress string) {
	if c.Progress != nil {
		c.Progress(redact.Printable(progress))
	}
}

// A request is a GET unless it names a method.
type request struct {
	method, path string
	query        url.Values
	// body is JSON.
	body string
	// toNode is set if the API server passes the request on to a kubelet or a pod.
	toNode bool
	// timeout is serverTimeout unless it is set.
	timeout time.Duration
	// via is nil if any backend will do.
	via *backend
	// read, if it is set, is given a successful answer.
	read func(*http.Response) error
}

// A refusal is an answer that is no success.
type refusal struct {
	code int
	// isStatus says that text came in the form that the API server uses.
	text     redact.Text
	isStatus bool
	// about is the resource that such a status names.
	about      string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", r.code, http.StatusText(r.code), r.text), ": ")
}

func (c *client) newRefusal(response *http.Response) *refusal {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	r := &refusal{code: response.StatusCode, text: c.quote(string(body))}
	var status struct {
		Kind, Message string
		Details       struct{ Kind string }
	}
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" {
		r.text, r.isStatus, r.about = c.quote(status.Message), true, status.Details.Kind
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	r.retryAfter = time.Duration(seconds) * time.Second
	return r
}

// isForbidden reports whether the API server has said that the user lacks a permission.
func isForbidden(err error) bool { return hasStatus(err, http.StatusForbidden) }

func hasStatus(err error, code int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.isStatus && r.code == code
}

// isBusy reports whether the server has turned a request away for now. Priority and fairness says that in plain text.
func isBusy(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == http.StatusTooManyRequests
}

// A timeout is the error of a request that took as long as it may.
type timeout time.Duration

func (t timeout) Error() string {
	return "timed out after " + time.Duration(t).String()
}

// do makes the request again while a busy server asks for that. It never does so for a node.
func (c *client) do(ctx context.Context, r request) error {
	for retries := 0; ; retries++ {
		err := c.doOnce(ctx, r)
		busy, refused := errors.AsType[*refusal](err)
		if !refused || busy.retryAfter <= 0 || r.toNode || retries == maxRetries {
			return err
		}
		c.showProgress("waiting for a busy API server")
		if !pause(ctx, min(busy.retryAfter, 10*time.Second)) {
			return err
		}
	}
}

func (c *client) doOnce(ctx context.Context, r request) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	state := &requestState{toNode: r.toNode, limit: cmp.Or(c.RequestTimeout, r.timeout, serverTimeout), cancel: cancel}
	address := c.server.JoinPath(r.path)
	address.RawQuery = r.query.Encode()
	outgoing, err := http.NewRequestWithContext(
		context.WithValue(ctx, stateKey{}, state), r.method, address.String(), strings.NewReader(r.body))
	if err != nil {
		return err
	}
	if r.body != "" {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	sender := c.http
	if r.via != nil {
		sender = r.via.http
	}
	response, err := sender.Do(outgoing)
	if err != nil {
		return cmp.Or(context.Cause(ctx), c.explain(state, errors.Unwrap(err)))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return c.newRefusal(response)
	}
	if r.read == nil {
		return nil
	}
	if err := r.read(response); err != nil {
		return cmp.Or[error](context.Cause(ctx), badAnswer{err})
	}
	return nil
}

// A badAnswer is a success whose body is not what was asked for.
type badAnswer struct{ error }

// getObject reads one object, which may be at most that large.
func getObject[T any](ctx context.Context, c *client, r request, limit int64, object *T) error {
	r.read = func(response *http.Response) error {
		return json.NewDecoder(io.LimitReader(response.Body, limit)).Decode(object)
	}
	return c.do(ctx, r)
}
