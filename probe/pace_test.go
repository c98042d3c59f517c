package probe

import (
	"testing"
	"time"
)

func TestRefusedWaitMakesAtMostFifteenAttemptsInTenSeconds(t *testing.T) {
	refused := &answer{refusal: &fault{reason: Unauthorized}}
	var b backoff
	var soonest time.Duration
	for range 15 {
		if delay := b.next(waitPace, refused); delay > 5*time.Second || delay < b.ceiling/5 {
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
	serve := watchPace(&Options{Interval: time.Minute})
	unreachable := &answer{outage: &fault{reason: ServerUnreachable, refusedBy: "host:6443"}}
	for name, tc := range map[string]struct {
		pace      pace
		answer    *answer
		inARow    int
		low, high time.Duration
	}{
		"first success":             {serve, &answer{}, 1, 30 * s, 90 * s},
		"later success":             {serve, &answer{}, 2, 54 * s, 66 * s},
		"first failure":             {serve, unreachable, 1, s / 5, s},
		"long outage":               {serve, unreachable, 100, 6 * s, 30 * s},
		"short interval":            {watchPace(&Options{Interval: 5 * s}), unreachable, 100, s, 5 * s},
		"wait's refused connection": {waitPace, unreachable, 100, s / 50, s / 10},
		"wait's unmet requirement":  {waitPace, &answer{}, 100, s, 5 * s},
		"Retry-After":               {waitPace, &answer{outage: &fault{retryAfter: 20 * s}}, 100, 21 * s, 25 * s},
	} {
		least, most := time.Hour, time.Duration(0)
		for range 1000 {
			var b backoff
			var delay time.Duration
			for range tc.inARow {
				delay = b.next(tc.pace, tc.answer)
			}
			least, most = min(least, delay), max(most, delay)
		}
		if least < tc.low || most > tc.high || most-least < (tc.high-tc.low)*9/10 {
			t.Errorf("%s: from %s to %s, want them spread from %s to %s", name, least, most, tc.low, tc.high)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "NaN": 0, "7": 7 * time.Second, "99999999999999999999": time.Minute,
		"Tue, 01 Jan 2030 00:00:09 GMT": 9 * time.Second, "Mon, 01 Jan 2001 00:00:00 GMT": 0,
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%q: %s, want %s", header, got, want)
		}
	}
}
