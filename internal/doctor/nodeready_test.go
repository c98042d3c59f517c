package doctor

import (
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestNodeReady(t *testing.T) {
	notReady := func(f *Facts) {
		f.Credential.Answer.Node.NotReady = &credential.Fault{Reason: finding.NodeNotReady, Message: "no network plugin"}
	}
	testCheck(t, checkNodeReady, map[string]testCase{
		"healthy":   {status: finding.Passed},
		"no answer": {change: noAnswer, status: finding.Unknown},
		"not Ready": {
			change: notReady,
			status: finding.Failed, reason: finding.NodeNotReady,
			says: "no network plugin", omits: "doctor",
		},
		"the runtime has just died": {
			change: runtimeDown,
			status: finding.Failed, reason: finding.NodeNotReady,
			says: "still says Ready",
		},
		"the runtime's socket may not be opened": {
			change: func(f *Facts) { f.Runtime.Err = syscall.EACCES },
			status: finding.Passed,
		},
	})
}
