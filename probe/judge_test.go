package probe

import (
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
)

func TestJudge(t *testing.T) {
	t.Parallel()
	healthy := healthyFiles(t, "https://server")
	node := apiserver.Identity{Username: "system:node:node-1", Groups: []string{apiserver.NodesGroup}}
	accepted, down := &answer{identity: node}, &fault{reason: ServerUnreachable}
	noNode := &answer{identity: node, node: nodeState{known: true, fault: &fault{reason: NodeNotRegistered}}}
	for name, tc := range map[string]struct {
		opts     Options
		later    time.Duration
		answer   *answer
		outage   *fault
		reason   Reason
		statuses string
	}{
		"accepted":               {answer: accepted, reason: Ready, statuses: "ok ok ok ok"},
		"no answer yet":          {reason: Starting, statuses: "ok ok blocked blocked"},
		"outage":                 {outage: down, reason: ServerUnreachable, statuses: "ok ok failed blocked"},
		"outage after an answer": {answer: accepted, outage: down, reason: ServerUnreachable, statuses: "ok ok failed ok"},
		"rejected":               {answer: &answer{authFault: &fault{reason: Unauthorized}}, reason: Unauthorized, statuses: "ok ok ok failed"},
		"plugin failed":          {answer: &answer{authFault: &fault{reason: CredentialPluginFailed}}, reason: CredentialPluginFailed, statuses: "ok ok blocked failed"},
		"expired since":          {later: 9000 * time.Hour, answer: accepted, reason: CertificateExpired, statuses: "ok failed blocked blocked"},
		"offline":                {opts: Options{Offline: true}, reason: Ready, statuses: "ok ok skipped skipped"},
		"offline, another name":  {opts: Options{Offline: true, NodeName: "other"}, reason: IdentityMismatch, statuses: "ok ok skipped failed"},
		"Node not required":      {answer: noNode, reason: Ready, statuses: "ok ok ok ok"},
		"Node required":          {opts: Options{RequireNode: true, RequireHeartbeat: true}, answer: noNode, reason: NodeNotRegistered, statuses: "ok ok ok ok failed blocked"},
		"warning":                {answer: &answer{identity: node, clock: clock{true, time.Hour}}, reason: Ready, statuses: "ok ok ok ok"},
		"warning, strict":        {opts: Options{Strict: true}, answer: &answer{identity: node, clock: clock{true, time.Hour}}, reason: ClockSkew, statuses: "ok ok ok ok failed"},
	} {
		t.Run(name, func(t *testing.T) {
			e := evidence{files: files{Snapshot: healthy.Snapshot, opts: &tc.opts}, now: time.Now().Add(tc.later), outage: tc.outage}
			if tc.answer != nil {
				e.answer = new(*tc.answer)
				e.answer.files = e.files
			}
			r := judge(e)
			var statuses []string
			for _, check := range r.Checks {
				statuses = append(statuses, string(check.Status))
			}
			if got := strings.Join(statuses, " "); r.Reason != tc.reason || got != tc.statuses {
				t.Errorf("got %s with %s, want %s with %s", r.Reason, got, tc.reason, tc.statuses)
			}
			if r.Ready != (tc.reason == Ready) || r.Ready != (r.Hint == "") {
				t.Errorf("ready is %t, with the hint %q", r.Ready, r.Hint)
			}
		})
	}
}
