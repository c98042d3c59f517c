package probe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"
)

// sideTimeout bounds each request that the verdict does not depend on.
const sideTimeout = 2 * time.Second

// An answer is what one attempt learned about one set of files.
type answer struct {
	files files
	// outage is set if the server gave no verdict; then nothing else is.
	outage *fault
	// refusal is why the authentication check fails.
	refusal    *fault
	identity   Identity
	verifiedAt time.Time

	skew  time.Duration // the node's clock minus the server's
	store trial         // of the pki directory's certificate, if the kubeconfig names another
	node  registration
	lease lease

	// config holds the credential that was sent, a plugin's included.
	config *rest.Config
}

type trial int

const (
	untried trial = iota
	accepted
	rejected
)

func (a *answer) nodeName() string {
	if a.refusal != nil {
		return a.files.opts.NodeName
	}
	return nodeOf(a.identity.Username)
}

// An attempt shows usable files to the server once.
type attempt struct {
	files files
	now   func() time.Time
	// survey looks up the Node and its Lease even if neither is required.
	survey bool
	// brisk makes no request for a warning, unless warnings fail the verdict.
	brisk bool
	// refused is the last attempt's fault, if its connection was refused.
	refused *fault
}

func (t attempt) run(ctx context.Context) *answer {
	ctx, cancel := context.WithTimeout(ctx, t.files.opts.RequestTimeout)
	defer cancel()
	a := &answer{files: t.files}
	if failed := t.prove(ctx, a); failed.outage() {
		return &answer{files: t.files, outage: failed}
	} else if failed != nil {
		a.refusal, a.verifiedAt = failed, time.Time{}
	}
	return a
}

func (t attempt) prove(ctx context.Context, a *answer) (failed *fault) {
	f := t.files
	// Wait retries a refused connection far too often to run a plugin each time.
	if f.Config.ExecProvider != nil && t.refused != nil && stillRefuses(ctx, t.refused.refusedBy) {
		return t.refused
	}
	if a.config, failed = f.resolvePlugin(ctx); failed != nil {
		return failed
	}
	c, failed := newClient(a.config)
	if failed != nil {
		return failed
	}
	defer c.close()

	a.identity, failed = c.identify(ctx, a.config)
	if a.verifiedAt = t.now(); !c.date.IsZero() {
		a.skew = a.verifiedAt.Sub(c.date)
	}
	if failed.is(Unauthorized) {
		f.explainRefusal(failed, a)
	}
	if failed = cmp.Or(failed, f.checkName(a.identity)); failed != nil {
		return failed
	}

	if f.opts.RequireNode || f.opts.RequireHeartbeat {
		failed = a.lookUpNode(ctx, c)
	}
	if failed == nil && f.opts.RequireHeartbeat {
		failed = a.lookUpLease(ctx, c, t.now)
	}
	if failed != nil {
		return failed
	}

	// The rest is for the report alone, and left out if it cannot be had.
	ctx, cancel := context.WithTimeout(ctx, sideTimeout)
	defer cancel()
	if t.survey && a.nodeName() != "" && !f.opts.RequireHeartbeat {
		if f.opts.RequireNode || a.lookUpNode(ctx, c) == nil {
			_ = a.lookUpLease(ctx, c, t.now)
		}
	}
	if f.Store != f.Client && f.valid(f.Store, t.now()) && (!t.brisk || f.opts.Strict) {
		a.store = f.tryStore(ctx)
	}
	return nil
}

func (f files) explainRefusal(refusal *fault, a *answer) {
	chain := chainOf(a.config.CertData)
	// k3s and RKE2 always sign clients with a CA of their own.
	if chain != nil && len(a.config.CAData) > 0 && f.Distribution != "k3s" && f.Distribution != "RKE2" && !chainsToCA(a.config, chain) {
		refusal.message += fmt.Sprintf("; the certificate, issued by %q, does not chain to the kubeconfig's CA: "+
			"it is from an earlier cluster, or lacks an intermediate", chain[0].Issuer.String())
	} else if a.skew.Abs() > maxClockSkew {
		refusal.hint = "the clocks of this node and the server disagree, which makes a good credential look out of date: set them first (timedatectl)"
	}
}

func (f files) tryStore(ctx context.Context) trial {
	config := withoutCredentials(f.Config)
	config.CertData, config.KeyData = f.Store.CertPEM, f.Store.KeyPEM
	c, failed := newClient(config)
	if failed != nil {
		return untried
	}
	defer c.close()
	switch _, failed = c.identify(ctx, config); {
	case failed == nil:
		return accepted
	case failed.is(Unauthorized):
		return rejected
	}
	return untried
}
