// Package doctor says whether a node works and, if it does not, which fault to repair first. [Gather] reads the facts,
// and [Judge] runs a list of checks on them. Each check is in a file of its own, with its repair.
package doctor

import (
	"fmt"
	"slices"
	"strings"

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

// checks is in the order of the report. Faults of one urgency are also repaired in this order.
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
	{Name: diskCheck, Run: checkDisk},
	{Name: runtimeCheck, Run: checkRuntime},
	{Name: "pressure", Run: checkPressure, Needs: finding.HeartbeatCheck},
	{Name: podsCheck, Run: checkPods},
	{Name: "kubelet-api", Run: checkKubeletAPI},
	{Name: controlPlaneCheck, Run: checkControlPlane},
}

// warnings are checks whose failure does not stop the node. The report lists only those that fail.
var warnings = []func(*Facts) finding.Result{warnOfRotationOff, warnOfOtherMachine, warnOfExpiry}

const leftOut = "left out by --skip"

// Judge runs every check, and chooses the root cause.
func Judge(f *Facts) finding.Judgement {
	if f.Credential.IsPersons() && f.Credential.Accepted() {
		return judgePersonsKubeconfig(f)
	}
	j := finding.Judgement{Warnings: slices.DeleteFunc(f.Credential.Warnings(), f.isAboutUnusedLink), Notes: notes(f)}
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
		case slices.Contains(f.Skip, check.Name):
			r = skipped(leftOut)
		case check.Needs != "" && !passed[check.Needs]:
			r = finding.Result{}
		case r.Inconclusive:
			r.Status = finding.Unknown
		}
		r.Check, passed[check.Name] = check.Name, r.Passes()
		j.Checks = append(j.Checks, r)
		j.Warnings = append(j.Warnings, r.Warnings...)
	}
	j.Warnings = mergeByReason(j.Warnings)

	byUrgency := func(a, b finding.Result) int { return f.urgency(b) - f.urgency(a) }
	causes := rootCauses(slices.SortedStableFunc(slices.Values(j.Checks), byUrgency))
	if f.Credential.Files.Options.Strict {
		var r finding.Result
		if len(causes) == 0 {
			r = finding.Strictly(j.Warnings)
		}
		r.Check = finding.WarningsCheck
		j.Checks = append(j.Checks, r)
		if r.Status == finding.Failed {
			causes = append(causes, r)
		}
	}
	if len(causes) == 0 {
		j.Headline = finding.Result{Status: finding.Passed, Reason: finding.Ready, Message: f.describeWorkingNode()}
	} else {
		j.Headline, j.Also = causes[0], causes[1:]
	}
	if f.Credential.IsPersons() {
		j.Headline.Status = finding.Unknown // What is wrong with a person's credential says nothing about a node.
	}
	return j
}

// mergeByReason joins the warnings that have one reason, since a report lists a warning's steps by its reason. A step
// that several of them have, such as a restart, comes once, after all that it is for.
func mergeByReason(warnings []finding.Result) (merged []finding.Result) {
	for _, warning := range warnings {
		i := slices.IndexFunc(merged, func(r finding.Result) bool { return r.Reason == warning.Reason })
		if i < 0 {
			merged = append(merged, warning)
			continue
		}
		comesAgain := func(step finding.Step) bool { return step.Waits || slices.Contains(warning.Steps, step) }
		merged[i].Message += "; also, " + warning.Message
		merged[i].Steps = slices.Concat(slices.DeleteFunc(slices.Clone(merged[i].Steps), comesAgain), warning.Steps)
	}
	return merged
}

// urgency is above zero for a fault in what the kubelet itself runs on, since other repairs need the kubelet to run.
// After those comes a control plane without certificates, since other repairs need its server.
func (f *Facts) urgency(r finding.Result) int {
	switch {
	case r.Reason == diskUnusable:
		return 4
	case r.Reason == finding.RuntimeNotReady:
		return 3
	case r.Reason == finding.KubeletNotRunning && f.exitCause() != nil:
		return 2
	case r.Reason == controlPlaneCertificateExpired:
		return 1
	}
	return 0
}

func (f *Facts) describeWorkingNode() string {
	e := f.Credential
	if !f.Node().Ready || !f.heartbeatIsLive() {
		return "every check passes that --skip has not left out"
	}
	return fmt.Sprintf("the node %s is Ready, and its heartbeat reaches %s", e.Answer.NodeName(), e.Files.Server())
}

// rootCauses returns the failures that nothing else explains, or else the first check that says why it could not look.
// It returns none if all checks pass.
func rootCauses(results []finding.Result) (causes []finding.Result) {
	var explained []finding.Reason
	for _, r := range results {
		explained = append(explained, r.Explains...)
	}
	for _, r := range results {
		if r.Status == finding.Failed && !slices.Contains(explained, r.Reason) {
			causes = append(causes, r)
		}
	}
	if len(causes) > 0 {
		// The node cannot work before the last repair, so an earlier one must not wait for that.
		for i := range len(causes) - 1 {
			causes[i].Steps = slices.DeleteFunc(slices.Clone(causes[i].Steps), func(s finding.Step) bool { return s.Waits })
		}
		return causes
	}
	for _, r := range results {
		if r.Status == finding.Unknown && r.Reason != "" {
			return []finding.Result{r}
		}
	}
	for _, r := range results {
		if !r.Passes() {
			const step = "run doctor again, and without --skip"
			return []finding.Result{undetermined("the check "+r.Check+" lacks a fact that it needs", step)}
		}
	}
	return nil
}

// A cause is a fault that a check has recognized, with the steps that end it.
type cause struct {
	message string
	steps   []finding.Step
}

func because(message string, steps ...finding.Step) *cause { return &cause{message, steps} }

// pass returns the result of a check that found nothing wrong. A report shows seen beside the check's name.
func pass(seen string) finding.Result { return finding.Result{Status: finding.Passed, Seen: seen} }

// fail returns the result of a check that found a fault.
func fail(seen string, reason finding.Reason, message string, steps ...finding.Step) finding.Result {
	return finding.Result{Status: finding.Failed, Seen: seen, Reason: reason, Message: message, Steps: steps}
}

// warn returns a warning, which a check adds to its result.
func warn(reason finding.Reason, message string, steps ...finding.Step) finding.Result {
	return fail("", reason, message, steps...)
}

// skipped returns the result of a check that has nothing to look at on this kind of node, and says why.
func skipped(why string) finding.Result { return finding.Result{Status: finding.Skipped, NotSeen: why} }

// unlessUnread returns r, unless that has passed without facts that it should have had. The check then could not look.
func unlessUnread(r finding.Result, unread ...string) finding.Result {
	if r.Status != finding.Passed || len(unread) == 0 {
		return r
	}
	why := strings.Join(unread, "; ")
	blocked := undetermined("no fault was found, but "+why, "repair that, and run doctor again")
	blocked.NotSeen, blocked.Warnings = why, r.Warnings
	return blocked
}

// undetermined returns the result of a check that could not look, and that is the one to say why.
func undetermined(message string, steps ...string) finding.Result {
	r := finding.Result{Reason: finding.Undetermined, Message: message}
	for _, text := range steps {
		r.Steps = append(r.Steps, finding.OnNode(text, ""))
	}
	return r
}
