package credential

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// Sent is a credential as one client sends it.
type Sent struct {
	Config *rest.Config
	// Certificate is nil for another kind of credential.
	Certificate *kubeconfig.KeyPair
	// NodeName is the client's own name for the node. It counts only if the credential names no node.
	NodeName string

	environment []string
}

func asWritten(s *kubeconfig.Snapshot) Sent { return Sent{Config: s.Config, Certificate: s.Client} }

// WithEnvironment returns s for a client with those variables, which choose its proxy and are passed to its plugin.
func (s Sent) WithEnvironment(settings []string) Sent {
	s.environment = settings
	if settings != nil && s.Config != nil && s.Config.Proxy == nil {
		s.Config = WithProxyOf(s.Config, settings)
	}
	return s
}

// WithProxyOf returns a config that uses the proxy which a program with the settings env would use.
func WithProxyOf(config *rest.Config, env []string) *rest.Config {
	get := func(name string) string {
		return cmp.Or(host.Getenv(env, name), host.Getenv(env, strings.ToLower(name)))
	}
	choose := (&httpproxy.Config{HTTPSProxy: get("HTTPS_PROXY"), NoProxy: get("NO_PROXY")}).ProxyFunc()
	config = new(*config)
	config.Proxy = func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
	return config
}

// Environment returns the client's variables, which are this process's unless others were given.
func (s Sent) Environment() []string {
	if s.environment == nil {
		return os.Environ()
	}
	return s.environment
}

// Kind returns "certificate", "token", "plugin" or "password".
func (s Sent) Kind() string {
	switch {
	case s.Certificate != nil:
		return "certificate"
	case s.Config.BearerToken != "":
		return "token"
	case s.Config.ExecProvider != nil:
		return "plugin"
	}
	return "password"
}

// sendsOtherCertificate reports whether the certificate that is sent takes the place of one that the kubeconfig names.
func (f Files) sendsOtherCertificate() bool { return f.Client != nil && f.Client != f.Sent.Certificate }

// kubeletDiffers reports whether the credential is sent with variables of its own, and either goes through their proxy
// or is not a certificate that the kubeconfig names.
func (f Files) kubeletDiffers() bool {
	setsProxy := func(setting string) bool { return strings.HasPrefix(strings.ToUpper(setting), "HTTPS_PROXY=") }
	noCertificate := f.Err == nil && f.Client == nil
	return f.Sent.environment != nil && (noCertificate || slices.ContainsFunc(f.Sent.environment, setsProxy))
}

// TryKubeconfigCert shows the server the kubeconfig's own certificate, if another one was sent in its place and has
// failed. The result decides whether the steps go back to it.
func (e *Evidence) TryKubeconfigCert(ctx context.Context) {
	f := e.Files
	failed := !f.Options.Offline && e.Outage == nil && !e.Authenticated()
	if failed && f.sendsOtherCertificate() && f.valid(f.Client, e.Now) {
		e.kubeconfigCertResult = f.try(ctx, f.Client)
	}
}
