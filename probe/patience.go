package probe

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// patience measures how long the node has been without a usable credential
// while its server was up. Whoever acts on that will repair or replace the node,
// and an outage must never set that off across a fleet.
type patience struct {
	mu     sync.Mutex
	broken bool          // the files or a refusal are at fault
	server *rest.Config  // the last known
	spent  time.Duration // up to since
	since  time.Time     // when the server last answered; zero while paused
}

func (p *patience) note(r Report, config *rest.Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if config != nil {
		p.server = config
	}
	usable := true
	p.broken = false
	for _, check := range r.Checks {
		if check.Name == "kubeconfig" || check.Name == "certificate" || check.Name == "authentication" {
			usable = usable && check.Status.Passes()
			p.broken = p.broken || check.Status == StatusFailed
		}
	}
	if usable {
		p.spent = 0
	}
	if !p.broken {
		p.since = time.Time{}
	}
}

// runOut returns when opts.GiveUpAfter is spent or ctx ends. Only the time
// between two answers of the server in a row counts.
func (p *patience) runOut(ctx context.Context, opts *Options) {
	step := min(max(opts.GiveUpAfter/20, 10*time.Millisecond), 30*time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(between(step/2, step)):
		}
		p.mu.Lock()
		broken, server := p.broken, p.server
		p.mu.Unlock()
		if broken && p.tick(server == nil || opts.Offline || responds(ctx, server, opts.RequestTimeout)) >= opts.GiveUpAfter {
			return
		}
	}
}

// tick returns the time spent, or zero if the clock is paused.
func (p *patience) tick(serverUp bool) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !serverUp || !p.broken {
		p.since = time.Time{}
		return 0
	}
	now := time.Now()
	if !p.since.IsZero() {
		p.spent += now.Sub(p.since)
	}
	p.since = now
	return p.spent
}

// responds asks without credentials. A refusal is an answer too, and so is
// another cluster's certificate; one that is out of date or misnamed is not.
func responds(ctx context.Context, server *rest.Config, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c, failed := newClient(withoutCredentials(server))
	if failed != nil {
		return false
	}
	defer c.close()
	_, failed = c.call(ctx, "/readyz", nil, "")
	return failed == nil || !failed.outage() && !failed.serverSide
}
