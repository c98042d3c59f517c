package probe

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// A policy is how the loop differs between Wait and Watch.
type policy struct {
	// firstDelay and longestDelay bound the backoff after failed attempts.
	firstDelay, longestDelay time.Duration
	// refusedDelay, if set, is the delay after a refused connection, which
	// costs the server nothing.
	refusedDelay time.Duration
	// interval, if set, is the delay after a success.
	interval time.Duration

	// suspendWatches, if set, is how long the file watches are dropped when an
	// attempt on new files starts, so that the kernel frees them before the exit.
	suspendWatches time.Duration
	// tryRotatingCert also tries an unused rotating certificate, for a warning.
	tryRotatingCert bool
	// gap is how long files may be broken before that counts.
	gap time.Duration

	// maxAge is how long an answer counts at most, whatever delays the next one.
	maxAge time.Duration
	// keepReplaced is how long an answer counts after its files were replaced.
	keepReplaced time.Duration
	// toleratedOutages is how many failures of the server in a row leave the verdict ready.
	toleratedOutages int
	// serverStartUp is how long a server may forbid every proof of a credential
	// that worked before, and count as starting.
	serverStartUp time.Duration
	// needRenewal fails a Lease until it has been seen to change.
	needRenewal bool
	// pollLease, if set, is for how long a Lease that fails is read again and
	// again, on the last attempt's connection. After that it follows the backoff.
	pollLease time.Duration
	// firstBootstrapDelay, if set, is how long a certificate is missing or expired before
	// the server is asked why.
	firstBootstrapDelay time.Duration
}

// firstBootstrapDelay lets the answer come in before wait's first reminder.
const firstBootstrapDelay = reminderPeriod - credential.ExtrasTimeout

// leasePause is the time between two reads of a Lease that is polled.
func leasePause() time.Duration { return between(300*time.Millisecond, 500*time.Millisecond) }

// waitPolicy keeps no old answer: a gate opens only on what is true now.
func waitPolicy(opts *Options) policy {
	return policy{
		firstDelay:          250 * time.Millisecond,
		longestDelay:        5 * time.Second,
		refusedDelay:        100 * time.Millisecond,
		suspendWatches:      25 * time.Millisecond,
		tryRotatingCert:     opts.Strict,
		gap:                 credential.RotationGap,
		maxAge:              sum(10*time.Second, opts.RequestTimeout),
		needRenewal:         opts.RequireHeartbeat,
		pollLease:           time.Minute,
		firstBootstrapDelay: firstBootstrapDelay,
	}
}

func watchPolicy(opts *Options) policy {
	return policy{
		firstDelay:          time.Second,
		longestDelay:        min(30*time.Second, opts.Interval),
		interval:            opts.Interval,
		tryRotatingCert:     true,
		gap:                 credential.RotationGap,
		maxAge:              sum(opts.Interval, opts.Interval, opts.RequestTimeout),
		keepReplaced:        opts.RequestTimeout,
		toleratedOutages:    1,
		serverStartUp:       10 * time.Second,
		firstBootstrapDelay: firstBootstrapDelay,
	}
}

// sum adds durations without overflow, since an option may be "as long as possible".
func sum(durations ...time.Duration) (total time.Duration) {
	for _, d := range durations {
		total += min(d, math.MaxInt64-total)
	}
	return total
}

// backoff spaces out the attempts on one set of files.
type backoff struct {
	ceiling       time.Duration       // The last delay after a failure was at most this long.
	succeeded     bool                // The last attempt succeeded.
	serverFailure kube.BackendFailure // The server failed in this way in the last attempt, unless that is zero.
}

// next returns the delay after a.
func (b *backoff) next(p policy, a *credential.Answer) time.Duration {
	failed := cmp.Or(a.Outage, a.AuthFault, a.Node.Fault, a.Lease.Fault, a.Node.NotReady)
	succeededBefore := b.succeeded
	b.succeeded, b.serverFailure = failed == nil, a.ServerFailure()

	switch {
	case b.succeeded && p.interval > 0:
		b.ceiling = 0
		if succeededBefore {
			return between(p.interval/10*9, p.interval/10*11)
		}
		// A fleet that starts or recovers together spreads over a whole interval.
		return between(p.interval/2, p.interval/2*3)
	case failed != nil && failed.Server.Refused && p.refusedDelay > 0:
		return jitter(p.refusedDelay)
	}
	b.ceiling = min(max(2*b.ceiling, p.firstDelay), p.longestDelay)
	if failed != nil {
		return failed.Server.RetryAfter + jitter(b.ceiling)
	}
	return jitter(b.ceiling)
}

// jitter stays above a fifth of the ceiling, which makes the number of attempts
// in a given time a bound and not just a likelihood.
func jitter(ceiling time.Duration) time.Duration { return between(ceiling/5, ceiling) }

func between(low, high time.Duration) time.Duration { return low + rand.N(max(high-low, 1)) }
