package probe

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/pkg/apis/clientauthentication"
	"k8s.io/client-go/pkg/apis/clientauthentication/install"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const maxPluginOutput = 1 << 20

// resolvePlugin returns the config, with the credential that its plugin gives
// in place of the plugin. client-go's own runner is of no use here: it has no
// timeout, buffers without bound, and caches for the life of the process.
func (f files) resolvePlugin(ctx context.Context) (*rest.Config, *fault) {
	plugin := f.Config.ExecProvider
	if plugin == nil {
		return f.Config, nil
	}
	failed := &fault{reason: CredentialPluginFailed, message: "the credential plugin " + plugin.Command + " "}
	if root, _ := filepath.Abs(f.opts.HostRoot); f.opts.HostRoot != "" && root != "/" {
		failed.message += "is not run under --host-root"
		failed.hint = "run kubelet-ready on the host itself, or judge the files alone with --offline"
		return nil, failed
	}
	credential, err := obtain(ctx, f.Config)
	if err != nil {
		failed.message += err.Error()
		return nil, failed
	}
	config := *f.Config
	config.ExecProvider, config.BearerToken = nil, credential.Token
	config.CertData, config.KeyData = []byte(credential.ClientCertificateData), []byte(credential.ClientKeyData)
	return &config, nil
}

// obtain speaks the ExecCredential protocol. Its errors never quote the
// plugin's standard output.
func obtain(ctx context.Context, config *rest.Config) (*clientauthentication.ExecCredentialStatus, error) {
	plugin := config.ExecProvider
	if plugin.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode {
		return nil, errors.New("wants a terminal (interactiveMode: Always), which a kubelet does not have")
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	codecs := serializer.NewCodecFactory(scheme)
	version, _ := schema.ParseGroupVersion(plugin.APIVersion) // the loader has checked it

	var credential clientauthentication.ExecCredential
	if plugin.ProvideClusterInfo {
		credential.Spec.Cluster, _ = rest.ConfigToExecCluster(config) // fails only on a file
	}
	info, err := runtime.Encode(codecs.LegacyCodec(version), &credential)
	if err != nil {
		return nil, errors.New("cannot be given the cluster's extension")
	}
	output, err := runPlugin(ctx, plugin, "KUBERNETES_EXEC_INFO="+string(info))
	if err != nil {
		return nil, err
	}

	_, kind, err := codecs.UniversalDecoder(version).Decode(output, nil, &credential)
	status := credential.Status
	switch {
	case len(bytes.TrimSpace(output)) == 0:
		return nil, errors.New("printed nothing")
	case err != nil || kind.GroupVersion() != version:
		return nil, fmt.Errorf("printed something other than an ExecCredential of %s", version)
	case status == nil || status.Token+status.ClientCertificateData+status.ClientKeyData == "":
		return nil, errors.New("gave neither a token nor a certificate")
	case strings.ContainsFunc(status.Token, func(r rune) bool { return r < ' ' }):
		return nil, errors.New("gave a token with a control character in it")
	case status.ClientCertificateData+status.ClientKeyData != "":
		if _, err := tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData)); err != nil {
			return nil, errors.New("gave a certificate and a key that are not a valid pair")
		}
	}
	return status, nil
}

// runPlugin returns the plugin's standard output. No process of its group
// outlives the call.
func runPlugin(ctx context.Context, plugin *clientcmdapi.ExecConfig, info string) ([]byte, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &cappedBuffer{overflow: stop}, &cappedBuffer{overflow: stop}
	cmd := exec.CommandContext(running, plugin.Command, plugin.Args...)
	cmd.Env = os.Environ()
	for _, v := range plugin.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	cmd.Env = append(cmd.Env, info)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 250 * time.Millisecond // for a child that holds the pipes open

	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("was not found")
	} else if err != nil {
		return nil, fmt.Errorf("cannot be started: %w", err)
	}
	_ = cmd.Wait() // ProcessState has all that matters
	_ = cmd.Cancel()
	// As PID 1, this process inherits the group's orphans and must reap them.
	for {
		if _, err := syscall.Wait4(-cmd.Process.Pid, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			break
		}
	}

	var problem string
	switch {
	case stdout.full || stderr.full:
		return nil, fmt.Errorf("printed more than %d MiB", maxPluginOutput>>20)
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		return stdout.data, nil
	case ctx.Err() != nil:
		problem = "did not finish in time"
	default:
		problem = fmt.Sprintf("failed (%s)", cmd.ProcessState)
	}
	lines := strings.TrimSpace(string(stderr.data))
	if last := lines[strings.LastIndexByte(lines, '\n')+1:]; last != "" {
		problem += ": " + pluginSecrets(cmd, stdout.data).quote(last)
	}
	return nil, errors.New(problem)
}

// pluginSecrets guesses what a plugin was given, or gave, in confidence.
func pluginSecrets(cmd *exec.Cmd, stdout []byte) (known secrets) {
	sensitive := regexp.MustCompile(`(?i)token|secret|pass|key`)
	for _, setting := range slices.Concat(cmd.Env, cmd.Args) {
		if name, value, _ := strings.Cut(setting, "="); sensitive.MatchString(name) {
			known = append(known, value)
		}
	}
	for i, arg := range cmd.Args[1:] {
		if flag := cmd.Args[i]; strings.HasPrefix(flag, "-") && sensitive.MatchString(flag) {
			known = append(known, arg)
		}
	}
	if m := regexp.MustCompile(`"token"\s*:\s*"([^"]+)`).FindSubmatch(stdout); m != nil {
		known = append(known, string(m[1]))
	}
	return known
}

type cappedBuffer struct {
	data     []byte
	full     bool
	overflow func()
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxPluginOutput {
		b.full = true
		b.overflow()
		return 0, errors.New("too much output")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
