package credential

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
func (f RepairFacts) withBootstrapToken(makeRoom []step) []step {
	const copyText = "copy the kubeconfig for a bootstrap, with that token in place of TOKEN"
	return slices.Concat(
		[]step{createToken, onNode(copyText, copyWithToken(f.Kubeconfig, f.BootstrapPlace))},
		ifBootstrapWorks(f.BootstrapPlace, makeRoom),
		f.restartAndRemove(f.BootstrapPlace))
}

// restartAndRemove returns the steps that use a bootstrap token, and leave no trace of it.
func (f RepairFacts) restartAndRemove(bootstrap host.Path) []step {
	return []step{
		onNode("restart the kubelet", f.Distribution.Restart),
		onNode("wait for the new certificate, and then remove the bootstrap kubeconfig",
			f.ownCommand("wait --timeout=2m")+" && rm -f "+report.ShellQuote(bootstrap)),
		deleteToken,
		f.Wait(),
	}
}

// repairOldEmbeddedCA is the repair where kubeadm's CA file is right, and its copy in the kubeconfig is not.
func repairOldEmbeddedCA(f RepairFacts) []report.Step {
	if !f.IsKubeletKubeconfig {
		return notKubeletKubeconfig(f)
	}
	text := fmt.Sprintf("put the CA from %s into the kubeconfig", distro.KubeadmCA)
	return f.thenRestart(onNode(text, editInPlace(f.Kubeconfig, "--ca "+report.ShellQuote(distro.KubeadmCA))))
}

// RepairExpiringCA returns the repair where the kubeconfig's CA has expired, or soon will. fileIsNewer says that
// kubeadm's CA file already holds its successor.
func RepairExpiringCA(fileIsNewer bool) Repair {
	renew := onControlPlane("check that the cluster's CA has been renewed, and have that done first if it has not", "")
	return kubeletOnly(func(f RepairFacts) []step {
		switch {
		case f.Distribution.Renewal != distro.ByKubeadm:
			replace := fmt.Sprintf("put the renewed CA in place of the one that %s holds or names, "+
				"or have the node's provisioner do so", f.Kubeconfig)
			return f.thenRestart(renew, onNode(replace, ""))
		case fileIsNewer:
			return repairOldEmbeddedCA(f)
		}
		fetch := onNode(fmt.Sprintf("copy %s from that control plane to the same path here", distro.KubeadmCA), "")
		return append([]step{renew, fetch}, repairOldEmbeddedCA(f)...)
	})
}
