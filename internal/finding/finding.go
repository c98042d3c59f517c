// Package finding holds the words in which every check gives its result: reasons, statuses and steps.
// No text in them has been escaped.
package finding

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

// DoctorsChecks names the checks that doctor makes, in the order of its report.
var DoctorsChecks = []string{
	KubeconfigCheck, CertificateCheck, ServerCheck, AuthenticationCheck, "kubelet", NodeCheck, HeartbeatCheck,
	NodeReadyCheck, ServingCertificateCheck, "disk", "runtime", "pressure", "pods", "kubelet-api", "control-plane",
}

// Status is how a check came out.
type Status int

const (
	// Unknown means that the check could not look. It is the zero value, so that a forgotten fact is never green.
	// A report spells it "blocked".
	Unknown Status = iota
	// Passed means that the check looked and found nothing wrong.
	Passed
	// Failed means that it found a fault.
	Failed
	// Skipped means that the options or the kind of node leave nothing to check.
	Skipped
	// Omitted is Skipped for a check that the report does not list at all.
	Omitted
)

// Result is what one check found. A warning is a failed Result too.
type Result struct {
	// Check is the check's name.
	Check  string
	Status Status
	// Reason, Message and Steps are set if the check failed. They are also set if it could not look,
	// unless another result says why.
	Reason  Reason
	Message string
	Steps   []Step
	// Inconclusive marks a failure that may lie only in what this process is able to see.
	Inconclusive bool
	// Explains lists the reasons of other checks that this failure can cause.
	Explains []Reason
	// Seen is the value that the check looked at, for a person to read.
	Seen string
	// NotSeen says what the check had to do without, and why. One that has passed lacks only what this kind of node
	// never has.
	NotSeen string
	// Warnings are the signs of trouble that the check has seen, and that prove nothing.
	Warnings []Result
}

// Passes reports whether r allows the verdict to be good.
func (r Result) Passes() bool { return r.Status != Unknown && r.Status != Failed }

// Judgement is the results of all checks, and what follows from them.
type Judgement struct {
	// Headline is the result that is the root cause. If all is well, it has passed, with the reason Ready.
	Headline         Result
	Checks, Warnings []Result
	// Also holds the other failures that nothing explains, in the order in which to repair them.
	Also []Result
	// Notes say what may keep a pod away from a node that works.
	Notes []string
}

// Strictly returns the result of the check that --strict adds, which fails with the first warning about this node.
func Strictly(warnings []Result) Result {
	for _, warning := range warnings {
		if !warning.Reason.Has(Outage) {
			return warning
		}
	}
	return Result{Status: Passed}
}
