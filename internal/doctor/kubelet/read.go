package kubelet

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// ErrNotRead stands in for the kubeconfig, where a read has hung before it was in.
var ErrNotRead = errors.New("not read")

// errNoUnit is for a node that has a kubelet's kubeconfig, of a distribution that should have that unit.
var errNoUnit = errors.New("systemd has no kubelet.service, and no process is named kubelet")

// Unread returns the facts where ReadFiles has hung.
func Unread(opts credential.Options) Facts {
	files := credential.Files{Snapshot: &kubeconfig.Snapshot{Err: ErrNotRead}, Options: &opts}
	return Facts{Credential: credential.Evidence{Files: files, Now: time.Now()}}
}

// ReadFiles finds the kubelet, reads its settings and its credential, and starts to read its log. If the kubelet was
// seen a moment ago, restarts is how often systemd had restarted it by then.
func ReadFiles(ctx context.Context, opts credential.Options, restarts int) Facts {
	source := credential.NewSource(ctx, &opts)
	findSupervised(ctx, source)
	f := Facts{
		awaitLog: startReadingLog(ctx, source.Kubelet),
		Host:     check.ReadHost(opts.CanSeeKubelet()),
		Process:  check.Read(inspect(ctx, source)),
	}
	if k := f.Process.Value; k != nil {
		f.readConfig()
		// In a quick crash loop, the kubelet seems to run whenever one looks.
		if restarts > 0 && k.State == kubelet.Running && k.Restarts > restarts {
			k.State = kubelet.CrashLooping
		}
	}
	if config := f.Config.Value; config != nil && config.ServerTLSBootstrap {
		opts.RequireServingCertificate = true
	}

	files := source.ReadPastGap(ctx, credential.RotationGap)
	files.Sent = f.AsKubeletSends(files, time.Now())
	f.Credential = credential.Evidence{Files: files, Now: time.Now()}
	f.HasRotatingCert = opts.Machine().IsFile(string(files.CertDir.Join(distro.ClientLink)))
	if pair := files.Sent.Certificate; pair != nil {
		f.CertificateWritten = opts.Machine().Changed(string(cmp.Or(pair.CertPath, files.Path)))
	}
	return f
}

// findSupervised replaces a kubelet that does not run, or none, with that of the distribution's supervisor.
func findSupervised(ctx context.Context, source *credential.Source) {
	k := source.Kubelet
	isSettled := source.KubeletErr != nil || (k != nil && k.State == kubelet.Running)
	if isSettled || !source.Options.CanSeeKubelet() || !host.Local.HasSystemd() {
		return
	}
	files := source.Read()
	if d := files.Distro(); d.Supervisor != nil && !errors.Is(files.Err, kubeconfig.ErrMissing) {
		if supervised, err := kubelet.FindSupervised(ctx, host.Local, d); supervised != nil || err != nil {
			source.Kubelet, source.KubeletErr = supervised, err
		}
	}
}

func inspect(ctx context.Context, source *credential.Source) (*kubelet.Details, error) {
	k := source.Kubelet
	switch {
	case !source.Options.CanSeeKubelet():
		return nil, NotVisible("the kubelet cannot be seen under --host-root")
	case source.KubeletErr != nil:
		return nil, source.KubeletErr
	}
	files := source.Read()
	if k == nil {
		needsUnit := files.Err == nil && source.Options.Kubeconfig == "" && files.Distro().UsesKubeletService()
		if needsUnit && kubelet.IsUninstalled(ctx, host.Local) {
			return nil, errNoUnit
		}
		return nil, NotVisible("no kubelet can be seen among systemd's services")
	}
	// A script can hide the flags of a unit whose state is plain to see.
	isTheUnit := files.Distro().UsesKubeletService() || k.Unit == distro.CanonicalUnit || k.Supervisor() != nil
	flagsHidden := k.Kubeconfig == "" && source.Options.Kubeconfig == "" && isTheUnit
	switch {
	case files.Kubelet == nil && !flagsHidden:
		return nil, NotVisible(k.Unit + " does not use this kubeconfig")
	case k.RunsOutsideUnit(host.Local):
		return nil, NotVisible("a kubelet runs outside " + k.Unit)
	}
	return k.Inspect(ctx, host.Local), nil
}

func (f *Facts) readConfig() {
	f.Config = check.Read(f.Process.Value.ReadConfig(host.Local))
	config := f.Config.Value
	if s := f.Supervisor(); config != nil && s != nil {
		config.GeneratedFrom = s.Kubelet.Settings
	}
	if config != nil && config.ClientCAFile != "" {
		f.ClientCA = check.Read(host.Local.ReadFile(config.ClientCAFile))
	}
	if config != nil && config.TLSCertFile != "" {
		text, err := host.Local.ReadFile(config.TLSCertFile)
		f.ServingFile = check.Read(kube.Leaf([]byte(text)), err)
	}
}

// startReadingLog returns a function that waits for the kubelet's recent log. journalctl is the slowest part of a look
// at a healthy node, so it is started first.
func startReadingLog(ctx context.Context, k *kubelet.Kubelet) func() check.Fact[kubelet.RecentLog] {
	read := sync.OnceValue(func() check.Fact[kubelet.RecentLog] {
		empty := kubelet.RecentLog{Empty: true}
		if k == nil || k.State != kubelet.Running {
			return check.Read(empty, nil)
		}
		ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
		defer cancel()
		log, err := k.RecentLog(ctx, host.Local)
		if errors.Is(err, kubelet.ErrNoLog) {
			return check.Read(empty, NotVisible(err.Error()))
		}
		return check.Read(log, err)
	})
	go read()
	return read
}

// FinishReadingLog fills in Log. Call it even if nothing needs that, so that no journalctl outlives the look.
func (f *Facts) FinishReadingLog() { f.Log = f.awaitLog() }

// AskServer shows the credential to the API server, and reads what the answer calls for.
func (f *Facts) AskServer(ctx context.Context) {
	f.Credential = credential.Gather(ctx, f.Credential.Files, time.Now)
	f.Credential.TryKubeconfigCert(ctx)
	if f.AwaitsFirstCertificate() {
		f.Credential.AskForFirstCertificate(ctx)
	}
	if f.Process.Value != nil {
		f.LastError = check.Read(f.readLastError(ctx))
	}
	if f.Fails() {
		f.Exit = f.readExit(ctx)
	}
}

func (f *Facts) readLastError(ctx context.Context) (redact.Text, error) {
	k := f.Process.Value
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
	if (registered && f.HeartbeatIsLive()) || f.PredatesCertificate(f.awaitLog().Value.LastRefused) {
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
