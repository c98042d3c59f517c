package node_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/node"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestOtherMachine(t *testing.T) {
	given.RunWarning(t, node.ClaimedElsewhere, map[string]given.Case{
		"healthy": {Status: report.StatusOK},
		"a copy": {
			Change: given.OtherBootID,
			Status: report.StatusFailed, Reason: node.ClaimedElsewhere,
			Says: "Node node-1",
		},
		"just booted": {
			Change: given.All(given.OtherBootID, func(f *doctor.Facts) { f.Kubelet.Process.Value.Age = 10 * time.Second }),
			Status: report.StatusOK,
		},
		"no heartbeat": {Change: given.All(given.OtherBootID, given.LeaseExpired), Status: report.StatusOK},
		"no boot ID": {
			Change: given.All(given.OtherBootID, func(f *doctor.Facts) { f.Node.BootID.Value = "" }),
			Status: report.StatusOK,
		},
	})
}
