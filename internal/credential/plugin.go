package credential

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/pkg/apis/clientauthentication"
	"k8s.io/client-go/pkg/apis/clientauthentication/install"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// This file gets a credential from a kubeconfig's exec plugin. client-go's own runner is of no use here: it has no
// timeout, buffers without bound, and caches for the life of the process.

type execStatus = clientauthentication.ExecCredentialStatus

// obtainExecStatus speaks the ExecCredential protocol.
func obtainExecStatus(ctx context.Context, config *rest.Config, setting host.ProgramSetting) (*execStatus, error) {
	plugin := config.ExecProvider
	if plugin.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode {
		return nil, errors.New("wants a terminal (interactiveMode: Always), which a kubelet does not have")
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	codecs := serializer.NewCodecFactory(scheme)
	version, _ := schema.ParseGroupVersion(plugin.APIVersion) // The loader has checked it.

	var exchange clientauthentication.ExecCredential
	if plugin.ProvideClusterInfo {
		exchange.Spec.Cluster, _ = rest.ConfigToExecCluster(config) // This fails only if config names a file.
	}
	info, err := runtime.Encode(codecs.LegacyCodec(version), &exchange)
	if err != nil {
		return nil, errors.New("cannot be given the cluster's extension")
	}
	stdout, err := runExecPlugin(ctx, plugin, setting, string(info))
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(stdout)) == 0 {
		return nil, errors.New("printed nothing")
	}
	if err := kube.CheckYAMLSize(stdout); err != nil {
		return nil, fmt.Errorf("printed something that %w", err)
	}
	_, kind, err := codecs.UniversalDecoder(version).Decode(stdout, nil, &exchange)
	if err != nil || kind.GroupVersion() != version {
		return nil, fmt.Errorf("printed something other than an ExecCredential of %s", version)
	}
	return exchange.Status, validateExecStatus(exchange.Status)
}

func validateExecStatus(given *execStatus) error {
	switch {
	case given == nil || given.Token+given.ClientCertificateData+given.ClientKeyData == "":
		return errors.New("gave neither a token nor a certificate")
	case strings.ContainsFunc(given.Token, func(r rune) bool { return r < ' ' }):
		return errors.New("gave a token with a control character in it")
	case given.ClientCertificateData+given.ClientKeyData == "":
		return nil
	}
	if _, err := tls.X509KeyPair([]byte(given.ClientCertificateData), []byte(given.ClientKeyData)); err != nil {
		return errors.New("gave a certificate and a key that are not a valid pair")
	}
	return nil
}

// runExecPlugin returns the plugin's standard output.
func runExecPlugin(
	ctx context.Context, plugin *clientcmdapi.ExecConfig, setting host.ProgramSetting, info string,
) ([]byte, error) {
	command, err := lookPath(plugin.Command, setting)
	if err != nil {
		return nil, err
	}
	env := slices.Clone(setting.Env)
	for _, v := range plugin.Env {
		env = append(env, v.Name+"="+v.Value)
	}
	env = append(env, "KUBERNETES_EXEC_INFO="+info)
	output, err := host.RunProgram(ctx, host.ProgramSetting{Root: setting.Root, Env: env}, command, plugin.Args...)
	if err != nil && !output.LastError.IsEmpty() {
		secrets := redact.Secrets{printedToken(output.Stdout)}
		secrets.AddSettings(env, append([]string{plugin.Command}, plugin.Args...))
		err = fmt.Errorf("%w: %s", err, output.LastError.Without(secrets))
	}
	return output.Stdout, err
}

// lookPath searches as the plugin's own root and PATH would, which need not be this process's.
func lookPath(command string, setting host.ProgramSetting) (string, error) {
	if strings.Contains(command, "/") {
		return command, nil
	}
	node := host.Machine{Root: host.AbsRoot(setting.Root)}
	for _, dir := range filepath.SplitList(host.Getenv(setting.Env, "PATH")) {
		if path := filepath.Join(dir, command); filepath.IsAbs(dir) && node.IsExecutable(path) {
			return path, nil
		}
	}
	return "", host.ErrProgramNotFound
}

// printedToken finds the token in a plugin's output, even if that cannot be parsed.
func printedToken(stdout []byte) string {
	if m := regexp.MustCompile(`"token"\s*:\s*"([^"]+)`).FindSubmatch(stdout); m != nil {
		return string(m[1])
	}
	return ""
}
