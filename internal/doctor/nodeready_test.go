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
	socket := func(path string) func(*Facts) { return func(f *Facts) { f.Config.Value.RuntimeSocket = path } }
	testCheck(t, checkNodeReady, map[string]testCase{
		"healthy":   {status: finding.Passed},
		"no answer": {change: noAnswer, status: finding.Unknown},
		"not Ready": {
			change: notReady,
			status: finding.Failed, reason: finding.NodeNotReady,
			says: "no network plugin", omits: "doctor",
		},
		"not Ready, without a runtime": {
			change: all(notReady, runtimeDown),
			status: finding.Failed, reason: finding.NodeNotReady,
			says: "systemctl restart containerd",
		},
		"CRI-O has just died": {
			change: all(runtimeDown, socket("/var/run/crio/crio.sock")),
			status: finding.Failed, reason: finding.NodeNotReady,
			says: "systemctl restart crio",
		},
		"an unknown runtime has just died": {
			change: all(runtimeDown, socket("/run/other.sock")),
			status: finding.Failed, reason: finding.NodeNotReady,
			says: "still says Ready", omits: "systemctl",
		},
		"the runtime's socket may not be opened": {
			change: func(f *Facts) { f.RuntimeErr = syscall.EACCES },
			status: finding.Passed,
		},
	})
}
