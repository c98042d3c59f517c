package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const (
	podsCheck                      = "pods"
	podsCannotStart finding.Reason = "PodsCannotStart"
)

// checkPods checks that nothing of the node's own keeps a new pod from its sandbox.
func checkPods(f *Facts) finding.Result {
	switch {
	case f.Runtime == nil:
		return f.withoutRuntime()
	case f.Runtime.Err != nil:
		return finding.Result{}
	}
	proofs := []func() *cause{
		f.missingProgram, f.missingImage, f.driversThatCannotWork, f.missingNetworkPrograms, f.networkNotReady,
		f.failureOfTheNode,
	}
	for _, proof := range proofs {
		if found := proof(); found != nil {
			r := fail("", podsCannotStart, found.message, f.thenWait(found.steps...)...)
			if f.Runtime.Status.NetworkFault != "" {
				r.Explains = []finding.Reason{finding.NodeNotReady}
			}
			return r
		}
	}
	if !f.kubeletRuns() || f.Runtime.Status.NetworkFault != "" {
		return finding.Result{}
	}

	r := pass(fmt.Sprintf("%d running", f.Pods.Running.Value))
	if err := f.Pods.Running.Err; err != nil {
		r.Seen, r.NotSeen = "", "the container runtime did not list its sandboxes: "+f.withoutSecrets(err.Error())
	} else if f.Log.Err != nil {
		r.NotSeen = f.describeLogErr()
	}
	for _, suspicion := range []func() *cause{f.unprovenFailure, f.imageYetToBePulled, f.driversThatDiffer} {
		if found := suspicion(); found != nil && r.Warning == nil {
			r.Warning = warn(podsCannotStart, found.message, found.steps...)
		}
	}
	return r
}

func (f *Facts) describeLogErr() string {
	return "the kubelet's log cannot be read: " + f.Log.Err.Error()
}

// failureWith returns the latest failure whose error holds the text, or nil.
func (f *Facts) failureWith(text string) *Failure {
	for _, failure := range f.Pods.Failures {
		if strings.Contains(failure.Error, text) {
			return &failure
		}
	}
	return nil
}

// quote returns the end of a message, with the failure's error. It returns "" for nil.
func (failure *Failure) quote() string {
	if failure == nil {
		return ""
	}
	return fmt.Sprintf("; for the pod %s/%s, the kubelet says: %s", failure.Namespace, failure.Pod, failure.Quote)
}

func (f *Facts) missingProgram() *cause {
	program := f.Pods.MissingProgram
	if program == "" {
		return nil
	}
	message := fmt.Sprintf("%s runs every pod with %s, which is missing or may not be executed", f.Runtime.Name, program)
	return because(message+f.failureWith(path.Base(program)).quote(),
		finding.OnNode(fmt.Sprintf("install %s again, and let it be executed", program), ""))
}

// missingImage needs a failed pull, since a runtime pulls the image for the first pod that needs it.
func (f *Facts) missingImage() *cause {
	image := f.Pods.MissingImage
	failure := f.failureWith(image)
	if image == "" || failure == nil {
		return nil
	}
	message := fmt.Sprintf("the sandbox image %s, which every pod needs, is not on the node and cannot be pulled", image)
	return because(message+failure.quote(), f.stepsToGetImage()...)
}

func (f *Facts) imageYetToBePulled() *cause {
	if f.Pods.MissingImage == "" {
		return nil
	}
	message := fmt.Sprintf("the sandbox image %s is not on the node, so the next pod starts only if it can be pulled",
		f.Pods.MissingImage)
	return because(message, f.stepsToGetImage()...)
}

func (f *Facts) stepsToGetImage() []finding.Step {
	r, text := f.Runtime, "let the node reach that image's registry"
	if file := r.Config.Value.File; file != "" {
		text += fmt.Sprintf(", or name a sandbox image that it can pull in %s and restart %s", file, r.Name)
	}
	if r.Name == "containerd" && f.ifPresent("ctr") != "" {
		text += fmt.Sprintf(", or import the image from an archive with ctr -a %s -n k8s.io images import", r.Socket)
	}
	return []finding.Step{finding.OnNode(text, "")}
}

// driversThatCannotWork is about the pair of cgroup drivers with which runc refuses every sandbox.
func (f *Facts) driversThatCannotWork() *cause {
	failure := f.failureWith("expected cgroupsPath to be of format")
	bySettings := f.Pods.DriversDiffer && !f.configIsNewer()
	switch {
	case f.Runtime.Status.CgroupDriver != "systemd" || (!bySettings && failure == nil):
		return nil
	case f.Config.Value.CgroupDriver == "systemd":
		return because("the kubelet still uses the cgroup driver cgroupfs, though its files now say systemd"+
			failure.quote(), f.stepToRestartKubelet())
	}
	edit := fmt.Sprintf("set %s to systemd", f.Config.Value.Place("cgroupDriver"))
	return because(f.describeDrivers("cgroupfs", true)+failure.quote(), finding.OnNode(edit, ""), f.stepToRestartKubelet())
}

// driversThatDiffer is about the other pair, with which pods do start.
func (f *Facts) driversThatDiffer() *cause {
	if !f.Pods.DriversDiffer || f.Runtime.Status.CgroupDriver != "cgroupfs" {
		return nil
	}
	return because(f.describeDrivers("systemd", false)+", so pods may be ended again and again",
		finding.OnNode("set SystemdCgroup = true in the options of containerd's runtime runc", ""), f.Runtime.stepToRestart())
}

func (f *Facts) describeDrivers(ofKubelet string, systemdCgroup bool) string {
	return fmt.Sprintf("the cgroup drivers differ: %s is %s, and containerd has SystemdCgroup = %t in %s",
		f.Config.Value.Place("cgroupDriver"), ofKubelet, systemdCgroup, f.Runtime.Config.Value.File)
}

func (f *Facts) missingNetworkPrograms() *cause {
	missing, dirs := f.Pods.MissingNetworkPrograms, f.Runtime.Status.NetworkProgramDirs
	if len(missing) == 0 {
		return nil
	}
	message := fmt.Sprintf("the pods' network needs CNI programs that are not in %s: %s",
		strings.Join(dirs, " or "), strings.Join(missing, ", ")) + f.failureWith("failed to find plugin").quote()
	if f.Pods.NetworkProgramsAt == "" {
		return because(message, finding.OnNode("install them again: the standard ones come in a package such as "+
			"kubernetes-cni, and a network plugin's own are put there when its pod starts", ""), f.stepToListPods())
	}
	command := []string{"install -D --compare --backup=numbered -t", advice.Quote(dirs[0])}
	for _, program := range missing {
		command = append(command, advice.Quote(path.Join(f.Pods.NetworkProgramsAt, program)))
	}
	text := fmt.Sprintf("copy them from %s, which has them", f.Pods.NetworkProgramsAt)
	return because(message, finding.OnNode(text, strings.Join(command, " ")))
}

// networkNotReady waits for a heartbeat, since a network plugin is often a pod, which comes only after that.
func (f *Facts) networkNotReady() *cause {
	status := f.Runtime.Status
	if status.NetworkFault == "" || !f.kubeletRuns() || !f.Credential.Authenticated() || !f.heartbeatIsLive() {
		return nil
	}
	message := fmt.Sprintf("%s has no network for pods: %s", f.Runtime.Name, status.NetworkFault)
	configs := f.Pods.NetworkConfigs
	switch {
	case len(configs) == 0:
		if status.NetworkConfigDir != "" {
			message += fmt.Sprintf("; %s holds no network configuration", status.NetworkConfigDir)
		}
		return because(message, f.stepToListPods(),
			finding.OnControlPlane("if that pod is not there, install a network plugin; if it fails, read its log; "+
				"if it runs, delete it, so that a new one writes the configuration again", ""))
	case strings.Contains(status.NetworkError, "no network config found"):
		message += fmt.Sprintf("; it has not noticed %s, as happens once that directory has been removed",
			slices.Min(configs))
		return because(message, f.Runtime.stepToRestart())
	}
	return because(message+"; it cannot load the configuration: "+status.NetworkError,
		finding.OnNode(fmt.Sprintf("correct %s, or delete the network plugin's pod so that a new one writes it again",
			slices.Min(configs)), ""))
}

func (f *Facts) stepToListPods() finding.Step {
	command := "kubectl get pods --all-namespaces -o wide"
	if f.Credential.Authenticated() {
		command += " --field-selector spec.nodeName=" + advice.Quote(f.Credential.Answer.NodeName())
	}
	return finding.OnControlPlane("find the network plugin's pod on this node", command)
}
