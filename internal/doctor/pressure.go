package doctor

import (
	"fmt"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// checkPressure checks that the Node reports no pressure, under which it turns new pods away.
func checkPressure(f *Facts) finding.Result {
	if !f.Credential.Authenticated() || !f.Credential.Answer.Node.Known {
		return finding.Result{}
	}
	pressures := f.Node().Pressures
	if len(pressures) == 0 {
		return pass("none")
	}
	message := []string{noderules.DescribePressures(pressures)}
	var steps []finding.Step
	for _, pressure := range pressures {
		found := f.explainPressure(pressure)
		message, steps = append(message, found.message), append(steps, found.steps...)
	}
	steps = append(steps, f.waitForPressureToEnd())
	return fail(strings.Join(pressures, ", "), finding.NodeUnderPressure, strings.Join(message, ""), steps...)
}

// explainPressure returns the end of a message, and the steps that end one kind of pressure.
func (f *Facts) explainPressure(pressure string) *cause {
	switch pressure {
	case "MemoryPressure":
		return because(f.describeThresholds("memory.available"),
			finding.OnNode("see what holds the memory", f.ifPresent("ps -eo rss,pid,comm --sort=-rss | head -n 15")),
			finding.OnNode("end or limit that, or lower the kubelet's threshold if it is too high for this node", ""))
	case "PIDPressure":
		return because(f.describeThresholds("pid.available"),
			finding.OnNode("see what has the most threads", f.ifPresent("ps -eo nlwp,pid,comm --sort=-nlwp | head -n 15")),
			finding.OnNode("end or limit that, or lower the kubelet's threshold if it is too high for this node", ""))
	}
	thresholds := f.describeThresholds("nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree")
	dir, found := f.fullestDir()
	if !found {
		return because(thresholds,
			finding.OnNode("find the file system of the kubelet or the container runtime that is nearly full", "df -h"),
			finding.OnNode("delete or move what does not belong there, or make it larger", ""))
	}
	message := fmt.Sprintf("; the fullest file system is %s, which holds %s: %s", dir.top(), dir.Holds, dir.usage())
	return because(message+thresholds, f.stepsToMakeRoom(dir)...)
}

// describeThresholds returns the end of a message, with those of the thresholds that the kubelet's files set.
func (f *Facts) describeThresholds(signals ...string) string {
	var set []string
	for _, signal := range signals {
		if config := f.Config.Value; config != nil && config.EvictionHard[signal] != "" {
			set = append(set, signal+"<"+config.EvictionHard[signal])
		}
	}
	if set == nil {
		return ""
	}
	return "; the kubelet's evictionHard has " + strings.Join(set, ", ")
}

// waitForPressureToEnd returns the last step of a repair after which the Node may still report a pressure.
func (f *Facts) waitForPressureToEnd() finding.Step {
	step := f.Credential.AdviceFacts().WaitForDoctor("7m")
	if len(f.Node().Pressures) > 0 {
		step.Text += "; by default, the kubelet reports a pressure for 5 minutes after its end"
	}
	return step
}
