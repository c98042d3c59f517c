package doctor

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestAuthentication(t *testing.T) {
	rejected := func(f *Facts) {
		f.Credential.Answer.AuthFault = &credential.Fault{Reason: finding.Unauthorized, Message: "rejected"}
	}
	clockAhead := func(f *Facts) { f.Credential.Answer.Clock.Skew = time.Hour }
	mayNotRead := func(f *Facts) { f.Credential.Answer.Node = credential.NodeState{Forbidden: true} }
	bootstrapToken := func(f *Facts) {
		who := &f.Credential.Answer.Identity
		who.Username, who.Groups = "system:bootstrap:abcdef", []string{"system:bootstrappers"}
	}
	testCheck(t, checkAuthentication, map[string]testCase{
		"healthy":                           {status: finding.Passed, says: "system:node:node-1"},
		"no answer":                         {change: noAnswer, status: finding.Unknown},
		"offline":                           {change: offline, status: finding.Skipped},
		"rejected":                          {change: rejected, status: finding.Failed, reason: finding.Unauthorized},
		"a node that may not read its Node": {change: mayNotRead, status: finding.Passed},
		"no node, but may read the Node":    {change: bootstrapToken, status: finding.Passed},
		"a bootstrap token": {
			change: all(bootstrapToken, mayNotRead),
			status: finding.Failed, reason: finding.NotANode,
			omits: "--authorization-mode",
		},
		"rejected for another cause than the clock": {
			change: all(rejected, clockAhead),
			status: finding.Failed, reason: finding.Unauthorized,
		},
	})
}
