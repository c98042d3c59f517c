package doctor

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestOtherMachine(t *testing.T) {
	testCheck(t, warnOfOtherMachine, map[string]testCase{
		"healthy": {status: finding.Passed},
		"a copy": {
			change: otherBootID,
			status: finding.Failed, reason: nodeClaimedElsewhere,
			says: "Node node-1",
		},
		"just booted": {
			change: all(otherBootID, func(f *Facts) { f.Kubelet.Value.Age = 10 * time.Second }),
			status: finding.Passed,
		},
		"no heartbeat": {change: all(otherBootID, leaseExpired), status: finding.Passed},
		"no boot ID": {
			change: all(otherBootID, func(f *Facts) { f.BootID.Value = "" }),
			status: finding.Passed,
		},
	})
}
