package probe

import (
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

type (
	// Reason is the stable name of a verdict or a warning. More may be added.
	Reason = report.Reason
	// BootstrapState says whether waiting will bring a certificate.
	BootstrapState = credential.BootstrapState
	// Step is one thing to do. It has a Text, a Command that can be pasted into a root shell if there is one, and On,
	// which is "node" or "control-plane". The word TOKEN in a command stands for what an earlier step printed.
	Step = report.Step
	// Fault has a Reason, a Message and Steps.
	Fault = report.Finding
	// CheckResult has a check's Name and Status, and its Reason and Message if it has failed. On another check, Message
	// says what it could not look at.
	CheckResult = report.Result
	// Status is how a check came out.
	Status = report.Status
	// Verdict is Diagnose's answer to whether the node works.
	Verdict = report.Verdict
)

// A check is skipped because of an option or the kind of credential. It is blocked if it could not look, as after
// another check's failure or before the server's first answer.
const (
	StatusOK      = report.StatusOK
	StatusFailed  = report.StatusFailed
	StatusSkipped = report.StatusSkipped
	StatusBlocked = report.StatusBlocked
)

// The verdicts. VerdictUnknown means that no check has failed, and that one could not look.
const (
	VerdictWorks   = report.Works
	VerdictBroken  = report.Broken
	VerdictUnknown = report.Unknown
)
