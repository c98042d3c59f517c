package node_test

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestNodeReady(t *testing.T) {
	notReady := func(f *doctor.Facts) {
		f.Kubelet.Credential.Answer.Node.NotReady = &credential.Fault{Reason: report.NodeNotReady,
			Message: "no network plugin"}
	}
	given.Run(t, "node-ready", map[string]given.Case{
		"healthy":   {Status: report.StatusOK},
		"no answer": {Change: given.NoAnswer, Status: report.StatusBlocked},
		"not Ready": {
			Change: notReady,
			Status: report.StatusFailed, Reason: report.NodeNotReady,
			Says: "no network plugin", Omits: "doctor",
		},
		// The check runtime reports that fault.
		"Ready, though the runtime has just died": {Change: given.RuntimeDown, Status: report.StatusOK},
	})
}
