package fleet

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// A requestState goes with a request through client-go's transport, which may run a login plugin on the way.
type requestState struct {
	toNode bool
	limit  time.Duration
	cancel context.CancelCauseFunc
	sent   bool
}

type stateKey struct{}

// A loginError is that of a request which never went out, since the user's credential could not be obtained.
type loginError string

func (e loginError) Error() string { return string(e) }

// explain passes on no error of a login, since client-go's can quote the plugin's command and its output.
func (c *client) explain(state *requestState, err error) error {
	// The plugin also runs during a handshake, when the server asks for a certificate.
	if state.sent && !strings.HasPrefix(err.Error(), "exec: ") {
		return err
	}
	if c.plugin == "" {
		return loginError("the kubeconfig's auth-provider or tokenFile gave no token")
	}
	what, said := "gave no valid ExecCredential", redact.Quote(err.Error())
	switch status := said.Names(regexp.MustCompile(`failed with exit code (\d+)`)); {
	case said.Matches(regexp.MustCompile(`not allowed: policy|credential plugin allowlist`)):
		what = "is not allowed by the credentialPluginPolicy in your kuberc"
	case status != nil:
		what = "has failed with exit status " + status[0]
	case said.Contains("not found"), said.Contains("no such file"):
		what = "was not found"
	case said.Contains("permission denied"):
		what = "is not executable"
	case said.Contains("interactive mode"):
		what = "needs a terminal"
	}
	return loginError(fmt.Sprintf("the credential plugin %s %s", c.plugin, what))
}

// afterLogin is the innermost of the transport's wrappers, so a request reaches it only once a login plugin has ended.
// The request's time begins here, since that plugin may wait for a person.
type afterLogin struct {
	client *client
	next   http.RoundTripper
}

func (t afterLogin) RoundTrip(r *http.Request) (*http.Response, error) {
	state := r.Context().Value(stateKey{}).(*requestState)
	state.sent = true
	timer := time.AfterFunc(state.limit, func() { state.cancel(timeout(state.limit)) })
	context.AfterFunc(r.Context(), func() { timer.Stop() })
	t.client.loggedIn()

	t.client.addSecret(r.Header.Get("Authorization"))
	next := t.next
	if !state.toNode { // A node's own error would be taken for a load balancer's.
		next = kube.Redialer{Next: next, Recovered: t.client.noteBadBackend, Shown: t.client.noteServerCertificate}
	}
	response, err := next.RoundTrip(r)
	if err != nil || !state.toNode || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	// client-go would take a node's 401 for the server's, and have the user log in again.
	defer func() { _ = response.Body.Close() }()
	return nil, t.client.newRefusal(response)
}

// addSecret learns the credential in a header, which may be from a plugin.
func (c *client) addSecret(authorization string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, secret, _ := strings.Cut(authorization, " "); !slices.Contains(c.secrets, secret) {
		c.secrets = append(c.secrets, secret)
	}
}

func (c *client) noteBadBackend(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.badBackend = err
}
