package pods

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is the part of the check pods that is about the CNI plugins and their configuration.

// awaitsNetworkPlugin reports whether the Node is so new that the pod of its network plugin may not have started.
func (f *Facts) awaitsNetworkPlugin() bool {
	e := f.Kubelet.Credential
	isNew := f.Kubelet.Runs() && e.Node().IsNew(e.Now.Add(-e.Clock().Skew))
	return isNew && !f.Runtime.Status.NetworkFault.IsEmpty() && len(f.Sandboxes.NetworkConfigs) == 0
}

func (f *Facts) missingNetworkPrograms() *report.Finding {
	missing, dirs := f.Sandboxes.MissingNetworkPrograms, f.Runtime.Status.NetworkProgramDirs
	if len(missing) == 0 {
		return nil
	}
	message := fmt.Sprintf("the pod network needs CNI plugins that are not in %s: %s",
		strings.Join(dirs, " or "), strings.Join(missing, ", ")) + f.quoteFailure(f.failureWith(noCNIPlugin))
	if f.Sandboxes.NetworkConfigsDropped {
		message += fmt.Sprintf("; no file in %s names them any more, and %s has not noticed that",
			f.Runtime.Status.NetworkConfigDir, f.Runtime.Name)
		return report.Because(message, f.Runtime.stepToRestart())
	}
	if f.Sandboxes.NetworkProgramsAt == "" {
		return report.Because(message, report.OnNode("reinstall them: the standard ones come in a package such as "+
			"kubernetes-cni, and a network plugin's own are put there when its pod starts", ""), f.stepToListPods())
	}
	command := []string{"install -D --compare --backup=numbered -t", report.ShellQuote(dirs[0])}
	for _, program := range missing {
		command = append(command, report.ShellQuote(path.Join(f.Sandboxes.NetworkProgramsAt, program)))
	}
	text := fmt.Sprintf("copy them from %s, which has them", f.Sandboxes.NetworkProgramsAt)
	return report.Because(message, report.OnNode(text, strings.Join(command, " ")))
}

// networkNotReady waits for a heartbeat, since a network plugin is often a pod, which comes only after that.
func (f *Facts) networkNotReady() *report.Finding {
	k, status := f.Kubelet, f.Runtime.Status
	if status.NetworkFault.IsEmpty() || !k.Runs() || !k.Credential.Authenticated() || !k.HeartbeatIsLive() {
		return nil
	}
	message := fmt.Sprintf("%s's CNI network is not ready: %s", f.Runtime.Name, f.Kubelet.Quote(status.NetworkFault))
	configs := f.Sandboxes.NetworkConfigs
	switch {
	case len(configs) == 0:
		if status.NetworkConfigDir != "" {
			message += fmt.Sprintf("; %s holds no CNI configuration", status.NetworkConfigDir)
		}
		return report.Because(message, f.stepToListPods(),
			report.OnControlPlane("if that pod is not there, install a network plugin; if it fails, read its log; "+
				"if it runs, delete it, so that a new one writes the configuration again", ""))
	case status.NetworkError.IsEmpty() && status.NetworkFault.Matches(regexp.MustCompile(pluginLacksStatus)):
		message += fmt.Sprintf("; %s has the cniVersion %s, for which each plugin is asked for its status, "+
			"and one is too old for that", slices.Min(configs), status.NetworkVersion)
		return report.Because(message,
			report.OnNode("upgrade the CNI plugins, or set cniVersion to 1.0.0 in whatever writes that file", ""))
	case status.NetworkError.IsEmpty():
		return report.Because(message+"; that is the status which a plugin gives of itself", f.stepToListPods(),
			report.OnControlPlane("read that pod's log, and repair what the plugin lacks", ""))
	case status.NetworkError.Contains(noCNIConfig):
		message += fmt.Sprintf("; it has not noticed %s, as happens once that directory has been removed",
			slices.Min(configs))
		return report.Because(message, f.Runtime.stepToRestart())
	}
	return report.Because(message+"; it cannot load the configuration: "+f.Kubelet.Quote(status.NetworkError),
		report.OnNode(fmt.Sprintf("correct %s, or delete the network plugin's pod so that a new one writes it again",
			slices.Min(configs)), ""))
}

// slowPlugin proves nothing, since a plugin may wait for something that only one pod asks for.
func (f *Facts) slowPlugin() *report.Finding {
	plugin, now := f.Sandboxes.SlowPlugin, f.Kubelet.Now()
	if plugin.PID == 0 {
		return nil
	}
	message := fmt.Sprintf("the CNI plugin %s, the process %d, began to set a pod's network up %s, and has not finished",
		plugin.Name, plugin.PID, report.Ago(now.Add(-plugin.Age), now))
	return report.Because(message, f.stepToListPods(),
		report.OnControlPlane("read that pod's log, since a plugin usually waits for it", ""), f.startPodStep())
}

func (f *Facts) stepToListPods() report.Step {
	command := "kubectl get pods --all-namespaces -o wide"
	if f.Kubelet.Credential.Authenticated() {
		command += " --field-selector spec.nodeName=" + report.ShellQuote(f.Kubelet.Credential.Answer.NodeName())
	}
	return report.OnControlPlane("find the network plugin's pod on this node", command)
}
