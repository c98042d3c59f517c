package credential

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// joinedNode returns a node with good files, for a server that is never asked.
func joinedNode(t *testing.T) *fixture.Node {
	n := fixture.NewNode(t, fixture.Cluster{URL: "https://server", CA: testca.New("ca")})
	n.Join()
	return n
}

func TestJudge(t *testing.T) {
	t.Parallel()
	root := joinedNode(t).Root
	node := kube.Identity{Username: "system:node:node-1", Groups: []string{kube.NodesGroup}}
	accepted, down := &Answer{Identity: node}, &Fault{Reason: report.ServerUnreachable}
	noNode := &Answer{Identity: node, Node: NodeState{Known: true, Fault: &Fault{Reason: report.NodeNotRegistered}}}
	wrongClock := &Answer{Identity: node, Clock: Clock{true, time.Hour}}
	failsWith := func(reason report.Reason) *Answer { return &Answer{AuthFault: &Fault{Reason: reason}} }

	for name, tc := range map[string]struct {
		opts   Options
		later  time.Duration
		answer *Answer
		outage *Fault
		// want is the reason, and then the status of each check.
		want string
	}{
		"accepted":               {answer: accepted, want: "Ready ok ok ok ok"},
		"no answer yet":          {want: "Starting ok ok blocked blocked"},
		"outage":                 {outage: down, want: "ServerUnreachable ok ok failed blocked"},
		"outage after an answer": {answer: accepted, outage: down, want: "ServerUnreachable ok ok failed ok"},
		"rejected":               {answer: failsWith(report.Unauthorized), want: "Unauthorized ok ok ok failed"},
		"plugin failed": {
			answer: failsWith(report.CredentialPluginFailed), want: "CredentialPluginFailed ok ok blocked failed",
		},
		"expired since": {later: 9000 * time.Hour, answer: accepted, want: "CertificateExpired ok failed blocked blocked"},
		"offline":       {opts: Options{Offline: true}, want: "Ready ok ok skipped skipped"},
		"offline, another name": {
			opts: Options{Offline: true, NodeName: "other"}, want: "IdentityMismatch ok ok skipped failed",
		},
		"Node not required": {answer: noNode, want: "Ready ok ok ok ok"},
		"Node required": {
			opts:   Options{RequireNode: true, RequireHeartbeat: true},
			answer: noNode, want: "NodeNotRegistered ok ok ok ok failed blocked",
		},
		"Node required, in an outage": {
			opts:   Options{RequireNode: true},
			answer: noNode, outage: down, want: "ServerUnreachable ok ok failed ok failed",
		},
		"warning":         {answer: wrongClock, want: "Ready ok ok ok ok"},
		"warning, strict": {opts: Options{Strict: true}, answer: wrongClock, want: "ClockSkew ok ok ok ok failed"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.opts.HostRoot = root
			e := Evidence{Files: (&Source{Options: &tc.opts}).Read(), Now: time.Now().Add(tc.later), Outage: tc.outage}
			if tc.answer != nil {
				e.Answer = new(*tc.answer)
				e.Answer.Files = e.Files
			}
			j := e.Judge()
			got := []string{string(j.Headline.Reason)}
			for _, check := range j.Checks {
				got = append(got, string(check.Status))
			}
			if strings.Join(got, " ") != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
			ready := j.Headline.Reason == report.Ready
			if ready != (j.Headline.Status == report.StatusOK) || ready != (len(j.Headline.Steps) == 0) {
				t.Errorf("got %+v", j.Headline)
			}
		})
	}
}

func TestRequiredFactThatWasNotReadIsNeverReady(t *testing.T) {
	t.Parallel()
	files := (&Source{Options: &Options{HostRoot: joinedNode(t).Root}}).Read()
	for _, opts := range []Options{
		{RequireNode: true}, {RequireHeartbeat: true}, {RequireNodeReady: true}, {RequireServingCertificate: true},
	} {
		files.Options = &opts
		if got := (Evidence{Files: files, Now: time.Now(), Answer: &Answer{Files: files}}).Judge(); got.Headline.Passes() {
			t.Errorf("ready with %+v", opts)
		}
	}
}

func TestErrorOfAnUnknownTypeIsNoAcceptance(t *testing.T) {
	if found := serverFault(errors.New("something new")); !found.Is(report.ServerError) {
		t.Errorf("got %+v", found)
	}
}
