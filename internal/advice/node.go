package advice

import (
	"cmp"
	"fmt"
	"path"
	"strings"
)

var correctCause = onNode("correct what the message above names", "")

// doctorOr is for a fault of the node, whose cause only doctor looks for.
func doctorOr(diagnosed func(Facts) []Step) func(Facts) []Step {
	return func(f Facts) []Step {
		if f.Diagnosing {
			return diagnosed(f)
		}
		return []Step{onNode("the credential works, so look for another cause", "kubelet-ready doctor")}
	}
}

func (k Kubelet) systemctl(verb string) string {
	return fmt.Sprintf("systemctl %s %s", verb, quote(strings.TrimSuffix(cmp.Or(k.Unit, "kubelet"), ".service")))
}

var runtimeUnits = map[string]string{
	"/run/containerd/containerd.sock": "containerd",
	"/run/crio/crio.sock":             "crio",
	"/run/cri-dockerd.sock":           "cri-docker",
}

// startRuntime returns no step unless the container runtime is down.
func (k Kubelet) startRuntime() []Step {
	if k.DeadRuntime == "" {
		return nil
	}
	step := onNode("start the container runtime, since nothing listens at "+k.DeadRuntime, "")
	if unit, ok := runtimeUnits[strings.TrimPrefix(path.Clean(k.DeadRuntime), "/var")]; ok {
		step.Command = "systemctl restart " + unit
	}
	return []Step{step}
}

func stoppedKubelet(f Facts) []Step {
	steps := f.Kubelet.startRuntime()
	if f.Kubelet.Masked {
		steps = append(steps, onNode("let systemd start the kubelet, unless it was masked on purpose", f.Kubelet.systemctl("unmask")))
	}
	return append(steps, onNode("start the kubelet", f.Kubelet.systemctl("start")))
}

func failingKubelet(f Facts) []Step {
	if steps := f.Kubelet.startRuntime(); steps != nil {
		return append(steps, f.restart())
	}
	return []Step{onNode("correct what the message above names; the kubelet's log has more", f.Distribution.Log), f.restart()}
}

func wrongName(f Facts) []Step {
	if f.Kubelet.NameOverridden {
		return f.afterEdit(fmt.Sprintf("set --hostname-override=%s in %s", f.NodeName, cmp.Or(f.Kubelet.NameFile, "the kubelet's unit")))
	}
	text := fmt.Sprintf("give the host its name back, or else add --hostname-override=%s to the kubelet's flags; the credential needs no repair", f.NodeName)
	return []Step{onNode(text, "hostnamectl set-hostname "+quote(f.NodeName)), f.restart()}
}

// afterEdit is for a change to the kubelet's unit, or to a file that the unit reads.
func (f Facts) afterEdit(edit string) []Step {
	return []Step{onNode(edit, ""), onNode("let systemd read that", "systemctl daemon-reload"), f.restart()}
}

// seeKubelet returns no step where the kubelet is known to run.
func (f Facts) seeKubelet() []Step {
	if f.Kubelet.Unit != "" {
		return nil
	}
	return []Step{onNode("check that the kubelet is running, and read its log", f.Distribution.Log)}
}

func unregistered(f Facts) []Step {
	return append(f.seeKubelet(), onNode("restart the kubelet, which registers its Node only as it starts", f.Distribution.Restart))
}

func silentKubelet(f Facts) []Step {
	return []Step{f.readLog(), onNode("restart the kubelet, which may be stuck, or hold an older credential", f.Distribution.Restart)}
}

func unreadyNode(f Facts) []Step {
	if steps := f.Kubelet.startRuntime(); steps != nil {
		return steps
	}
	return []Step{onNode("the credential and the kubelet work, so correct what the message above names; the kubelet's log has more", f.Distribution.Log)}
}

func unreachableServer(f Facts) []Step {
	const untested = "the server did not answer, so the credential could not be tested: "
	switch {
	case f.Proxy == "":
		return []Step{onNode(untested+"check that the API server is up, and the route, DNS and firewall on the way", "")}
	case f.Kubelet.Unit == "":
		return []Step{onNode(untested+"check the proxy and the API server, and whether NO_PROXY should hold "+f.ServerHost, "")}
	}
	where := cmp.Or(f.Kubelet.ProxyFile, "the kubelet's environment")
	return f.afterEdit(fmt.Sprintf("repair the proxy %s, or go around it: add %s to NO_PROXY in %s", f.Proxy, f.ServerHost, where))
}

func ignoredProxyURL(f Facts) []Step {
	return f.afterEdit("set HTTPS_PROXY in the kubelet's unit to the kubeconfig's proxy-url")
}

func refusedLoopback(f Facts) []Step {
	if d := f.Distribution; d.Name != "" && !d.UsesKubeletService() {
		return []Step{onNode(fmt.Sprintf("read the log of %s, which should serve that address on this node", d.Name), d.Log), onNode("restart it", d.Restart)}
	}
	return []Step{onNode("that address is on this node, so start what should listen there: "+
		"on a worker, its own load balancer, such as an nginx or haproxy static pod; on a control plane, its API server", "")}
}
