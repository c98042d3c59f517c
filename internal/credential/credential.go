// Package credential judges one credential, once. A [Source] chooses the files and reads them, an [Attempt] shows them
// to the server, and [Evidence.Judge] turns all that into results. No text that it returns has been escaped.
package credential

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Options are those of probe.Options that concern one look at the credential, with their defaults filled in.
type Options struct {
	HostRoot, Kubeconfig, CertDir, BootstrapKubeconfig, NodeName string

	ChrootPlugin, Offline, Strict bool

	RequireNode, RequireHeartbeat, RequireNodeReady, RequireServingCertificate bool

	RequestTimeout time.Duration
}

// NeedsNode reports whether a required check reads the node's objects.
func (o *Options) NeedsNode() bool { return o.RequireNode || o.RequireHeartbeat || o.RequireNodeReady }

// CanSeeKubelet is false under a host root, where the processes and the service manager need not be the node's.
func (o *Options) CanSeeKubelet() bool { return o.HostRoot == "/" }

// Machine returns the reader of the node's files.
func (o *Options) Machine() host.Machine { return host.Machine{Root: o.HostRoot} }

// Evidence is all that a verdict rests on.
type Evidence struct {
	Files Files
	Now   time.Time
	// Answer is the server's last answer about the credential, if there is one. While an attempt on Files is under way,
	// it may be about the files before them.
	Answer *Answer
	// Outage is set if the server has failed since then.
	Outage *Fault
	// Bootstrap is set if the server was asked about a missing or expired certificate.
	Bootstrap *BootstrapStatus

	// kubeconfigCertResult says whether the server accepted the kubeconfig's own certificate, after another one failed.
	kubeconfigCertResult acceptance
	// plugin holds the credential that a plugin gave to Gather.
	plugin *PluginCache
}

// Gather asks the server all that one verdict on the files needs.
func Gather(ctx context.Context, f Files, now func() time.Time) Evidence {
	e := Evidence{Files: f, Now: now(), plugin: new(PluginCache)}
	if !f.Options.Offline && f.Usable(e.Now) {
		attempt := &Attempt{Files: f, Now: now, WantNode: true, TryRotatingCert: true, Plugin: e.plugin}
		defer attempt.Close()
		e.SetAnswer(attempt.Run(ctx))
	}
	if f.AwaitsCertificate(e.Now) {
		e.Bootstrap = f.AskBootstrap(ctx, e.Now)
	}
	return e
}

// Connect returns a client that sends the credential which Gather sent. Close it after use.
func (e Evidence) Connect(ctx context.Context) (*kube.Client, *Fault) {
	return e.Files.connect(ctx, e.plugin)
}

// SetAnswer replaces whatever the server said before.
func (e *Evidence) SetAnswer(a *Answer) {
	e.Answer, e.Outage = a, a.Outage
	if a.Outage != nil {
		e.Answer = nil
	}
}

// Authenticated reports whether the server has accepted the credential.
func (e Evidence) Authenticated() bool { return e.Answer != nil && e.Answer.AuthFault == nil }

// Node returns what the server said of the Node, or zero.
func (e Evidence) Node() kube.Node {
	if !e.Authenticated() {
		return kube.Node{}
	}
	return e.Answer.Node.Node
}

// LeaseIsInDate reports whether the node's Lease was read, and has not expired.
func (e Evidence) LeaseIsInDate() bool {
	return e.Answer != nil && e.Answer.Lease.Known && e.Answer.Lease.Fault == nil
}

// ReportedFiles returns the files that a report describes. Where there is an answer, those are the files that the
// server was shown.
func (e Evidence) ReportedFiles() Files {
	if e.Answer != nil && !e.Answer.Files.Same(e.Files.Snapshot) {
		return e.Answer.Files
	}
	return e.Files
}

// BootstrapFor returns how the kubelet's request for a certificate stands. It returns nil if that is not known, or if
// reason is about a fault that a new certificate would not repair.
func (e Evidence) BootstrapFor(reason report.Reason) *BootstrapStatus {
	if e.Bootstrap == nil || e.Bootstrap.State == "" || !reason.Has(report.NeedsCertificate) {
		return nil
	}
	return e.Bootstrap
}
