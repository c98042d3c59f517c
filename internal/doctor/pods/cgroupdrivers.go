package pods

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is the part of the check pods that is about the cgroup drivers of the kubelet and of containerd.

// driversDiffer reports whether the kubelet goes by a setting that names another cgroup driver than the runtime's.
func (f *Facts) driversDiffer() bool {
	ours, theirs := f.Kubelet.Config.Value.CgroupDriver, f.Runtime.Status.CgroupDriver
	var minor int
	_, err := fmt.Sscanf(f.Kubelet.Credential.Node().KubeletVersion, "v1.%d", &minor)
	mayAskRuntime := err != nil || minor >= 31
	goesBySetting := !f.Sandboxes.RuntimeTellsDriver || !mayAskRuntime
	return ours != "" && theirs != "" && ours != theirs && goesBySetting
}

// driversThatCannotWork is about the pair of cgroup drivers with which runc refuses every sandbox.
func (f *Facts) driversThatCannotWork() *report.Finding {
	failure := f.failureWith(wrongCgroupDriver)
	bySettings := f.driversDiffer() && !f.Kubelet.ConfigIsNewer()
	switch {
	case f.Runtime.Status.CgroupDriver != "systemd" || (!bySettings && failure == nil):
		return nil
	case f.Kubelet.Config.Value.CgroupDriver == "systemd":
		return report.Because("the kubelet still uses the cgroup driver cgroupfs, though its files now say systemd"+
			f.quoteFailure(failure), f.Kubelet.RestartStep())
	}
	edit := fmt.Sprintf("set %s to systemd", f.Kubelet.Config.Value.Place("cgroupDriver"))
	return report.Because(f.describeDrivers("cgroupfs", true)+f.quoteFailure(failure),
		report.OnNode(edit, ""), f.Kubelet.RestartStep())
}

// driversThatEndPods is about the other pair, with which pods do start.
func (f *Facts) driversThatEndPods() *report.Finding {
	if !f.driversDiffer() || f.Runtime.Status.CgroupDriver != "cgroupfs" {
		return nil
	}
	return report.Because(f.describeDrivers("systemd", false)+", so pods may keep restarting",
		report.OnNode("set SystemdCgroup = true for the runtime runc, in "+
			f.Runtime.placeOf(f.Runtime.Config.Value.File), ""),
		f.Runtime.stepToRestart())
}

func (f *Facts) describeDrivers(ofKubelet string, systemdCgroup bool) string {
	return fmt.Sprintf("the cgroup drivers differ: %s is %s, and containerd has SystemdCgroup = %t in %s",
		f.Kubelet.Config.Value.Place("cgroupDriver"), ofKubelet, systemdCgroup, f.Runtime.Config.Value.File)
}
