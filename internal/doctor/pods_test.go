package doctor

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

const networkError = "failed to setup network for sandbox: "

// sandboxFails adds a pod that has failed for a minute, and last did 5 s ago.
func sandboxFails(pod, err string) func(*Facts) {
	return func(f *Facts) {
		f.Pods.Failures = append(f.Pods.Failures, Failure{SandboxFailure: kubelet.SandboxFailure{
			Namespace: "shop", Pod: pod, First: now.Add(-time.Minute), Last: now.Add(-5 * time.Second),
			Error: redact.Quote(err),
		}})
	}
}

func TestPods(t *testing.T) {
	fails := func(says string, changes ...func(*Facts)) testCase {
		return testCase{change: all(changes...), status: finding.Failed, reason: finding.PodsCannotStart, says: says}
	}
	warns := func(says string, changes ...func(*Facts)) testCase {
		return testCase{change: all(changes...), status: finding.Passed, says: "warning: " + says}
	}
	passes := func(changes ...func(*Facts)) testCase {
		return testCase{change: all(changes...), status: finding.Passed, omits: "warning"}
	}
	noImage := func(f *Facts) { f.Pods.MissingImage = "pause:3" }
	noPrograms := func(f *Facts) { f.Pods.MissingNetworkPrograms = []string{"ptp"} }
	drivers := func(ofKubelet, ofRuntime string) func(*Facts) {
		return func(f *Facts) {
			f.Config.Value.CgroupDriver, f.Runtime.Status.CgroupDriver = ofKubelet, ofRuntime
		}
	}
	runtimeTells := func(version string) func(*Facts) {
		return func(f *Facts) { f.Pods.RuntimeTellsDriver, f.Credential.Answer.Node.KubeletVersion = true, version }
	}
	noNetwork := func(loadError string, configs ...string) func(*Facts) {
		return func(f *Facts) {
			f.Runtime.Status.NetworkFault, f.Runtime.Status.NetworkError = redact.Quote("not ready"), redact.Quote(loadError)
			f.Pods.NetworkConfigs = configs
		}
	}
	twoWorkloads := func(err string) func(*Facts) { return all(sandboxFails("web-1", err), sandboxFails("db-0", err)) }
	started := func(ago time.Duration) func(*Facts) { return func(f *Facts) { f.Pods.LastStart = now.Add(-ago) } }
	startedWithNetwork := func(f *Facts) { f.Pods.LastStartWithNetwork = now.Add(-30 * time.Second) }
	lacks := func(file string) func(*Facts) { return func(f *Facts) { f.Pods.Failures[0].MissingFile = file } }

	testCheck(t, checkPods, map[string]testCase{
		"healthy":                     passes(),
		"never visible":               {change: kubeletUnseen, status: finding.Skipped},
		"no runtime":                  {change: runtimeDown, status: finding.Unknown},
		"no kubelet":                  {change: stopped, status: finding.Unknown},
		"no network before the join":  {change: all(noNetwork(""), noAnswer), status: finding.Unknown},
		"no network plugin":           fails("spec.nodeName=node-1", noNetwork("no network config found")),
		"network file not noticed":    fails("restart containerd", noNetwork("no network config found", "/a.conf")),
		"network file broken":         fails("correct /a.conf", noNetwork("bad JSON", "/b.conf", "/a.conf")),
		"CNI programs in no place":    fails("kubernetes-cni", noPrograms),
		"image never asked for":       warns("the sandbox image", noImage),
		"image that cannot be pulled": fails("cannot be pulled", noImage, sandboxFails("a", "failed to pull pause:3")),

		"drivers that cannot work":  fails("SystemdCgroup = true", drivers("cgroupfs", "systemd")),
		"drivers of a 1.31 kubelet": passes(drivers("cgroupfs", "systemd"), runtimeTells("v1.31.0-eks")),
		"drivers of a 1.30 kubelet": fails("", drivers("cgroupfs", "systemd"), runtimeTells("v1.30.9")),
		"drivers of a later start":  passes(drivers("cgroupfs", "systemd"), configChanged),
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
		"no addresses":            fails("larger range", sandboxFails("a", "no IP addresses available")),
		"a plugin's daemon":       fails("", twoWorkloads(networkError+"connection error: desc = refused")),
		"an error that has ended": passes(sandboxFails("a", "too many open files"), started(time.Second)),
		"a network that is back":  passes(twoWorkloads(networkError + "cni plugin not initialized")),
		"an old error": passes(sandboxFails("a", "too many open files"),
			func(f *Facts) { f.Pods.Failures[0].Last = now.Add(-time.Hour) }),
		"the plugin's file": fails("needs /run/flannel/env", sandboxFails("a", networkError), lacks("/run/flannel/env")),
		"the pod's file":    warns("a pod", sandboxFails("a", "cannot load"), lacks("/usr/bin/runsc")),
	})
}
