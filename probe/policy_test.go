package probe

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

func TestRejectedWaitMakesAtMostFifteenAttemptsInTenSeconds(t *testing.T) {
	rejected := &credential.Answer{AuthFault: &credential.Fault{Reason: report.Unauthorized}}
	var b backoff
	var soonest time.Duration
	for range 15 {
		if delay := b.next(waitPolicy(&Options{}), rejected); delay > 5*time.Second || delay < b.ceiling/5 {
			t.Fatalf("a delay of %s under a ceiling of %s", delay, b.ceiling)
		}
		soonest += b.ceiling / 5
	}
	if soonest < 10*time.Second {
		t.Errorf("the 16th attempt can come after %s", soonest)
	}
}

func TestDelays(t *testing.T) {
	const s = time.Second
	serve := watchPolicy(&Options{Interval: time.Minute})
	unreachable := &credential.Answer{
		Outage: &credential.Fault{Reason: report.ServerUnreachable, Server: kube.Error{Refused: true}},
	}
	throttled := &credential.Answer{Outage: &credential.Fault{Server: kube.Error{RetryAfter: 20 * s}}}
	for name, tc := range map[string]struct {
		policy    policy
		answer    *credential.Answer
		inARow    int
		low, high time.Duration
	}{
		"first success":             {serve, &credential.Answer{}, 1, 30 * s, 90 * s},
		"later success":             {serve, &credential.Answer{}, 2, 54 * s, 66 * s},
		"first failure":             {serve, unreachable, 1, s / 5, s},
		"long outage":               {serve, unreachable, 100, 6 * s, 30 * s},
		"short interval":            {watchPolicy(&Options{Interval: 5 * s}), unreachable, 100, s, 5 * s},
		"wait's refused connection": {waitPolicy(&Options{}), unreachable, 100, s / 50, s / 10},
		"wait's unmet requirement":  {waitPolicy(&Options{}), &credential.Answer{}, 100, s, 5 * s},
		"Retry-After":               {waitPolicy(&Options{}), throttled, 100, 21 * s, 25 * s},
	} {
		least, most := time.Hour, time.Duration(0)
		for range 1000 {
			var b backoff
			var delay time.Duration
			for range tc.inARow {
				delay = b.next(tc.policy, tc.answer)
			}
			least, most = min(least, delay), max(most, delay)
		}
		if least < tc.low || most > tc.high || most-least < (tc.high-tc.low)*9/10 {
			t.Errorf("%s: from %s to %s, want them spread from %s to %s", name, least, most, tc.low, tc.high)
		}
	}
}
