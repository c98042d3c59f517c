package probe

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// healthyFiles returns new files for the server at url, which is never asked.
func healthyFiles(t *testing.T, url string) credential.Files {
	n := fixture.NewNode(t, fixture.Cluster{URL: url, CA: testca.New("ca")})
	n.Join()
	return sourceFor(t, Options{HostRoot: n.Root}).Read()
}

// answers are the things that a server can say in a story.
var answers = map[string]func(credential.Files) *credential.Answer{
	"accepts": func(f credential.Files) *credential.Answer { return &credential.Answer{Files: f} },
	"rejects": func(f credential.Files) *credential.Answer {
		return &credential.Answer{Files: f, AuthFault: &credential.Fault{Reason: report.Unauthorized}}
	},
	"fails": func(f credential.Files) *credential.Answer {
		return &credential.Answer{Files: f, Outage: &credential.Fault{Reason: report.ServerUnreachable}}
	},
	"forbids": func(f credential.Files) *credential.Answer {
		fault := &credential.Fault{
			Reason: report.IdentityUnverified,
			Server: kube.Error{Kind: kube.ProofForbidden},
		}
		return &credential.Answer{Files: f, AuthFault: fault}
	},
	"no-lease": func(f credential.Files) *credential.Answer {
		fault := &credential.Fault{Reason: report.HeartbeatStale}
		return &credential.Answer{Files: f, Lease: credential.LeaseState{Known: true, Fault: fault}}
	},
	"lease-1": func(f credential.Files) *credential.Answer {
		return &credential.Answer{Files: f, Lease: credential.LeaseState{Known: true, Renewed: time.Unix(1, 0)}}
	},
	"lease-2": func(f credential.Files) *credential.Answer {
		return &credential.Answer{Files: f, Lease: credential.LeaseState{Known: true, Renewed: time.Unix(2, 0)}}
	},
}

// A story is a list of words. Each is one of the answers; a duration that
// passes; "unusable"; "asks", for an attempt that starts before its answer; or the
// files X, X2 (for the same server) or Y. A story begins on X.
func TestHistory(t *testing.T) {
	t.Parallel()
	sets := map[string]credential.Files{
		"X":  healthyFiles(t, "https://x"),
		"X2": healthyFiles(t, "https://x"),
		"Y":  healthyFiles(t, "https://y"),
	}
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
		{&wait, "asks 19s accepts", Ready},
		{&wait, "asks 20s accepts", Starting},
		{&watch, "asks 100s accepts 30s", Starting},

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
			var asked time.Time
			for word := range strings.FieldsSeq(tc.story) {
				if say, ok := answers[word]; ok {
					h.add(say(current), cmp.Or(asked, now), time.Time{}, now)
					asked = time.Time{}
				} else if word == "asks" {
					asked = now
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

func firstReason(a *credential.Answer, outage *credential.Fault) Reason {
	if a == nil {
		return cmp.Or(outage, &credential.Fault{Reason: report.Starting}).Reason
	}
	return cmp.Or(outage, a.AuthFault, a.Lease.Fault, &credential.Fault{Reason: report.Ready}).Reason
}
