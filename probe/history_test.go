package probe

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// healthyFiles returns new files for the server at url, which is never asked.
func healthyFiles(t *testing.T, url string) files {
	n := fixture.NewNode(t, fixture.Cluster{URL: url, CA: testca.New("ca")})
	n.Join()
	opts, err := Options{HostRoot: n.Root}.complete()
	fixture.Must(t, err)
	return (&source{opts: opts}).read()
}

// answers are the things that a server can say in a story.
var answers = map[string]func(files) *answer{
	"accepts": func(f files) *answer { return &answer{files: f} },
	"rejects": func(f files) *answer { return &answer{files: f, authFault: &fault{reason: Unauthorized}} },
	"fails":   func(f files) *answer { return &answer{files: f, outage: &fault{reason: ServerUnreachable}} },
	"forbids": func(f files) *answer {
		return &answer{files: f, authFault: &fault{reason: IdentityUnverified, server: apiserver.Error{Kind: apiserver.ProofForbidden}}}
	},
	"no-lease": func(f files) *answer {
		return &answer{files: f, lease: leaseState{known: true, fault: &fault{reason: HeartbeatStale}}}
	},
	"lease-1": func(f files) *answer {
		return &answer{files: f, lease: leaseState{known: true, renewed: time.Unix(1, 0)}}
	},
	"lease-2": func(f files) *answer {
		return &answer{files: f, lease: leaseState{known: true, renewed: time.Unix(2, 0)}}
	},
}

// A story is a list of words. Each is one of the answers; a duration that
// passes; "unusable"; or the files X, X2 (for the same server) or Y. A story
// begins on X.
func TestHistory(t *testing.T) {
	t.Parallel()
	sets := map[string]files{"X": healthyFiles(t, "https://x"), "X2": healthyFiles(t, "https://x"), "Y": healthyFiles(t, "https://y")}
	opts := &Options{Interval: time.Minute, RequestTimeout: 10 * time.Second, RequireHeartbeat: true}
	watch, wait := watchPolicy(opts), waitPolicy(opts)
	for _, tc := range []struct {
		policy *policy
		story  string
		want   Reason
	}{
		{&watch, "", Starting},
		{&watch, "accepts", Ready},
		{&watch, "accepts rejects", Unauthorized},
		{&watch, "accepts unusable", Starting},

		{&watch, "accepts fails", Ready},
		{&watch, "accepts fails fails", ServerUnreachable},
		{&watch, "accepts fails accepts fails", Ready},
		{&watch, "rejects fails", ServerUnreachable},
		{&wait, "accepts fails", ServerUnreachable},
		{&watch, "fails X2", ServerUnreachable},
		{&watch, "fails Y", Starting},

		{&watch, "accepts Y 9s", Ready},
		{&watch, "accepts Y 10s", Starting},
		{&watch, "accepts Y 9s X2 1s", Starting},
		{&watch, "accepts Y fails fails", ServerUnreachable},
		{&wait, "accepts Y", Starting},

		{&watch, "accepts Y 10s X", Starting},
		{&watch, "accepts Y 5s X 5s", Starting},
		{&watch, "accepts Y 10s X fails", ServerUnreachable},
		{&watch, "accepts Y X accepts 1m", Ready},
		{&watch, "accepts fails fails Y", Starting},
		{&wait, "accepts Y X", Starting},

		{&watch, "accepts 129s fails", Ready},
		{&watch, "accepts fails 130s", ServerUnreachable},
		{&watch, "accepts 130s", Starting},
		{&watch, "accepts 125s Y 5s", Starting},
		{&wait, "accepts 20s", Starting},

		{&watch, "forbids", IdentityUnverified},
		{&watch, "accepts fails forbids", ServerError},
		{&watch, "accepts fails forbids 9s forbids", ServerError},
		{&watch, "accepts fails forbids 10s forbids", IdentityUnverified},
		{&watch, "accepts rejects forbids", IdentityUnverified},
		{&watch, "accepts X2 forbids", IdentityUnverified},
		{&wait, "accepts forbids", IdentityUnverified},

		{&watch, "lease-1", Ready},
		{&wait, "lease-1 lease-1", HeartbeatStale},
		{&wait, "lease-1 lease-2", Ready},
		{&wait, "no-lease lease-1", Ready},
		{&wait, "lease-1 X2 lease-1", HeartbeatStale},
		{&wait, "lease-1 Y lease-2", HeartbeatStale},
	} {
		t.Run(fmt.Sprintf("wait=%t %s", tc.policy == &wait, tc.story), func(t *testing.T) {
			h, current, now := history{policy: tc.policy}, sets["X"], time.Unix(1000, 0)
			for word := range strings.FieldsSeq(tc.story) {
				if say, ok := answers[word]; ok {
					h.add(say(current), time.Time{}, now)
				} else if next, ok := sets[word]; ok {
					current = next
					h.filesChanged(now)
				} else if word == "unusable" {
					h.forget()
				} else {
					pause, err := time.ParseDuration(word)
					fixture.Must(t, err)
					now = now.Add(pause)
				}
			}
			if got := firstReason(h.recall(current, now)); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func firstReason(a *answer, outage *fault) Reason {
	if a == nil {
		return cmp.Or(outage, &fault{reason: Starting}).reason
	}
	return cmp.Or(outage, a.authFault, a.lease.fault, &fault{reason: Ready}).reason
}

func TestGapFilter(t *testing.T) {
	const whole, noClient = kubeconfigFile | clientFile | storeFile, kubeconfigFile
	g, start := gapFilter{limit: rotationGap}, time.Unix(1000, 0)
	for i, tc := range []struct {
		at       time.Duration
		intact   fileSet
		accepted bool
	}{
		{0, 0, true}, // nothing is expected yet
		{0, whole, true},
		{time.Second, noClient, false},
		{time.Second + rotationGap - 1, 0, false},
		{2 * time.Second, whole, true},
		{3 * time.Second, noClient, false}, // a new gap
		{3*time.Second + rotationGap, noClient, true},
		{4 * time.Second, noClient, true},
	} {
		if got := g.accepts(tc.intact, start.Add(tc.at)); got != tc.accepted || g.holding() == got {
			t.Errorf("read %d: accepted is %t", i, got)
		}
	}
}
