package probe

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// A pace is how a loop's patience differs between Wait and Watch.
type pace struct {
	// first and longest bound the backoff after failed attempts.
	first, longest time.Duration
	// refused, if set, is the delay after a refused connection, which costs
	// the server nothing.
	refused time.Duration
	// interval, if set, is the delay after a success.
	interval time.Duration
	// suspend, if set, is how long the watches rest once new files are being tried.
	suspend time.Duration
	// brisk leaves out the requests that only a warning needs.
	brisk bool

	// gap is how long files may be broken before that counts.
	gap time.Duration
	// outlive is how long an answer stands after its files were replaced.
	outlive time.Duration
	// forgiven is how many failures of the server in a row leave an answer standing.
	forgiven int
}

// waitPace lets no answer stand: a gate opens only on what is true now.
var waitPace = pace{
	first:   250 * time.Millisecond,
	longest: 5 * time.Second,
	refused: 100 * time.Millisecond,
	suspend: 25 * time.Millisecond,
	brisk:   true,
	gap:     rotationGap,
}

func watchPace(opts *Options) pace {
	return pace{
		first:    time.Second,
		longest:  min(30*time.Second, opts.Interval),
		interval: opts.Interval,
		gap:      rotationGap,
		outlive:  opts.RequestTimeout,
		forgiven: 1,
	}
}

// backoff spaces out the attempts on one set of files.
type backoff struct {
	ceiling time.Duration // of the last delay after a failure
	steady  bool          // the last attempt succeeded
	refused bool          // the last connection was refused
	hurried bool          // the last attempt was brought forward
}

// next returns the delay after a.
func (b *backoff) next(p pace, a *answer) time.Duration {
	failed := cmp.Or(a.outage, a.refusal, a.node.fault, a.lease.fault)
	steady := b.steady
	b.steady, b.refused = failed == nil, failed != nil && failed.refusedBy != ""
	switch {
	case b.steady && p.interval > 0:
		b.ceiling = 0
		if steady {
			return between(p.interval/10*9, p.interval/10*11)
		}
		// A fleet that starts or recovers together spreads over a whole interval.
		return between(p.interval/2, p.interval/2*3)
	case b.refused && p.refused > 0:
		return jitter(p.refused)
	}
	b.ceiling = min(max(2*b.ceiling, p.first), p.longest)
	if failed != nil {
		return failed.retryAfter + jitter(b.ceiling)
	}
	return jitter(b.ceiling)
}

// jitter stays above a fifth of the ceiling, which makes the number of attempts
// in a given time a bound and not just a likelihood.
func jitter(ceiling time.Duration) time.Duration { return between(ceiling/5, ceiling) }

func between(low, high time.Duration) time.Duration { return low + rand.N(max(high-low, 1)) }
