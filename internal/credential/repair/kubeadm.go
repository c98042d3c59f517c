package repair

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

var (
	createToken = onControlPlane("make a bootstrap token that lasts 15 minutes", "kubeadm token create --ttl 15m")
	deleteToken = onControlPlane("once that has worked, delete the token", "kubeadm token delete TOKEN")
)

// withBootstrapToken lets the kubelet ask for a certificate as it did when it
// joined. The bootstrap kubeconfig is a copy of its own, because the kubelet
// takes the server's address from there, and must keep its load balancer.
func (f Facts) withBootstrapToken(makeRoom []step) []step {
	const copyText = "copy the kubeconfig for a bootstrap, with that token in place of TOKEN"
	return slices.Concat(
		[]step{createToken, onNode(copyText, copyWithToken(f.Kubeconfig, f.BootstrapPlace))},
		ifBootstrapWorks(f.BootstrapPlace, makeRoom),
		f.restartAndRemove(f.BootstrapPlace))
}

// restartAndRemove returns the steps that use a bootstrap token, and leave no trace of it.
func (f Facts) restartAndRemove(bootstrap host.Path) []step {
	return []step{
		onNode("restart the kubelet", f.Distribution.Restart),
		onNode("wait for the new certificate, and then remove the bootstrap kubeconfig",
			f.ownCommand("wait --timeout=2m")+" && rm -f "+report.ShellQuote(bootstrap)),
		deleteToken,
		f.Wait(),
	}
}

// OldEmbeddedCA is the repair where kubeadm's CA file is right, and its copy in the kubeconfig is not.
func OldEmbeddedCA(f Facts) []report.Step {
	if !f.IsKubeletKubeconfig {
		return notKubeletKubeconfig(f)
	}
	text := fmt.Sprintf("put the CA from %s into the kubeconfig", distro.KubeadmCA)
	return f.ThenRestart(onNode(text, editInPlace(f.Kubeconfig, "--ca "+report.ShellQuote(distro.KubeadmCA))))
}

// ExpiringCA returns the repair where the kubeconfig's CA has expired, or soon will. fileIsNewer says that
// kubeadm's CA file already holds its successor.
func ExpiringCA(fileIsNewer bool) Func {
	renew := onControlPlane("check that the cluster's CA has been renewed, and have that done first if it has not", "")
	return kubeletOnly(func(f Facts) []step {
		switch {
		case f.Distribution.Renewal != distro.ByKubeadm:
			replace := fmt.Sprintf("put the renewed CA in place of the one that %s holds or names, "+
				"or have the node's provisioner do so", f.Kubeconfig)
			return f.ThenRestart(renew, onNode(replace, ""))
		case fileIsNewer:
			return OldEmbeddedCA(f)
		}
		fetch := onNode(fmt.Sprintf("copy %s from that control plane to the same path here", distro.KubeadmCA), "")
		return append([]step{renew, fetch}, OldEmbeddedCA(f)...)
	})
}

// PrintJoinCommand is the step that gets what a machine needs to join.
var PrintJoinCommand = onControlPlane(
	"print a join command with a new token, since one lasts a day by default", "kubeadm token create --print-join-command")

// ChangedCA is the repair where the server's certificate is from a CA that has replaced the one in the
// kubeconfig. From the node, a rotation of the CA looks just like a cluster that was made anew.
func ChangedCA(f Facts) []report.Step {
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
