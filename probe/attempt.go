package probe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/execplugin"
	"github.com/kubelet-ready/kubelet-ready/internal/subprocess"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// extrasTimeout bounds the requests that the verdict does not depend on.
const extrasTimeout = 2 * time.Second

// An answer is what one attempt learned about one set of files.
type answer struct {
	files files
	// outage is set if the server gave no verdict; then nothing else is.
	outage *fault
	// authFault is why the authentication check fails.
	authFault  *fault
	identity   apiserver.Identity
	verifiedAt time.Time

	clock clock
	store trial // of the rotating link, if the kubeconfig names another certificate
	node  nodeState
	lease leaseState

	servingRequests []apiserver.SigningRequest // only for Diagnose
}

// A clock is how this node's clock compares with the server's.
type clock struct {
	known bool
	skew  time.Duration // the node's minus the server's
}

func compareClocks(node, server time.Time) clock {
	if server.IsZero() {
		return clock{}
	}
	return clock{known: true, skew: node.Sub(server)}
}

func (c clock) wrong() bool { return c.skew.Abs() > maxClockSkew }

// A trial is how a second certificate fared.
type trial int

const (
	untried trial = iota
	accepted
	rejected
)

func (a *answer) nodeName() string {
	if a.authFault != nil {
		return a.files.opts.NodeName
	}
	return cmp.Or(apiserver.NodeName(a.identity.Username), a.files.doctor.nodeName())
}

// An attempt shows usable files to the server once, on a new connection.
type attempt struct {
	files files
	now   func() time.Time
	// wantNode looks up the Node and its Lease even if neither is required.
	wantNode bool
	// wantStore also tries the rotating link, if the kubeconfig does not name it.
	wantStore bool
	plugin    *execplugin.Cache

	client *apiserver.Client // from run until close
}

func (t *attempt) run(ctx context.Context) *answer {
	ctx, cancel := context.WithTimeout(ctx, t.files.opts.RequestTimeout)
	defer cancel()
	a := &answer{files: t.files}
	failed := t.authenticate(ctx, a)
	if failed == nil {
		failed = t.lookUpRequired(ctx, a)
	}
	switch {
	case failed.outage():
		return &answer{files: t.files, outage: failed}
	case failed != nil:
		a.authFault, a.verifiedAt = failed, time.Time{}
	default:
		t.lookUpExtras(ctx, a)
	}
	return a
}

func (t *attempt) close() {
	if t.client != nil {
		t.client.Close()
	}
}

func (t *attempt) authenticate(ctx context.Context, a *answer) *fault {
	config, kept, failed := t.files.credential(ctx, t.plugin)
	if failed != nil {
		return failed
	}
	failed = t.identify(ctx, config, a)
	if failed.is(Unauthorized) {
		t.plugin.Forget()
		if kept { // the plugin may have a better one by now
			t.close()
			return t.authenticate(ctx, a)
		}
		return t.files.explainRejection(failed, config, a)
	}
	if failed.is(ServerUntrusted) {
		t.explainDistrust(ctx, failed, a)
	}
	return cmp.Or(failed, t.files.nameFault(a.identity))
}

func (t *attempt) identify(ctx context.Context, config *rest.Config, a *answer) *fault {
	var err error
	if t.client, err = apiserver.New(config); err != nil {
		return serverFault(err)
	}
	a.identity, err = t.client.Identify(ctx)
	a.verifiedAt = t.now()
	a.clock = compareClocks(a.verifiedAt, t.client.Date())
	if err == nil && a.identity.Username == "" && t.files.needsName() {
		a.identity.Username = t.client.Username(ctx)
	}
	return serverFault(err)
}

// credential returns the config to send, with a plugin's credential in place of
// the plugin. kept says that the plugin gave it for an earlier attempt.
func (f files) credential(ctx context.Context, cache *execplugin.Cache) (_ *rest.Config, kept bool, _ *fault) {
	plugin := f.Config.ExecProvider
	switch {
	case plugin == nil:
		return f.Config, false, nil
	case f.opts.HostRoot != "/" && !f.opts.ChrootPlugin:
		return nil, false, &fault{
			reason:  CredentialPluginFailed,
			message: fmt.Sprintf("the credential plugin %s is not run under --host-root", plugin.Command),
			problem: advice.PluginUnderHostRoot,
		}
	}
	config, kept, err := cache.Resolve(ctx, f.Config, subprocess.Setting{Root: f.opts.HostRoot, Env: f.doctor.environment()})
	if err != nil {
		return nil, false, cmp.Or(ownShortage(err), &fault{reason: CredentialPluginFailed, message: err.Error()})
	}
	return config, kept, nil
}

func (t *attempt) lookUpRequired(ctx context.Context, a *answer) *fault {
	opts := t.files.opts
	if !opts.needsNode() {
		return nil
	}
	if failed := t.lookUpNode(ctx, a); failed != nil || !opts.RequireHeartbeat {
		return failed
	}
	return t.lookUpLease(ctx, a)
}

// lookUpExtras adds what only the report and the warnings need. Whatever cannot
// be had is left out.
func (t *attempt) lookUpExtras(ctx context.Context, a *answer) {
	ctx, cancel := context.WithTimeout(ctx, extrasTimeout)
	defer cancel()
	f := t.files
	if t.wantNode && a.nodeName() != "" && !f.opts.RequireHeartbeat {
		if f.opts.needsNode() || t.lookUpNode(ctx, a) == nil {
			_ = t.lookUpLease(ctx, a)
		}
	}
	if t.wantStore && f.Store != f.Client && f.valid(f.Store, t.now()) {
		a.store = f.try(ctx, f.Store)
	}
	if f.doctor != nil && f.servingFault(t.now()).is(ServingCertificateNotReady) {
		a.servingRequests, _ = t.client.SigningRequests(ctx, apiserver.ServingSigner, apiserver.NodePrefix+a.nodeName())
	}
}

// try shows the server another certificate than the one being judged.
func (f files) try(ctx context.Context, pair *kubeconfig.KeyPair) trial {
	client, err := apiserver.New(apiserver.WithCertificateAlone(f.Config, pair.CertPEM, pair.KeyPEM))
	if err != nil {
		return untried
	}
	defer client.Close()
	switch _, err := client.Identify(ctx); {
	case err == nil:
		return accepted
	case apiserver.KindOf(err) == apiserver.Rejected:
		return rejected
	}
	return untried
}
