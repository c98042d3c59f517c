package pods

import (
	"fmt"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// checkPressure checks that the Node reports no pressure, under which it turns new pods away.
func (f *Facts) checkPressure() report.Result {
	if !f.Kubelet.Credential.Authenticated() || !f.Kubelet.Credential.Answer.Node.Known {
		return report.Blocked()
	}
	pressures := f.Kubelet.Credential.Node().Pressures
	if len(pressures) == 0 {
		return report.Pass("none")
	}
	message := []string{f.Kubelet.Credential.Node().DescribePressures()}
	var steps []report.Step
	for _, pressure := range pressures {
		found := f.explainPressure(pressure)
		message, steps = append(message, found.Message), append(steps, found.Steps...)
	}
	steps = append(steps, f.Disk.WaitForPressureToEnd())
	return report.Fail(strings.Join(pressures, ", "), report.NodeUnderPressure, strings.Join(message, ""), steps...)
}

// explainPressure returns the end of a message, and the steps that end one kind of pressure.
func (f *Facts) explainPressure(pressure string) *report.Finding {
	switch pressure {
	case "MemoryPressure":
		return report.Because(f.describeThresholds("memory.available"),
			report.OnNode("see what holds the memory",
				f.Kubelet.Host.IfInstalled("ps -eo rss,pid,comm --sort=-rss | head -n 15")),
			report.OnNode("end or limit that, or lower the kubelet's threshold if it is too high for this node", ""))
	case "PIDPressure":
		return report.Because(f.describeThresholds("pid.available"),
			report.OnNode("see what has the most threads",
				f.Kubelet.Host.IfInstalled("ps -eo nlwp,pid,comm --sort=-nlwp | head -n 15")),
			report.OnNode("end or limit that, or lower the kubelet's threshold if it is too high for this node", ""))
	}
	thresholds := f.describeThresholds("nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree")
	dir, found := f.Disk.FullestDir()
	if !found {
		return report.Because(thresholds,
			report.OnNode("find the file system of the kubelet or the container runtime that is nearly full", "df -h"),
			report.OnNode("delete or move what does not belong there, or make it larger", ""))
	}
	message := fmt.Sprintf("; the fullest file system is %s, which holds %s: %s", dir.MountPoint(), dir.Holds, dir.Usage())
	return report.Because(message+thresholds, f.Disk.StepsToMakeRoom(dir)...)
}

// describeThresholds returns the end of a message, with those of the thresholds that the kubelet's files set.
func (f *Facts) describeThresholds(signals ...string) string {
	var set []string
	for _, signal := range signals {
		if config := f.Kubelet.Config.Value; config != nil && config.EvictionHard[signal] != "" {
			set = append(set, signal+"<"+config.EvictionHard[signal])
		}
	}
	if set == nil {
		return ""
	}
	return "; the kubelet's evictionHard has " + strings.Join(set, ", ")
}
