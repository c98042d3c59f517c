package doctor

import (
	"context"
	"errors"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/execplugin"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// A Fact is a value, or the error that kept it from being read.
type Fact[T any] struct {
	Value T
	Err   error
}

func fact[T any](value T, err error) Fact[T] { return Fact[T]{value, err} }

// Facts is all that the checks know of a node.
type Facts struct {
	// Credential is about the credential as the kubelet sends it, with the Node and its Lease.
	Credential credential.Evidence
	// HasRotatingCert is set if the rotating certificate exists, which is known even where the kubeconfig does not.
	HasRotatingCert bool
	// BootID, MachineID and Addresses tell this machine from another that has reported as its Node.
	BootID, MachineID Fact[string]
	Addresses         Fact[[]string]
	// ServingRequests is read only where the kubelet lacks a serving certificate that it needs.
	ServingRequests Fact[[]apiserver.SigningRequest]

	// Kubelet is nil if none was seen, and the facts below it are then zero. Its error is a notVisible if this kind of
	// node never shows its kubelet.
	Kubelet Fact[*kubelet.Details]
	Config  Fact[*kubelet.Config]
	// LastError is the line of the kubelet's log that says why it exited, or why its Node or its Lease fails. It is
	// read only in those cases, and holds no secret.
	LastError Fact[string]
	// RuntimeErr is the error of a connection to the container runtime's socket, if that is known.
	RuntimeErr error
}

func (f *Facts) distro() distro.Distribution { return f.Credential.Files.Distro() }

// restart returns the steps that restart the kubelet, and wait until the node works.
func (f *Facts) restart(text string) []finding.Step { return f.Credential.AdviceFacts().Restart(text) }

// thenRestart returns the steps, followed by those of restart.
func (f *Facts) thenRestart(steps ...finding.Step) []finding.Step {
	return append(steps, f.restart("restart the kubelet")...)
}

// notVisible says why there is no kubelet to look at, where that is no sign of trouble.
type notVisible string

func (why notVisible) Error() string { return string(why) }

// Gather reads the facts. If the kubelet was seen a moment ago, earlier holds what was seen then.
func Gather(ctx context.Context, opts credential.Options, earlier *kubelet.Details) *Facts {
	opts.RequireNode, opts.RequireHeartbeat, opts.RequireNodeReady = true, true, true
	source := credential.NewSource(ctx, &opts)
	f := &Facts{
		BootID:    fact(host.Local.BootID()),
		MachineID: fact(host.Local.MachineID()),
		Addresses: fact(host.Addresses()),
		Kubelet:   fact(inspectKubelet(ctx, source)),
	}
	if k := f.Kubelet.Value; k != nil {
		f.Config = fact(k.ReadConfig(host.Local))
		// In a quick crash loop, the kubelet seems to run whenever one looks.
		if earlier != nil && k.State == kubelet.Running && k.Restarts > earlier.Restarts {
			k.State = kubelet.CrashLooping
		}
	}
	if config := f.Config.Value; config != nil {
		opts.RequireServingCertificate = opts.RequireServingCertificate || config.ServerTLSBootstrap
		if config.RuntimeSocket != "" {
			f.RuntimeErr = host.Local.Dial(ctx, config.RuntimeSocket)
		}
	}

	files := source.ReadPastGap(ctx, credential.RotationGap)
	files.Sent = f.asKubeletSends(files, time.Now())
	f.Credential = credential.Gather(ctx, files, time.Now)
	f.Credential.TryKubeconfigCert(ctx)
	if f.awaitsFirstCertificate() {
		f.Credential.AskForFirstCertificate(ctx)
	}
	f.HasRotatingCert = hasRotatingCert(files)
	if f.Kubelet.Value != nil {
		f.LastError = fact(f.readLastError(ctx))
		f.LastError.Value = withoutSecrets(f.LastError.Value, files)
	}
	if f.Credential.Authenticated() && files.ServingFault(time.Now()).Is(finding.ServingCertificateNotReady) {
		f.ServingRequests = fact(listServingRequests(ctx, f.Credential))
	}
	return f
}

func inspectKubelet(ctx context.Context, source *credential.Source) (*kubelet.Details, error) {
	k := source.Kubelet
	switch {
	case !source.Options.CanSeeKubelet():
		return nil, notVisible("the kubelet cannot be seen under --host-root")
	case source.KubeletErr != nil:
		return nil, source.KubeletErr
	case k == nil:
		return nil, notVisible("no kubelet can be seen among systemd's services")
	}
	files := source.Read()
	// A script can hide the flags of a unit whose state is plain to see.
	isTheUnit := files.Distro().UsesKubeletService() || k.Unit == distro.CanonicalUnit
	flagsHidden := k.Kubeconfig == "" && source.Options.Kubeconfig == "" && isTheUnit
	switch {
	case files.Kubelet == nil && !flagsHidden:
		return nil, notVisible(k.Unit + " does not use this kubeconfig")
	case k.RunsOutsideUnit(host.Local):
		return nil, notVisible("a kubelet runs outside " + k.Unit)
	}
	return k.Inspect(ctx, host.Local), nil
}

func hasRotatingCert(files credential.Files) bool {
	reader := hostfs.NewReader(files.Options.HostRoot)
	defer reader.Close()
	return reader.IsFile(files.CertDir.Join(distro.ClientLink))
}

func (f *Facts) readLastError(ctx context.Context) (string, error) {
	k := f.Kubelet.Value
	if k.State == kubelet.CrashLooping || (k.State == kubelet.Stopped && k.Failed) {
		return k.ExitError(ctx, host.Local)
	}
	// In the cases below, the line only adds to a cause that is already known.
	ctx, cancel := context.WithTimeout(ctx, credential.ExtrasTimeout)
	defer cancel()
	switch {
	case !f.Credential.Authenticated():
		return "", nil
	case f.Credential.Answer.Node.Fault != nil:
		return k.RegistrationError(ctx, host.Local)
	case !f.heartbeatIsLive():
		return k.LeaseError(ctx, host.Local)
	}
	return "", nil
}

// withoutSecrets returns a line of the kubelet's log without the secrets that the kubelet knows.
func withoutSecrets(line string, files credential.Files) string {
	if line == "" {
		return ""
	}
	var secrets redact.Secrets
	secrets.AddSettings(files.Sent.Environment(), nil)
	if files.Err == nil {
		secrets = append(secrets, files.Config.BearerToken, files.Config.Password)
		if plugin := files.Config.ExecProvider; plugin != nil {
			secrets = append(secrets, execplugin.Secrets(plugin, nil)...)
		}
	}
	return secrets.QuoteLog(line)
}

func listServingRequests(ctx context.Context, e credential.Evidence) ([]apiserver.SigningRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, credential.ExtrasTimeout)
	defer cancel()
	client, failed := e.Connect(ctx)
	if failed != nil {
		return nil, errors.New(failed.Message)
	}
	defer client.Close()
	return client.SigningRequests(ctx, apiserver.ServingSigner, apiserver.NodePrefix+e.Answer.NodeName())
}
