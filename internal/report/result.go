// Package report holds the types in which every command gives its result: reasons, findings, steps and verdicts. Text
// in them is safe to print only once Printable has escaped it. Free text from outside comes in through the package
// redact.
package report

import (
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The names of the checks that the gate makes, in the order of a report. They are also part of the /readyz routes.
const (
	KubeconfigCheck         = "kubeconfig"
	CertificateCheck        = "certificate"
	ServerCheck             = "server"
	AuthenticationCheck     = "authentication"
	NodeCheck               = "node"
	HeartbeatCheck          = "heartbeat"
	NodeReadyCheck          = "node-ready"
	ServingCertificateCheck = "serving-certificate"
	WarningsCheck           = "warnings"
)

// Finding is a fault or a warning, with the steps that repair it.
type Finding struct {
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Steps   []Step `json:"steps,omitzero"`
}

// Because returns a cause with its repair. The check that has asked for it supplies the reason.
func Because(message string, steps ...Step) *Finding { return &Finding{Message: message, Steps: steps} }

// Printable returns f with its text escaped.
func (f Finding) Printable() Finding {
	steps := []Step{}
	for _, step := range f.Steps {
		steps = append(steps, Step{Text: redact.Printable(step.Text), Command: redact.Printable(step.Command), On: step.On})
	}
	return Finding{f.Reason, redact.Printable(f.Message), steps}
}

// Status is how a check came out. The zero value counts as StatusBlocked, so that a forgotten fact is never green.
type Status string

// A check is skipped if an option or the kind of node leaves it nothing to look at. It is blocked if it could not look.
const (
	StatusOK      Status = "ok"
	StatusFailed  Status = "failed"
	StatusSkipped Status = "skipped"
	StatusBlocked Status = "blocked"
)

// Passes reports whether s allows the verdict to be good.
func (s Status) Passes() bool { return s == StatusOK || s == StatusSkipped }

// Verdict is the answer to whether a node works.
type Verdict string

// The verdicts. Unknown means that no check has failed, and that one could not look.
const (
	Works   Verdict = "works"
	Broken  Verdict = "broken"
	Unknown Verdict = "unknown"
)

// Verdict returns what follows for a node whose root cause has that status.
func (s Status) Verdict() Verdict {
	switch {
	case s.Passes():
		return Works
	case s == StatusFailed:
		return Broken
	}
	return Unknown
}

// Result is the outcome of one check. It has passed, passed with warnings, failed, or could not look.
type Result struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Finding is set if the check has failed. It is also set if the check could not look, unless another says why.
	Finding
	// Warnings are the signs of trouble that the check has seen, and that prove nothing.
	Warnings []Finding `json:"-"`
	// Seen is the value that the check looked at, for a person to read.
	Seen string `json:"-"`
	// NotSeen says what the check had to do without, and why. One that has passed lacks only what this kind of node
	// never has.
	NotSeen string `json:"-"`
	// Inconclusive marks a failure that may lie only in what this process is able to see.
	Inconclusive bool `json:"-"`
}

// Pass returns the result of a check that has found nothing wrong.
func Pass(seen string) Result { return Result{Status: StatusOK, Seen: seen} }

// Fail returns the result of a check that has proof of a fault.
func Fail(seen string, reason Reason, message string, steps ...Step) Result {
	return Result{Status: StatusFailed, Seen: seen, Finding: Finding{reason, message, steps}}
}

// Skip returns the result of a check that has nothing to look at, and says why.
func Skip(why string) Result { return Result{Status: StatusSkipped, NotSeen: why} }

// CouldNotLook returns the result of a check that lacks a fact, and that is the one to say why.
func CouldNotLook(reason Reason, message string, steps ...Step) Result {
	return Result{Status: StatusBlocked, Finding: Finding{reason, message, steps}}
}

// Blocked returns the result of a check that could not look, for a cause that another check reports.
func Blocked() Result { return Result{Status: StatusBlocked} }

// Warn adds a warning.
func (r *Result) Warn(reason Reason, message string, steps ...Step) {
	r.Warnings = append(r.Warnings, Finding{reason, message, steps})
}

// Passes reports whether r allows the verdict to be good.
func (r Result) Passes() bool { return r.Status.Passes() }

// Failed reports whether the check has found a fault.
func (r Result) Failed() bool { return r.Status == StatusFailed }

// UnlessUnread returns r, unless that has passed without facts that it should have had. The check then could not look.
func (r Result) UnlessUnread(unread ...string) Result {
	if r.Status != StatusOK || len(unread) == 0 {
		return r
	}
	why := strings.Join(unread, "; ")
	blocked := CouldNotLook(Undetermined, "no fault was found, but "+why, OnNode("repair that, and run doctor again", ""))
	blocked.NotSeen, blocked.Warnings = why, r.Warnings
	return blocked
}

// Printable returns r as a report lists it among the checks: escaped, and without steps. Unless the check has failed,
// its message says what it could not look at.
func (r Result) Printable() Result {
	listed := Result{Name: r.Name, Status: r.Status, Seen: redact.Printable(r.Seen)}
	if r.Failed() {
		listed.Reason, listed.Message = r.Reason, redact.Printable(r.Message)
		return listed
	}
	if !r.Passes() {
		listed.Status = StatusBlocked
	}
	listed.Message = redact.Printable(r.NotSeen)
	return listed
}

// Judgement is the results of all checks, and what follows from them.
type Judgement struct {
	// Headline is the result that is the root cause. If all is well, it has passed, with the reason Ready.
	Headline Result
	Checks   []Result
	Warnings []Finding
	// Also holds the other failures that nothing explains, in the order in which to repair them.
	Also []Finding
	// Notes say what may keep a pod away from a node that works.
	Notes []string
}

// AllPass returns the headline where no check has failed or is blocked.
func AllPass(message string) Result {
	return Result{Status: StatusOK, Finding: Finding{Reason: Ready, Message: message}}
}

// Strictly returns the result of the check that --strict adds, which fails with the first warning about this node.
func Strictly(warnings []Finding) Result {
	for _, warning := range warnings {
		if !warning.Reason.Has(Outage) {
			return Result{Status: StatusFailed, Finding: warning}
		}
	}
	return Pass("")
}
