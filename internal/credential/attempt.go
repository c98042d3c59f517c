package credential

import (
	"cmp"
	"context"
	"crypto/x509"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// ExtrasTimeout bounds the requests that the verdict does not depend on.
const ExtrasTimeout = 2 * time.Second

// An Answer is what one attempt learned about one set of files.
type Answer struct {
	Files Files
	// Outage is set if the server gave no verdict. None of the fields below is then.
	Outage *Fault
	// AuthFault is why the authentication check fails.
	AuthFault  *Fault
	Identity   kube.Identity
	VerifiedAt time.Time
	Clock      Clock
	Node       NodeState
	Lease      LeaseState

	// BadBackend is set if a connection to the server's address has failed, and the next one has worked.
	BadBackend *Fault
	// ServerCertificate is the first to expire of those that the server has shown, or nil. ShownAt is when.
	ServerCertificate *x509.Certificate
	ShownAt           time.Time

	// rotatingCertResult says whether the server accepted the rotating certificate, if another one is sent.
	rotatingCertResult acceptance
	// chainExpiry is when the next of the certificates that were sent expires, be it a plugin's or an intermediate.
	chainExpiry time.Time
}

// Lasts returns how long after VerifiedAt the server's acceptance can still hold.
func (a *Answer) Lasts() time.Duration {
	if a.AuthFault != nil || a.chainExpiry.IsZero() {
		return Forever
	}
	return a.chainExpiry.Sub(a.VerifiedAt)
}

// ServerFailure returns how the server has failed, or zero.
func (a *Answer) ServerFailure() kube.BackendFailure {
	switch {
	case a.Outage != nil:
		return kube.BackendDown
	case a.AuthFault.Is(report.ServerUntrusted):
		return kube.BackendUntrusted
	}
	return 0
}

// NodeName returns the name of the node whose credential the server accepted, or else the name in the options.
func (a *Answer) NodeName() string {
	if a.AuthFault != nil {
		return a.Files.Options.NodeName
	}
	return cmp.Or(kube.NodeName(a.Identity.Username), a.Files.Sent.NodeName)
}

// An Attempt shows usable files to the server once, on a new connection.
type Attempt struct {
	Files Files
	Now   func() time.Time
	// WantNode looks up the Node and its Lease even if neither is required.
	WantNode bool
	// TryRotatingCert also tries the rotating certificate, if another one is sent.
	TryRotatingCert bool
	Plugin          *PluginCache

	// Client holds the connection, from Run until Close.
	Client *kube.Client
}

// Run makes the attempt, within the options' RequestTimeout.
func (t *Attempt) Run(ctx context.Context) *Answer {
	ctx, cancel := context.WithTimeout(ctx, t.Files.Options.RequestTimeout)
	defer cancel()
	a := &Answer{Files: t.Files}
	failed := t.authenticate(ctx, a)
	if failed == nil {
		failed = t.lookUpRequired(ctx, a)
	}
	switch {
	case failed.has(report.Outage):
		return &Answer{Files: t.Files, Outage: failed}
	case failed != nil:
		a.AuthFault, a.VerifiedAt = failed, time.Time{}
	default:
		t.lookUpExtras(ctx, a)
	}
	if t.Client == nil {
		return a
	}
	a.ServerCertificate, a.ShownAt = t.Client.ServerCertificate(), t.Now()
	if t.Client.BadBackend() != nil {
		message := "some connections to the server fail and others work, as with one bad backend behind a load balancer: "
		a.BadBackend = &Fault{Reason: report.BackendUnhealthy, Message: message + t.Client.BadBackend().Error()}
	}
	return a
}

// Close ends the attempt's connection.
func (t *Attempt) Close() {
	if t.Client != nil {
		t.Client.Close()
	}
}

func (t *Attempt) authenticate(ctx context.Context, a *Answer) *Fault {
	config, cached, failed := t.Files.runPlugin(ctx, t.Plugin)
	if failed != nil {
		return failed
	}
	failed = t.identify(ctx, config, a)
	if failed.Is(report.Unauthorized) {
		t.Plugin.Forget()
		if cached { // The plugin may have a better credential by now.
			t.Close()
			return t.authenticate(ctx, a)
		}
		return t.Files.explainRejection(failed, config, a)
	}
	if failed.Is(report.ServerUntrusted) {
		t.explainDistrust(ctx, failed, a)
	}
	return cmp.Or(failed, t.Files.nameFault(a.Identity))
}

func (t *Attempt) identify(ctx context.Context, config *rest.Config, a *Answer) *Fault {
	var err error
	if t.Client, err = kube.NewClient(config); err != nil {
		return serverFault(err)
	}
	a.VerifiedAt = t.Now() // A time taken after the answer would be too late, if this process was stalled.
	a.chainExpiry = kube.NextExpiry(config.CertData, a.VerifiedAt)
	a.Identity, err = t.Client.Identify(ctx)
	a.Clock = compareClocks(a.VerifiedAt, t.Now(), t.Client.Date())
	if err == nil && a.Identity.Username == "" && t.Files.needsName() {
		a.Identity.Username = t.Client.Username(ctx)
	}
	return serverFault(err)
}

// runPlugin returns the config to send, with the plugin's credential in place of the plugin, if there is one.
// cached says that the plugin gave that credential for an earlier attempt.
func (f Files) runPlugin(ctx context.Context, cache *PluginCache) (_ *rest.Config, cached bool, _ *Fault) {
	plugin := f.Sent.Config.ExecProvider
	switch {
	case plugin == nil:
		return f.Sent.Config, false, nil
	case f.Options.HostRoot != "/" && !f.Options.ChrootPlugin:
		return nil, false, &Fault{
			Reason:       report.CredentialPluginFailed,
			Message:      "the credential plugin " + redact.Command(plugin.Command) + " is not run under --host-root",
			repair:       repair.PluginUnderHostRoot,
			inconclusive: true,
		}
	}
	setting := host.ProgramSetting{Root: f.Options.HostRoot, Env: f.Sent.Environment()}
	config, cached, err := cache.Resolve(ctx, f.Sent.Config, setting)
	if err != nil {
		return nil, false, cmp.Or(ownShortage(err), &Fault{Reason: report.CredentialPluginFailed, Message: err.Error()})
	}
	return config, cached, nil
}

// connect returns a client that sends the credential. Close it after use.
func (f Files) connect(ctx context.Context, cache *PluginCache) (*kube.Client, *Fault) {
	config, _, failed := f.runPlugin(ctx, cache)
	if failed != nil {
		return nil, failed
	}
	client, err := kube.NewClient(config)
	return client, serverFault(err)
}

func (t *Attempt) lookUpRequired(ctx context.Context, a *Answer) *Fault {
	opts := t.Files.Options
	if !opts.NeedsNode() {
		return nil
	}
	if failed := t.lookUpNode(ctx, a); failed != nil || !opts.RequireHeartbeat {
		return failed
	}
	return t.lookUpLease(ctx, a)
}

// lookUpExtras adds what only the report and the warnings need. Whatever cannot be read is left out.
func (t *Attempt) lookUpExtras(ctx context.Context, a *Answer) {
	ctx, cancel := context.WithTimeout(ctx, ExtrasTimeout)
	defer cancel()
	f := t.Files
	if t.WantNode && a.NodeName() != "" && !f.Options.RequireHeartbeat {
		if f.Options.NeedsNode() || t.lookUpNode(ctx, a) == nil {
			_ = t.lookUpLease(ctx, a)
		}
	}
	if t.TryRotatingCert && f.Store != f.Sent.Certificate && f.valid(f.Store, t.Now()) {
		a.rotatingCertResult = f.try(ctx, f.Store)
	}
}

// An acceptance is what the server said of a second certificate.
type acceptance int

const (
	untried acceptance = iota
	accepted
	rejected
)

// try shows the server another certificate than the one being judged.
func (f Files) try(ctx context.Context, pair *kubeconfig.KeyPair) acceptance {
	ctx, cancel := context.WithTimeout(ctx, ExtrasTimeout)
	defer cancel()
	client, err := kube.NewClient(kube.WithCertificateAlone(f.Sent.Config, pair.CertPEM, pair.KeyPEM))
	if err != nil {
		return untried
	}
	defer client.Close()
	switch _, err := client.Identify(ctx); {
	case err == nil:
		return accepted
	case kube.KindOf(err) == kube.Rejected:
		return rejected
	}
	return untried
}
