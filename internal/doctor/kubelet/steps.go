package kubelet

import (
	"regexp"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// RestartStep returns the step that restarts the kubelet.
func (f *Facts) RestartStep() report.Step {
	return report.OnNode("restart the kubelet", f.Distro().Restart)
}

// WaitStep returns the step that waits until the node has a heartbeat and is Ready.
func (f *Facts) WaitStep() report.Step { return f.Credential.RepairFacts().Wait() }

// Restart returns the steps that restart the kubelet, and wait until the node works. The text is that of the first.
func (f *Facts) Restart(text string) []report.Step { return f.Credential.RepairFacts().Restart(text) }

// ThenRestart returns the steps, followed by those of Restart.
func (f *Facts) ThenRestart(steps ...report.Step) []report.Step {
	return f.Credential.RepairFacts().ThenRestart(steps...)
}

// ThenWaitForDoctor returns the steps, followed by a wait that lasts until doctor is green. A Ready Node is not enough
// after the faults for which it is used.
func (f *Facts) ThenWaitForDoctor(steps ...report.Step) []report.Step {
	return append(steps, f.Credential.RepairFacts().WaitForDoctor("2m"))
}

// EditUnit returns the steps of a change to the kubelet's unit, or to a file that the unit reads.
func (f *Facts) EditUnit(edit string) []report.Step {
	return f.ThenRestart(report.OnNode(edit, ""), check.ReloadSystemd)
}

// AnnounceHook returns the steps, in which each that starts the kubelet says that its hook makes it block.
func (f *Facts) AnnounceHook(steps []report.Step) []report.Step {
	if k := f.Process.Value; k == nil || !k.HasHook {
		return steps
	}
	startsKubelet := regexp.MustCompile(`systemctl .*(start|--now) kubelet\b`)
	steps = slices.Clone(steps)
	for i, step := range steps {
		if startsKubelet.MatchString(step.Command) {
			steps[i].Text += "; its kubelet-ready hook may block this command for a minute"
		}
	}
	return steps
}
