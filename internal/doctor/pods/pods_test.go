package pods_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

const networkError = "failed to setup network for sandbox: "

// sandboxFails adds a pod that has failed for a minute, and last did 5 s ago.
func sandboxFails(pod, err string) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		f.Pods.Sandboxes.Failures = append(f.Pods.Sandboxes.Failures, pods.Failure{SandboxFailure: kubeletinfo.SandboxFailure{
			Namespace: "shop", Pod: pod, First: given.Now.Add(-time.Minute), Last: given.Now.Add(-5 * time.Second),
			Error: redact.Quote(err),
		}})
	}
}

func TestPods(t *testing.T) {
	fails := func(says string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{Change: given.All(changes...), Status: report.StatusFailed, Reason: report.PodsCannotStart,
			Says: says}
	}
	warns := func(says string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{Change: given.All(changes...), Status: report.StatusOK, Says: "warning: " + says}
	}
	passes := func(changes ...func(*doctor.Facts)) given.Case {
		return given.Case{Change: given.All(changes...), Status: report.StatusOK, Omits: "warning"}
	}
	noImage := func(f *doctor.Facts) { f.Pods.Sandboxes.MissingImage = "pause:3" }
	noPrograms := func(f *doctor.Facts) { f.Pods.Sandboxes.MissingNetworkPrograms = []string{"ptp"} }
	drivers := func(ofKubelet, ofRuntime string) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Kubelet.Config.Value.CgroupDriver, f.Pods.Runtime.Status.CgroupDriver = ofKubelet, ofRuntime
		}
	}
	runtimeTells := func(version string) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Pods.Sandboxes.RuntimeTellsDriver, f.Kubelet.Credential.Answer.Node.KubeletVersion = true, version
		}
	}
	noNetwork := func(loadError string, configs ...string) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			status := &f.Pods.Runtime.Status
			status.NetworkFault, status.NetworkError = redact.Quote("not ready"), redact.Quote(loadError)
			f.Pods.Sandboxes.NetworkConfigs = configs
		}
	}
	twoWorkloads := func(err string) func(*doctor.Facts) {
		return given.All(sandboxFails("web-1", err), sandboxFails("db-0", err))
	}
	started := func(ago time.Duration) func(*doctor.Facts) {
		return func(f *doctor.Facts) { f.Pods.Sandboxes.LastStart = given.Now.Add(-ago) }
	}
	startedWithNetwork := func(f *doctor.Facts) {
		f.Pods.Sandboxes.LastStartWithNetwork = given.Now.Add(-30 * time.Second)
	}
	lacks := func(file string) func(*doctor.Facts) {
		return func(f *doctor.Facts) { f.Pods.Sandboxes.Failures[0].MissingFile = file }
	}

	given.Run(t, "pods", map[string]given.Case{
		"healthy":                     passes(),
		"never visible":               {Change: given.KubeletUnseen, Status: report.StatusSkipped},
		"no runtime":                  {Change: given.RuntimeDown, Status: report.StatusBlocked},
		"no kubelet":                  {Change: given.Stopped, Status: report.StatusBlocked},
		"no network before the join":  {Change: given.All(noNetwork(""), given.NoAnswer), Status: report.StatusBlocked},
		"no network plugin":           fails("spec.nodeName=node-1", noNetwork("no network config found")),
		"network file not noticed":    fails("restart containerd", noNetwork("no network config found", "/a.conf")),
		"network file broken":         fails("correct /a.conf", noNetwork("bad JSON", "/b.conf", "/a.conf")),
		"CNI programs in no place":    fails("kubernetes-cni", noPrograms),
		"image never asked for":       warns("the sandbox (pause) image", noImage),
		"image that cannot be pulled": fails("cannot be pulled", noImage, sandboxFails("a", "failed to pull pause:3")),

		"drivers that cannot work":  fails("SystemdCgroup = true", drivers("cgroupfs", "systemd")),
		"drivers of a 1.31 kubelet": passes(drivers("cgroupfs", "systemd"), runtimeTells("v1.31.0-eks")),
		"drivers of a 1.30 kubelet": fails("", drivers("cgroupfs", "systemd"), runtimeTells("v1.30.9")),
		"drivers of a later start":  passes(drivers("cgroupfs", "systemd"), given.ConfigChanged),
		"drivers that work for now": warns("the cgroup drivers differ", drivers("systemd", "cgroupfs")),
		"drivers corrected without a restart": fails("still uses",
			drivers("systemd", "systemd"), sandboxFails("a", "expected cgroupsPath to be of format")),

		"one pod's network":       warns("a pod gets no sandbox", sandboxFails("web-1", networkError)),
		"one workload's network":  warns("a pod", sandboxFails("web-1", networkError), sandboxFails("web-2", networkError)),
		"two workloads' network":  fails("new pods get no sandbox", twoWorkloads(networkError)),
		"beside the host network": fails("", twoWorkloads(networkError), started(time.Second)),
		"while others start":      passes(twoWorkloads(networkError), startedWithNetwork),
		"their second networks":   warns("a pod", twoWorkloads(networkError+`type="multus"`)),
		"their runtime class":     passes(twoWorkloads(`no runtime for "kata" is configured`)),
		"one unknown error":       fails("", sandboxFails("web-1", "task 1f: new"), sandboxFails("db-0", "task e2a: new")),
		"two unknown errors":      warns("a pod", sandboxFails("web-1", "this"), sandboxFails("db-0", "that")),
		"no addresses":            fails("larger pod CIDR", sandboxFails("a", "no IP addresses available")),
		"a plugin's daemon":       fails("", twoWorkloads(networkError+"connection error: desc = refused")),
		"an error that has ended": passes(sandboxFails("a", "too many open files"), started(time.Second)),
		"a network that is back":  passes(twoWorkloads(networkError + "cni plugin not initialized")),
		"an old error": passes(sandboxFails("a", "too many open files"),
			func(f *doctor.Facts) { f.Pods.Sandboxes.Failures[0].Last = given.Now.Add(-time.Hour) }),
		"the plugin's file": fails("needs /run/flannel/env", sandboxFails("a", networkError), lacks("/run/flannel/env")),
		"the pod's file":    warns("a pod", sandboxFails("a", "cannot load"), lacks("/usr/bin/runsc")),
	})
}
