// Package doctor says whether a node works and, if it does not, which fault to repair first. [Gather] reads the facts,
// and [Judge] runs a list of checks on them. Each check is in a file of its own, with its repair.
package doctor

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// A Check judges one part of a node.
type Check struct {
	Name string
	// Run reads nothing and changes nothing. If a fact that it needs could not be read, it returns the zero Result.
	// If this kind of node never has that fact, it returns the status Skipped.
	Run func(*Facts) finding.Result
	// Needs names an earlier check that must pass, or else this one is reported as blocked.
	Needs string
}

// checks is in the order of the report, which is also the order in which to repair faults.
var checks = []Check{
	{Name: finding.KubeconfigCheck, Run: checkKubeconfig},
	{Name: finding.CertificateCheck, Run: checkCertificate},
	{Name: finding.ServerCheck, Run: checkServer},
	{Name: finding.AuthenticationCheck, Run: checkAuthentication},
	{Name: "kubelet", Run: checkKubelet},
	{Name: finding.NodeCheck, Run: checkNode},
	{Name: finding.HeartbeatCheck, Run: checkHeartbeat, Needs: finding.NodeCheck},
	{Name: finding.NodeReadyCheck, Run: checkNodeReady, Needs: finding.HeartbeatCheck},
	{Name: finding.ServingCertificateCheck, Run: checkServingCertificate, Needs: finding.NodeReadyCheck},
}

// warnings are checks whose failure does not stop the node. The report lists only those that fail.
var warnings = []func(*Facts) finding.Result{warnOfRotationOff, warnOfOtherMachine}

// Judge runs every check, and chooses the root cause.
func Judge(f *Facts) finding.Judgement {
	j := finding.Judgement{Warnings: slices.DeleteFunc(f.Credential.Warnings(), f.isAboutUnusedLink)}
	for _, warn := range warnings {
		if r := warn(f); r.Status == finding.Failed {
			j.Warnings = append(j.Warnings, r)
		}
	}
	passed := map[string]bool{}
	for _, check := range checks {
		r := check.Run(f)
		switch {
		case r.Status == finding.Omitted:
			continue
		case check.Needs != "" && !passed[check.Needs]:
			r = finding.Result{}
		case r.Inconclusive:
			r.Status = finding.Unknown
		}
		r.Check, passed[check.Name] = check.Name, r.Passes()
		j.Checks = append(j.Checks, r)
	}
	if f.Credential.Files.Options.Strict {
		var r finding.Result
		if _, found := rootCause(j.Checks); !found {
			r = finding.Strictly(j.Warnings)
		}
		r.Check = finding.WarningsCheck
		j.Checks = append(j.Checks, r)
	}

	var found bool
	if j.Headline, found = rootCause(j.Checks); !found {
		e := f.Credential
		message := fmt.Sprintf("the node %s is Ready, and its heartbeat reaches %s", e.Answer.NodeName(), e.Files.Server())
		j.Headline = finding.Result{Status: finding.Passed, Reason: finding.Ready, Message: message}
	}
	return j
}

// rootCause returns the first failure that no other failure explains, or else the first check that says why it could
// not look.
func rootCause(results []finding.Result) (_ finding.Result, found bool) {
	var explained []finding.Reason
	for _, r := range results {
		explained = append(explained, r.Explains...)
	}
	for _, r := range results {
		if r.Status == finding.Failed && !slices.Contains(explained, r.Reason) {
			return r, true
		}
	}
	for _, r := range results {
		if !r.Passes() && r.Reason != "" {
			return r, true
		}
	}
	for _, r := range results {
		if !r.Passes() {
			return undetermined("the check "+r.Check+" lacks a fact that it needs", "run doctor again"), true
		}
	}
	return finding.Result{}, false
}

// pass returns the result of a check that found nothing wrong. A report shows seen beside the check's name.
func pass(seen string) finding.Result { return finding.Result{Status: finding.Passed, Seen: seen} }

// fail returns the result of a check that found a fault.
func fail(seen string, reason finding.Reason, message string, steps ...finding.Step) finding.Result {
	return finding.Result{Status: finding.Failed, Seen: seen, Reason: reason, Message: message, Steps: steps}
}

// undetermined returns the result of a check that could not look, and that is the one to say why.
func undetermined(message string, steps ...string) finding.Result {
	r := finding.Result{Reason: finding.Undetermined, Message: message}
	for _, text := range steps {
		r.Steps = append(r.Steps, finding.OnNode(text, ""))
	}
	return r
}
