package auth_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestAuthentication(t *testing.T) {
	rejected := func(f *doctor.Facts) {
		f.Kubelet.Credential.Answer.AuthFault = &credential.Fault{Reason: report.Unauthorized, Message: "rejected"}
	}
	clockAhead := func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Clock.Skew = time.Hour }
	mayNotRead := func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Node = credential.NodeState{Forbidden: true} }
	bootstrapToken := func(f *doctor.Facts) {
		who := &f.Kubelet.Credential.Answer.Identity
		who.Username, who.Groups = "system:bootstrap:abcdef", []string{"system:bootstrappers"}
	}
	given.Run(t, "authentication", map[string]given.Case{
		"healthy":                           {Status: report.StatusOK, Says: "system:node:node-1"},
		"no answer":                         {Change: given.NoAnswer, Status: report.StatusBlocked},
		"offline":                           {Change: given.Offline, Status: report.StatusSkipped},
		"rejected":                          {Change: rejected, Status: report.StatusFailed, Reason: report.Unauthorized},
		"a node that may not read its Node": {Change: mayNotRead, Status: report.StatusOK},
		"no node, but may read the Node":    {Change: bootstrapToken, Status: report.StatusOK},
		"a bootstrap token": {
			Change: given.All(bootstrapToken, mayNotRead),
			Status: report.StatusFailed, Reason: report.NotANode,
			Omits: "--authorization-mode",
		},
		"rejected for another cause than the clock": {
			Change: given.All(rejected, clockAhead),
			Status: report.StatusFailed, Reason: report.Unauthorized,
		},
	})
}
