package doctor

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Judge runs every check, and chooses the root cause.
func (f *Facts) Judge() report.Judgement {
	e := f.Kubelet.Credential
	if e.IsUserKubeconfig() && e.Accepted() {
		return judgeUserKubeconfig(e.Files.Path)
	}
	j := f.runChecks()
	j.Notes = slices.Concat(f.Node.Notes(), f.Pods.Notes())
	causes := f.rootCauses(j.Checks)

	if e.Files.Options.Strict {
		r := report.Blocked()
		if len(causes) == 0 {
			r = report.Strictly(j.Warnings)
		}
		r.Name = report.WarningsCheck
		j.Checks = append(j.Checks, r)
		if r.Failed() {
			causes = append(causes, r)
		}
	}

	if len(causes) == 0 {
		causes = append(causes, report.AllPass(f.Node.DescribeWorking()))
	}
	j.Headline = causes[0]
	for _, other := range causes[1:] {
		j.Also = append(j.Also, other.Finding)
	}
	if e.IsUserKubeconfig() {
		j.Headline.Status = report.StatusBlocked // What is wrong with a user's credential says nothing about a node.
	}
	return j
}

// runChecks returns a judgement that has only its checks and its warnings.
func (f *Facts) runChecks() (j report.Judgement) {
	passed := map[string]bool{}
	for _, c := range f.Checks() {
		var r report.Result
		switch {
		case c.Applies != nil && !c.Applies():
			continue
		case f.skips(c.Name):
			r = report.Skip("left out by --skip")
		case c.Needs != "" && !passed[c.Needs]:
			r = report.Blocked()
		default:
			r = c.Run()
		}
		if r.Inconclusive {
			r.Status = report.StatusBlocked
		}
		r.Steps = f.Kubelet.AnnounceHook(r.Steps)
		if c.Name != "" {
			r.Name, passed[c.Name] = c.Name, r.Passes()
			j.Checks = append(j.Checks, r)
		}
		j.Warnings = append(j.Warnings, r.Warnings...)
	}
	j.Warnings = mergeByReason(j.Warnings)
	for i, warning := range j.Warnings {
		j.Warnings[i].Steps = f.Kubelet.AnnounceHook(warning.Steps)
	}
	return j
}

// mergeByReason joins the warnings that have one reason, since a report lists a warning's steps by its reason. A step
// that several of them have, such as a restart, comes once, after all that it is for.
func mergeByReason(warnings []report.Finding) (merged []report.Finding) {
	for _, warning := range warnings {
		i := slices.IndexFunc(merged, func(f report.Finding) bool { return f.Reason == warning.Reason })
		if i < 0 {
			merged = append(merged, warning)
			continue
		}
		comesAgain := func(step report.Step) bool { return step.Waits || slices.Contains(warning.Steps, step) }
		merged[i].Message += "; also, " + warning.Message
		merged[i].Steps = slices.Concat(slices.DeleteFunc(slices.Clone(merged[i].Steps), comesAgain), warning.Steps)
	}
	return merged
}

// judgeUserKubeconfig gives no verdict on a node, since every check would take that credential for the kubelet's.
func judgeUserKubeconfig(path host.Path) report.Judgement {
	j := report.Judgement{Headline: report.CouldNotLook(report.NotANode,
		fmt.Sprintf("%s is a user's kubeconfig, and doctor needs the kubelet's", path),
		repair.UseNodes(path),
		report.OnNode("to look at this machine as a node, leave out --kubeconfig", "sudo kubelet-ready doctor"))}
	for _, name := range CheckNames() {
		j.Checks = append(j.Checks, report.Result{Name: name, Status: report.StatusBlocked})
	}
	return j
}
