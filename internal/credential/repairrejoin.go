package credential

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// PrintJoinCommand is the step that gets what a machine needs to join.
var PrintJoinCommand = onControlPlane(
	"print a join command with a new token, since one lasts a day by default", "kubeadm token create --print-join-command")

// repairChangedCA is the repair where the server's certificate is from a CA that has replaced the one in the
// kubeconfig. From the node, a rotation of the CA looks just like a cluster that was made anew.
func repairChangedCA(f RepairFacts) []report.Step {
	switch {
	case !f.IsKubeletKubeconfig:
		return notKubeletKubeconfig(f)
	case f.Distribution.Renewal != distro.ByKubeadm:
		return say("compare the kubeconfig's CA with a working node's",
			"if the CA was rotated, have the node's provisioner install the new one; "+
				"if the cluster was rebuilt, remove this node's old state and join it again")(f)
	}
	steps := []step{
		onControlPlane("look for this node: if it is listed, the CA was rotated; if not, the cluster was rebuilt",
			"kubectl get nodes"),
		onNode(fmt.Sprintf("after a rotation, copy %s from that control plane to the same path here, "+
			"run doctor again for the next steps, and stop here", distro.KubeadmCA), ""),
	}
	if f.MayHoldEtcd {
		return append(steps, onNode("after a rebuild, decide what becomes of this control plane's etcd data before "+
			"it joins again; resetting this machine deletes that data, which may be the old cluster's only copy", ""))
	}
	// kubeadm asks before it resets. A later paste must not even ask, since the node has joined by then.
	reset := f.ownCommand("check --output=line") + " | grep '^ServerUntrusted' && kubeadm reset"
	return append(steps,
		onNode("after a rebuild, reset this node, since a join fails on its old files and its port 10250; "+
			"that ends all its pods, and deletes their local data and its credential; answer y", reset),
		PrintJoinCommand,
		onNode("run that join command", ""),
		f.Wait())
}
