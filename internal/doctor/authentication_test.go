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
	testCheck(t, checkAuthentication, map[string]testCase{
		"healthy":   {status: finding.Passed, says: "system:node:node-1"},
		"no answer": {change: noAnswer, status: finding.Unknown},
		"offline":   {change: offline, status: finding.Skipped},
		"rejected":  {change: rejected, status: finding.Failed, reason: finding.Unauthorized},
		"rejected for another cause than the clock": {
			change: all(rejected, clockAhead),
			status: finding.Failed, reason: finding.Unauthorized,
		},
	})
}
