// Package repair turns plain facts about a node into the steps that repair its credential. It reads nothing.
package repair

import (
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// A Func returns the steps that end one kind of fault on a node.
type Func func(Facts) []report.Step

// Facts is what is known of the node. Fields that are not known are zero.
type Facts struct {
	Distribution distro.Distribution
	Kubeconfig   host.Path
	// NamedByFlag is set if the user named Kubeconfig, so that a command in a step has to name it too.
	NamedByFlag bool
	// IsKubeletKubeconfig is set if there is evidence that Kubeconfig is that of this machine's kubelet.
	IsKubeletKubeconfig bool
	// KubeletDiffers is set if the kubelet may get through where another client of Kubeconfig does not.
	KubeletDiffers bool
	// NotANode is set if the server accepts the credential as someone who is no node.
	NotANode bool
	// MayHoldEtcd is set if the machine has any file of a kubeadm control plane.
	MayHoldEtcd bool
	// Bootstrap is the bootstrap kubeconfig, if one exists. BootstrapPlace is
	// where the kubelet looks for one, if it does.
	Bootstrap, BootstrapPlace host.Path
	// RotatingCert is the path of the kubelet's rotating certificate, and HasRotatingCert says that it exists.
	RotatingCert    host.Path
	HasRotatingCert bool
	// HasCertificate is set if the kubeconfig names a client certificate.
	HasCertificate bool
	// UsesRotatingCert is set if that certificate is RotatingCert.
	UsesRotatingCert bool
	// RotatingCertWorks is set if RotatingCert is unused, and there is reason to think that the server accepts it.
	RotatingCertWorks bool
	// KubeconfigCertWorks is set if the kubelet prefers RotatingCert to a good certificate that the kubeconfig names.
	KubeconfigCertWorks bool
	// Spare is an older certificate to which RotatingCert could point.
	Spare host.Path

	// ClockKnown is set if this node's clock was compared with the server's, and ClockWrong if they differ.
	ClockKnown, ClockWrong bool
	// ServerHost is the server's name or address, and Proxy that of a proxy before it.
	ServerHost, Proxy string
}

// For returns the usual steps for a reason. It returns none for a reason that it does not know, since no repair
// is safe by default.
func For(reason report.Reason, facts Facts) []report.Step {
	if repair, ok := usualRepairs[reason]; ok {
		return repair(facts)
	}
	return nil
}

// These short names keep the repairs easy to read.
type step = report.Step

var onNode, onControlPlane = report.OnNode, report.OnControlPlane

// Always returns a repair that suits every node.
func Always(steps ...step) Func {
	return func(Facts) []step { return steps }
}

// say returns a repair whose steps are all on the node, and have no command.
func say(texts ...string) Func {
	var steps []step
	for _, text := range texts {
		steps = append(steps, onNode(text, ""))
	}
	return Always(steps...)
}

// after returns a repair that has one more step at its start.
func after(first step, rest Func) Func {
	return func(f Facts) []step { return append([]step{first}, rest(f)...) }
}

// kubeletOnly is for a repair that changes the kubelet's files or restarts it.
func kubeletOnly(repair Func) Func {
	return func(f Facts) []step {
		if !f.IsKubeletKubeconfig {
			return notKubeletKubeconfig(f)
		}
		return repair(f)
	}
}

var notKubeletKubeconfig = Always(
	onNode("this is not known to be the kubeconfig of this machine's kubelet, so leave the kubelet alone: "+
		"find out who issued this file, and get a new one from them", ""),
	onNode("to check the kubelet's own credential, run doctor on the node itself, without --kubeconfig", ""))

// UseNodes returns the step for someone who has named a kubeconfig of their own, and not a kubelet's.
func UseNodes(kubeconfig host.Path) report.Step {
	return onNode("with a kubeconfig of your own, see which of the cluster's nodes are broken",
		"kubelet-ready nodes --kubeconfig="+report.ShellQuote(kubeconfig))
}

const setWrongClock = "set the clock that is wrong: this node's, or else the control plane's"

// ClockFirst is for a date that has passed. Its first step is to look at the clock, unless that is known to be right.
func ClockFirst(rest Func) Func {
	return func(f Facts) []step {
		switch {
		case !f.ClockKnown:
			const text = "check that this node's clock is right; if it is not, set it and stop here"
			return after(onNode(text, "timedatectl"), rest)(f)
		case f.ClockWrong:
			return after(onNode(setWrongClock, ""), rest)(f)
		}
		return rest(f)
	}
}
