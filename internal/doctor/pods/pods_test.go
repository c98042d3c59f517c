package pods_test

import (
	"errors"
	"fmt"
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

// sandboxFails adds a plain pod that has failed for a minute, and last did 5 s ago.
func sandboxFails(err string) func(*doctor.Facts) { return failsWith(pods.Spec{}, err) }

func riskyPodFails(err string) func(*doctor.Facts) {
	return failsWith(pods.Spec{OwnRisk: "sysctls"}, err)
}

func failsWith(spec pods.Spec, err string) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		uid := fmt.Sprint(len(f.Pods.Sandboxes.Failures))
		f.Pods.Sandboxes.Failures = append(f.Pods.Sandboxes.Failures, kubeletinfo.SandboxFailure{
			Namespace: "shop", Pod: "web", UID: uid, First: given.Now.Add(-time.Minute), Last: given.Now.Add(-5 * time.Second),
			Error: redact.Quote(err),
		})
		if f.Pods.Specs.Value == nil {
			f.Pods.Specs.Value = map[string]pods.Spec{}
		}
		f.Pods.Specs.Value[uid] = spec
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
	startedOnHost := func(f *doctor.Facts) { f.Pods.Sandboxes.LastStart = given.Now }
	started := func(ago time.Duration) func(*doctor.Facts) {
		return func(f *doctor.Facts) { f.Pods.Sandboxes.LastStartWithNetwork = given.Now.Add(-ago) }
	}
	noHosts := func(f *doctor.Facts) { f.Pods.Sandboxes.MissingFiles = []string{"/etc/hosts"} }
	const noAddress, reserved = "no IP addresses available", "failed to reserve sandbox name"

	given.Run(t, "pods", map[string]given.Case{
		"healthy":                     passes(),
		"never visible":               {Change: given.KubeletUnseen, Status: report.StatusSkipped},
		"no runtime":                  {Change: given.RuntimeDown, Status: report.StatusBlocked},
		"no kubelet":                  {Change: given.Stopped, Status: report.StatusBlocked},
		"no network before the join":  {Change: given.All(noNetwork(""), given.NoAnswer), Status: report.StatusBlocked},
		"no network plugin":           fails("spec.nodeName=node-1", noNetwork("no network config found")),
		"network file not noticed":    fails("restart containerd", noNetwork("no network config found", "/a.conf")),
		"network file broken":         fails("correct /a.conf", noNetwork("bad JSON", "/b.conf", "/a.conf")),
		"plugin that is down":         fails("status which a plugin gives", noNetwork("", "/a.conf")),
		"CNI programs in no place":    fails("kubernetes-cni", noPrograms),
		"image never asked for":       warns("the sandbox (pause) image", noImage),
		"image that cannot be pulled": fails("cannot be pulled", noImage, sandboxFails("failed to pull pause:3")),

		"drivers that cannot work":  fails("SystemdCgroup = true", drivers("cgroupfs", "systemd")),
		"drivers of a 1.31 kubelet": passes(drivers("cgroupfs", "systemd"), runtimeTells("v1.31.0-eks")),
		"drivers of a 1.30 kubelet": fails("", drivers("cgroupfs", "systemd"), runtimeTells("v1.30.9")),
		"drivers of a later start":  passes(drivers("cgroupfs", "systemd"), given.ConfigChanged),
		"drivers that work for now": warns("the cgroup drivers differ", drivers("systemd", "cgroupfs")),
		"drivers corrected without a restart": fails("still uses",
			drivers("systemd", "systemd"), sandboxFails("expected cgroupsPath to be of format")),

		"a risky pod's words about the drivers": warns("a pod",
			drivers("systemd", "systemd"), riskyPodFails("expected cgroupsPath to be of format")),
		"a risky pod's words about the image": warns("a pod", noImage, riskyPodFails("level: failed to pull pause:3")),
		"a risky pod at the image's stage": fails("cannot be pulled",
			noImage, riskyPodFails(`failed to get sandbox image "pause:3"`)),
		"a network plugin's own pod on a new node, in the words of containerd 2.3": fails("cannot be pulled",
			noImage, noNetwork("no network config found"), riskyPodFails(`failed to pull image "pause:3": not found`)),

		"a plain pod's network":    fails("network plugin's pod", sandboxFails(networkError)),
		"any error of a plain pod": fails("nodes node-1 --start-pod", sandboxFails("sysctl")),
		"no addresses":             fails("larger pod CIDR", sandboxFails(noAddress)),
		"beside a risky pod": fails("larger pod CIDR",
			riskyPodFails("too many open files"), sandboxFails(noAddress)),
		"one has started, and it fails again": fails("", sandboxFails(noAddress), started(30*time.Second)),
		"beside the host network":             fails("", sandboxFails(networkError), startedOnHost),
		"one has started since":               passes(sandboxFails(noAddress), started(time.Second)),
		"on the host network":                 passes(failsWith(pods.Spec{HostNetwork: true}, "error"), startedOnHost),
		"it is being deleted":                 passes(failsWith(pods.Spec{IsOver: true}, "context canceled")),
		"its first try hangs":                 fails("an earlier try", sandboxFails(reserved)),
		"others start while its first hangs":  passes(sandboxFails(reserved), started(30*time.Second)),
		"it has missed a restart of the runtime": passes(sandboxFails("connection error: no such file"),
			func(f *doctor.Facts) { f.Pods.Runtime.Process.Age = time.Minute }),
		"an old error": passes(sandboxFails(noAddress),
			func(f *doctor.Facts) { f.Pods.Sandboxes.Failures[0].Last = given.Now.Add(-time.Hour) }),
		"an error from before the runtime's start": passes(sandboxFails("connection error"),
			func(f *doctor.Facts) { f.Pods.Runtime.Process.Age = time.Second }),

		"a risky pod": {
			Change: given.All(riskyPodFails(noAddress), riskyPodFails(noAddress)), Status: report.StatusOK,
			Says: "or that pod's own sysctls", Omits: "CIDR",
		},
		"a risky pod while others start":     passes(riskyPodFails(noAddress), started(30*time.Second)),
		"a risky pod and a fact of the host": fails("restore /etc/hosts", riskyPodFails("open /etc/hosts"), noHosts),
		"a spec that cannot be read": {
			Change: given.All(sandboxFails(noAddress),
				func(f *doctor.Facts) { f.Pods.Specs.Value, f.Pods.Specs.Err = nil, errors.New("reset") }),
			Status: report.StatusBlocked, Reason: report.Undetermined, Says: "cannot be read: reset",
		},
	})
}
