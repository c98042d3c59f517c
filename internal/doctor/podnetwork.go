package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// This file is the part of the check pods that is about the network plugin's programs and configuration.

func (f *Facts) missingNetworkPrograms() *cause {
	missing, dirs := f.Pods.MissingNetworkPrograms, f.Runtime.Status.NetworkProgramDirs
	if len(missing) == 0 {
		return nil
	}
	message := fmt.Sprintf("the pods' network needs CNI programs that are not in %s: %s",
		strings.Join(dirs, " or "), strings.Join(missing, ", ")) + f.quoteFailure(f.failureWith("failed to find plugin"))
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
	if status.NetworkFault.IsEmpty() || !f.kubeletRuns() || !f.Credential.Authenticated() || !f.heartbeatIsLive() {
		return nil
	}
	message := fmt.Sprintf("%s has no network for pods: %s", f.Runtime.Name, f.quote(status.NetworkFault))
	configs := f.Pods.NetworkConfigs
	switch {
	case len(configs) == 0:
		if status.NetworkConfigDir != "" {
			message += fmt.Sprintf("; %s holds no network configuration", status.NetworkConfigDir)
		}
		return because(message, f.stepToListPods(),
			finding.OnControlPlane("if that pod is not there, install a network plugin; if it fails, read its log; "+
				"if it runs, delete it, so that a new one writes the configuration again", ""))
	case status.NetworkError.Contains("no network config found"):
		message += fmt.Sprintf("; it has not noticed %s, as happens once that directory has been removed",
			slices.Min(configs))
		return because(message, f.Runtime.stepToRestart())
	}
	return because(message+"; it cannot load the configuration: "+f.quote(status.NetworkError),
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
