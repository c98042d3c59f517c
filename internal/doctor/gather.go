package doctor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// answerTime is how long a file system, the runtime or the journal may take. Each needs milliseconds.
const answerTime = 3 * time.Second

// errNotRead stands in for the kubeconfig, where a read has hung before it was in.
var errNotRead = errors.New("not read")

// Options say which node to look at, and which checks to leave out.
type Options struct {
	credential.Options
	Skip []string
}

// Gather reads the facts: first the files, and then the API server and the node's services side by side. If the kubelet
// was seen a moment ago, earlier holds what was seen then.
func Gather(ctx context.Context, opts Options, earlier *kubelet.Details) *Facts {
	opts.RequireNode, opts.RequireHeartbeat, opts.RequireNodeReady = true, true, true
	f, hung := unlessHung(opts.HostRoot, answerTime, func() *Facts { return readFiles(ctx, opts, earlier) })
	if hung != nil {
		unread := credential.Files{Snapshot: &kubeconfig.Snapshot{Err: errNotRead}, Options: &opts.Options}
		return &Facts{Skip: opts.Skip, Hung: hung, Credential: credential.Evidence{Files: unread, Now: time.Now()}}
	}
	// Each side works on a copy, so that one which is left behind shares nothing that is still written.
	forServices, forServer := *f, *f
	var services Services
	var asking sync.WaitGroup
	if f.Kubelet.Value != nil {
		asking.Go(func() {
			services, hung = unlessHung(opts.HostRoot, answerTime, func() Services { return forServices.askServices(ctx) })
		})
	}
	// A read that hangs on the other side must not cut the server's time short.
	answered, lateHung := unlessHung(opts.HostRoot, max(opts.RequestTimeout, answerTime), func() *Facts {
		forServer.askServer(ctx)
		return &forServer
	})
	asking.Wait()
	f.awaitLog() // No journalctl may outlive the look, even if nothing has needed its lines.
	f = cmp.Or(answered, f)
	f.Services, f.Hung = services, cmp.Or(hung, lateHung)
	return f
}

// unlessHung returns the result of read, unless a file that is read meanwhile does not answer within the limit. It then
// leaves read behind, since nothing can cancel a read on a dead mount.
func unlessHung[T any](hostRoot string, limit time.Duration, read func() T) (result T, _ *Hung) {
	started, done := time.Now(), make(chan T, 1)
	go func() { done <- read() }()
	// A path has to be stuck at two looks, since this whole process may have been paused before the first.
	var suspect hostfs.Path
	for {
		select {
		case result = <-done:
			return result, nil
		case <-time.After(100 * time.Millisecond):
		}
		stuck := hostfs.Stuck(started, limit)
		if stuck != "" && stuck == suspect {
			mounts, _ := host.Local.Mounts(os.Getpid())
			return result, &Hung{string(stuck), mounts.Below(hostRoot).Of(string(stuck))}
		}
		suspect = stuck
	}
}

// readFiles finds the kubelet, and reads its settings and its credential.
func readFiles(ctx context.Context, opts Options, earlier *kubelet.Details) *Facts {
	source := credential.NewSource(ctx, &opts.Options)
	f := &Facts{
		Skip:      opts.Skip,
		awaitLog:  startReadingLog(ctx, source.Kubelet),
		BootID:    fact(host.Local.BootID()),
		MachineID: fact(host.Local.MachineID()),
		Addresses: fact(host.Addresses()),
		Kubelet:   fact(inspectKubelet(ctx, source)),
	}
	if opts.CanSeeKubelet() {
		f.Commands = slices.DeleteFunc(slices.Clone(optionalCommands), func(name string) bool {
			return !host.HasCommand(name)
		})
	}
	if k := f.Kubelet.Value; k != nil {
		f.Config = fact(k.ReadConfig(host.Local))
		// In a quick crash loop, the kubelet seems to run whenever one looks.
		if earlier != nil && earlier.Restarts > 0 && k.State == kubelet.Running && k.Restarts > earlier.Restarts {
			k.State = kubelet.CrashLooping
		}
	}
	if config := f.Config.Value; config != nil {
		opts.RequireServingCertificate = opts.RequireServingCertificate || config.ServerTLSBootstrap
		if config.ClientCAFile != "" {
			f.ClientCA = fact(host.Local.ReadFile(config.ClientCAFile))
		}
		if config.TLSCertFile != "" {
			text, err := host.Local.ReadFile(config.TLSCertFile)
			f.ServingFile = fact(apiserver.Leaf([]byte(text)), err)
		}
	}
	files := source.ReadPastGap(ctx, credential.RotationGap)
	files.Sent = f.asKubeletSends(files, time.Now())
	f.Credential = credential.Evidence{Files: files, Now: time.Now()}
	node := host.Machine{Root: opts.HostRoot}
	f.HasRotatingCert = node.IsFile(string(files.CertDir.Join(distro.ClientLink)))
	if pair := files.Sent.Certificate; pair != nil {
		f.CertificateWritten = node.Changed(string(cmp.Or(pair.CertPath, files.Path)))
	}
	f.KubeadmCA, _ = node.ReadFile(string(distro.KubeadmCA))
	f.ControlPlane = f.readControlPlane(files)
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

// askServer shows the credential to the API server, and reads what the answer calls for.
func (f *Facts) askServer(ctx context.Context) {
	files := f.Credential.Files
	f.Credential = credential.Gather(ctx, files, time.Now)
	f.Credential.TryKubeconfigCert(ctx)
	if f.awaitsFirstCertificate() {
		f.Credential.AskForFirstCertificate(ctx)
	}
	if f.Kubelet.Value != nil {
		f.LastError = fact(f.readLastError(ctx))
	}
	if f.neverJoined() {
		f.Join = f.readJoin(ctx)
	}
	if f.ControlPlane != nil && f.leaseIsInDate() {
		f.OtherServers = f.listOtherServers(ctx)
	}
	if f.kubeletFails() {
		f.Exit = f.readExit(ctx)
	}
	if f.Credential.Authenticated() && files.ServingFault(time.Now()).Is(finding.ServingCertificateNotReady) {
		f.ServingRequests = fact(listServingRequests(ctx, f.Credential))
	}
}

func (f *Facts) readLastError(ctx context.Context) (redact.Text, error) {
	k := f.Kubelet.Value
	if k.Killed {
		return redact.Text{}, nil
	}
	if k.State == kubelet.CrashLooping || (k.State == kubelet.Stopped && k.Failed) {
		return k.ExitError(ctx, host.Local)
	}
	if !f.Credential.Authenticated() {
		return redact.Text{}, nil
	}
	registered := f.Credential.Answer.Node.Fault == nil
	if (registered && f.heartbeatIsLive()) || f.predatesCertificate(f.awaitLog().Value.LastRefused) {
		return redact.Text{}, nil
	}
	// In the cases below, the line only adds to a cause that is already known.
	ctx, cancel := context.WithTimeout(ctx, credential.ExtrasTimeout)
	defer cancel()
	if registered {
		return k.LeaseError(ctx, host.Local)
	}
	return k.RegistrationError(ctx, host.Local)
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
