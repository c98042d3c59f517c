package probe

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// A giveUpTimer measures how long the node has been without a usable credential
// while its server was up. Whoever acts on that will repair or replace the node,
// and an outage must never set that off across a fleet.
type giveUpTimer struct {
	mu     sync.Mutex
	broken bool          // The files or the credential are at fault.
	server *rest.Config  // This is the last server that was known.
	spent  time.Duration // This much time had been counted at the moment since.
	since  time.Time     // It is the last tick, or else when the credential broke.
}

// record notes a report, and the config that it is about, if there is one.
func (g *giveUpTimer) record(r Report, config *rest.Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if config != nil {
		g.server = config
	}
	usable, brokenBefore := true, g.broken
	g.broken = false
	for _, check := range r.Checks {
		switch check.Name {
		case report.KubeconfigCheck, report.CertificateCheck, report.AuthenticationCheck:
			usable = usable && check.Status.Passes()
			g.broken = g.broken || (check.Failed() && !check.Reason.Has(report.Untested))
		}
	}
	if usable {
		g.spent = 0
	}
	if !brokenBefore {
		g.since = time.Now()
	}
}

// wait returns when opts.GiveUpAfter is spent or ctx ends.
func (g *giveUpTimer) wait(ctx context.Context, opts *Options) {
	step := min(max(opts.GiveUpAfter/20, 10*time.Millisecond), 30*time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(between(step/2, step)):
		}
		g.mu.Lock()
		broken, server := g.broken, g.server
		g.mu.Unlock()
		if !broken {
			continue
		}
		up := server == nil || opts.Offline || serverIsUp(ctx, server, opts.RequestTimeout)
		if g.tick(up) >= opts.GiveUpAfter {
			return
		}
	}
}

// tick is called after each request to the server, and returns the time spent. The time
// since the request before counts only if this one was answered. So behind a load
// balancer with dead servers, the timer runs slower but does not stop.
func (g *giveUpTimer) tick(serverUp bool) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.broken {
		return 0
	}
	now := time.Now()
	if serverUp {
		g.spent += now.Sub(g.since)
	}
	g.since = now
	return g.spent
}

// serverIsUp asks without credentials. A 401 shows a live server, and so does
// another cluster's certificate. A certificate that is out of date or misnamed fails every
// node, and counts as an outage.
func serverIsUp(ctx context.Context, server *rest.Config, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(kube.ExpectFailure(ctx, kube.BackendDown), timeout)
	defer cancel()
	client, err := kube.NewClient(kube.WithoutCredentials(server))
	if err != nil {
		return false
	}
	defer client.Close()
	err = client.Ping(ctx)
	kind := kube.KindOf(err)
	return err == nil || kind == kube.Rejected || kind == kube.UnknownAuthority
}
