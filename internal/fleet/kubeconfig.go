package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// This file finds the user's kubeconfig as kubectl does. client-go's errors quote that file, keys and tokens included,
// so none of them leaves this file.

// A configError is a fault of the user's kubeconfig or kuberc, in this program's own words.
type configError struct {
	reason        report.Reason
	message       string
	step, command string
}

func (e configError) Error() string { return e.message }

func invalid(file, problem string) configError {
	return configError{reason: report.KubeconfigInvalid, message: file + " " + problem, step: "correct that file"}
}

func (opts Options) loadingRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.Kubeconfig
	return rules
}

func (opts Options) loader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: opts.Context}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(opts.loadingRules(), overrides)
}

// A userConfig is the context of the user's kubeconfig that is in use.
type userConfig struct {
	*rest.Config
	// where names that context and its file, as the subject of a sentence.
	where string
	// namespace is the context's, or the default one.
	namespace string
}

// refusal returns the configError for an error of client-go's about this context.
func (c userConfig) refusal(err error) configError {
	return invalid(c.where, kube.ExplainRefusal(err))
}

// loadConfig returns only errors of the type configError.
func (opts Options) loadConfig() (config userConfig, _ error) {
	loader := opts.loader()
	raw, err := loader.RawConfig()
	if err != nil {
		return config, opts.explainUnloadable()
	}
	name := cmp.Or(opts.Context, raw.CurrentContext)
	context := raw.Contexts[name]
	switch {
	case context == nil && name != "":
		message := fmt.Sprintf("the kubeconfig has no context %q", redact.Unmatched(name))
		return config, configError{report.KubeconfigInvalid, message, "choose one", "kubectl config get-contexts"}
	case context != nil:
		config.where = fmt.Sprintf("the context %q in %s", redact.Quote(name), context.LocationOfOrigin)
		if problem := contextProblem(raw.Clusters[context.Cluster], raw.AuthInfos[context.AuthInfo]); problem != "" {
			return config, invalid(config.where, problem)
		}
	}
	config.namespace, _, _ = loader.Namespace() // It fails only where the next call does.
	switch config.Config, err = loader.ClientConfig(); {
	case clientcmd.IsEmptyConfig(err):
		return config, configError{
			reason: report.KubeconfigMissing, message: "there is no kubeconfig with a current context",
			step: "name one with --kubeconfig or $KUBECONFIG, or choose a context with --context",
		}
	case err != nil:
		return config, config.refusal(err)
	case config.ExecProvider != nil:
		config.ExecProvider.PluginPolicy, err = pluginPolicy()
	}
	return config, err
}

// explainUnloadable names the first of the user's files that client-go cannot load.
func (opts Options) explainUnloadable() configError {
	for _, file := range opts.loadingRules().GetLoadingPrecedence() {
		data, err := os.ReadFile(file)
		switch {
		case errors.Is(err, fs.ErrNotExist) && opts.Kubeconfig != "":
			message := fmt.Sprintf("the kubeconfig %s does not exist", redact.Quote(file))
			return configError{reason: report.KubeconfigMissing, message: message, step: "check its path"}
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return invalid(redact.Quote(file).String(), "cannot be read: "+errors.Unwrap(err).Error())
		}
		if _, err := clientcmd.Load(data); err != nil {
			problem, _ := kube.ExplainLoadError(data, err)
			return invalid(file, problem)
		}
	}
	return invalid("the kubeconfig", "cannot be loaded")
}

// contextProblem says what is wrong with a context's addresses and files, or returns "". The user may be nil.
func contextProblem(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) string {
	if cluster == nil {
		return "names a cluster that is not defined"
	}
	server := cluster.Server
	if !strings.Contains(server, "://") {
		server = "https://" + server // kubectl takes a bare HOST:PORT.
	}
	if problem := kube.HostProblem(server); problem != "" {
		return "has a server " + problem
	}
	if redact.Unmatched(cluster.TLSServerName) != cluster.TLSServerName {
		return "has a tls-server-name that is not a host's name"
	}
	user = cmp.Or(user, &clientcmdapi.AuthInfo{})
	// A name is not shown, since a key or a token may have been pasted in its place.
	files := [][2]string{
		{"certificate-authority", cluster.CertificateAuthority}, {"client-certificate", user.ClientCertificate},
	}
	if user.ClientCertificate != "" || len(user.ClientCertificateData) > 0 {
		files = append(files, [2]string{"client-key", user.ClientKey})
	}
	if user.Token == "" {
		files = append(files, [2]string{"tokenFile", user.TokenFile})
	}
	for _, file := range files {
		if _, err := os.Stat(file[1]); file[1] != "" && err != nil {
			return fmt.Sprintf("has a %s that cannot be read: %v", file[0], errors.Unwrap(err))
		}
	}
	return kube.ProxyProblem(cluster)
}
