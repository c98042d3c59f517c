package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// parsed is all that follows from a kubeconfig's own bytes.
type parsed struct {
	config        *rest.Config // It lacks the contents of the three sources.
	ca, cert, key source
	tokenFile     Path
	relativeToken bool

	problem error
	foreign bool // It is set for a document of another kind.
}

// A source is a field that holds either PEM data or the name of a file.
type source struct {
	path  Path
	data  []byte
	field string
	in    Path
}

func (s source) named() bool { return s.path != "" || len(s.data) > 0 }

func (s source) String() string {
	if s.path != "" {
		return string(s.path)
	}
	return fmt.Sprintf("%s-data in %s", s.field, s.in)
}

func invalid(path Path, problem string) error {
	return &fault{kind: ErrInvalid, message: fmt.Sprintf("%s %s", path, problem)}
}

func parse(path Path, data []byte) parsed {
	if len(bytes.TrimSpace(data)) == 0 {
		return parsed{problem: invalid(path, "is empty")}
	}
	if err := kube.CheckYAMLSize(data); errors.Is(err, kube.ErrYAMLSyntax) {
		return parsed{problem: invalid(path, err.Error())}
	} else if err != nil {
		return parsed{problem: &fault{kind: ErrTooLarge, message: fmt.Sprintf("%s %s", path, err)}}
	}
	raw, err := clientcmd.Load(data)
	if err != nil {
		problem, foreign := kube.ExplainLoadError(data, err)
		return parsed{problem: invalid(path, problem), foreign: foreign}
	}
	var p parsed
	p.problem = p.fill(path, raw)
	return p
}

func (p *parsed) fill(path Path, raw *clientcmdapi.Config) error {
	context := raw.Contexts[raw.CurrentContext]
	switch {
	case context == nil && raw.CurrentContext == "":
		return invalid(path, "has no current-context; it may be truncated")
	case context == nil:
		return invalid(path, fmt.Sprintf("does not define its current-context %q", redact.Unmatched(raw.CurrentContext)))
	}
	cluster, user := raw.Clusters[context.Cluster], raw.AuthInfos[context.AuthInfo]
	if cluster == nil {
		return invalid(path, fmt.Sprintf("does not define the cluster %q of its current context",
			redact.Unmatched(context.Cluster)))
	}
	if problem := checkAddresses(cluster); problem != "" {
		return invalid(path, problem)
	}
	switch {
	case user == nil && context.AuthInfo != "":
		return invalid(path, fmt.Sprintf("does not define the user %q of its current context; it may be truncated",
			redact.Unmatched(context.AuthInfo)))
	case user == nil || !hasCredentials(user):
		message := fmt.Sprintf("the user %q in %s has no certificate, token or plugin", context.AuthInfo, path)
		return &fault{kind: ErrNoCredentials, message: message}
	case user.AuthProvider != nil:
		return invalid(path, "uses an auth-provider, which kubelets do not support")
	case user.Exec != nil && !slices.Contains(execVersions, user.Exec.APIVersion):
		return invalid(path, fmt.Sprintf("has an exec plugin whose apiVersion %q is not one of %s",
			redact.Unmatched(user.Exec.APIVersion), strings.Join(execVersions, ", ")))
	}
	if problem := p.takeSources(path, cluster, user); problem != "" {
		return invalid(path, problem)
	}

	// Unlike the deferred loader, this has no fallback on a service account.

	config, err := clientcmd.NewNonInteractiveClientConfig(*raw, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return invalid(path, kube.ExplainRefusal(err))
	}
	p.config = config
	return nil
}

var execVersions = []string{"client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"}

func hasCredentials(user *clientcmdapi.AuthInfo) bool {
	return user.ClientCertificate != "" || len(user.ClientCertificateData) > 0 || user.Token != "" ||
		user.TokenFile != "" || user.Username != "" || user.Exec != nil || user.AuthProvider != nil
}

// checkAddresses does not quote the URLs, which can hold passwords.
func checkAddresses(cluster *clientcmdapi.Cluster) string {
	server, err := url.Parse(cluster.Server)
	switch {
	case cluster.Server == "":
		return "names no server"
	case err == nil && server.Scheme == "http":
		return "has an http:// server, to which no credential would be sent"
	case !strings.HasPrefix(strings.ToLower(cluster.Server), "https://"):
		return "has a server that does not begin with https://, to which no credential would be sent"
	}
	if problem := kube.HostProblem(cluster.Server); problem != "" {
		return "has a server " + problem
	}
	return kube.ProxyProblem(cluster)
}

// takeSources moves every file name out of cluster and user, since client-go's
// validation would open them: outside the host root, and for ever on a FIFO.
func (p *parsed) takeSources(path Path, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) string {
	resolve := func(name string) Path {
		if name == "" || strings.HasPrefix(name, "/") {
			return Path(name)
		}
		return path.Dir().Join(name)
	}
	p.ca = source{resolve(cluster.CertificateAuthority), cluster.CertificateAuthorityData, "certificate-authority", path}
	p.cert = source{resolve(user.ClientCertificate), user.ClientCertificateData, "client-certificate", path}
	if p.cert.named() {
		p.key = source{resolve(user.ClientKey), user.ClientKeyData, "client-key", path}
	}
	p.tokenFile, p.relativeToken = resolve(user.TokenFile), !strings.HasPrefix(user.TokenFile, "/")
	if user.Exec != nil && strings.Contains(user.Exec.Command, "/") {
		user.Exec.Command = string(resolve(user.Exec.Command))
	}
	cluster.CertificateAuthority, user.ClientCertificate, user.ClientKey, user.TokenFile = "", "", "", ""
	user.ClientCertificateData, user.ClientKeyData = nil, nil

	for _, s := range []source{p.ca, p.cert, p.key, {path: p.tokenFile, field: "tokenFile"}} {
		switch {
		case s.path != "" && len(s.data) > 0:
			return fmt.Sprintf("has both %s and %[1]s-data", s.field)
		case kube.LooksLikeData(string(s.path)):
			return fmt.Sprintf("has data in %s, where the name of a file belongs", s.field)
		}
	}
	switch {
	case p.cert.named() && !p.key.named():
		return "has a client certificate but no client-key; it may be truncated"
	case p.ca.named() && cluster.InsecureSkipTLSVerify:
		return "has both a certificate-authority and insecure-skip-tls-verify"
	case p.tokenFile != "" && user.Username != "":
		return "has both a tokenFile and a username"
	}
	return ""
}
