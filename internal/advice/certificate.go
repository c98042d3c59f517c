package advice

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

func brokenLink(f Facts) []step {
	if !f.UsesRotatingCert {
		return LinkTargetMissing(f)
	}
	return after(onNode("in a container, mount the target's directory too; on the node, go on", ""), badCertificate)(f)
}

func rejectedCredential(f Facts) []step {
	if !f.HasCertificate {
		return []step{onControlPlane("check that the token is current and that the cluster maps it to a node "+
			"(on EKS, an access entry or aws-auth)", "")}
	}
	if f.KubeconfigCertWorks {
		return badRotatingCertificate(f)
	}
	caution := onNode("if other nodes are rejected too, the fault is the server's; if not, go on", "")
	return after(caution, badCertificate)(f)
}

func missingCertificate(f Facts) []step {
	if f.Bootstrap == "" || f.withoutBootstrap() != nil {
		return f.replaceCertificate()
	}
	return []step{
		onControlPlane("look for the kubelet's signing request, which must be approved and signed", "kubectl get csr"),
		ReadLog(f.Distribution),
	}
}

func expiredCertificate(f Facts) []step { return f.replaceCertificate() }

// badCertificate moves the certificate away, since a kubelet asks for a new one
// only in place of one that is missing or expired.
func badCertificate(f Facts) []step {
	switch {
	case f.KubeconfigCertWorks:
		return badRotatingCertificate(f)
	case f.UsesRotatingCert:
		return f.replaceCertificate(moveAway(f.RotatingCert))
	case f.HasRotatingCert:
		return f.replaceCertificate(moveAway(f.Kubeconfig), moveAway(f.RotatingCert))
	}
	return f.replaceCertificate(moveAway(f.Kubeconfig))
}

// replaceCertificate returns the steps that bring a new certificate. Those in makeRoom remove the old one, and are
// taken only once the kubelet has a bootstrap kubeconfig, without which it cannot get another.
func (f Facts) replaceCertificate(makeRoom ...step) []step {
	switch steps := f.withoutBootstrap(); {
	case steps != nil:
		return steps
	case f.Distribution.Renewal == distro.ByJoinToken:
		return f.withJoinToken()
	case f.Bootstrap != "":
		check := onNode(fmt.Sprintf("make sure that the credential in %s still works, "+
			"since the kubelet asks for a new certificate with it", f.Bootstrap), "")
		return slices.Concat([]step{check}, makeRoom, []step{Restart(f.Distribution)})
	case f.Distribution.Renewal == distro.ByKubeadm && f.BootstrapPlace != "":
		return f.withBootstrapToken(makeRoom)
	}
	return []step{onNode("the kubelet has no bootstrap kubeconfig with which to get a new certificate: "+
		"keep the files, and have the node's provisioner issue a new credential or replace the node", "")}
}

// withJoinToken lets the distribution join again. It moves the distribution's own kubeconfig away, since the kubelet's
// may be only a copy of that.
func (f Facts) withJoinToken() []step {
	d := f.Distribution
	steps := []step{
		onControlPlane("make a join token, unless this node is a controller too", d.Renew),
		onNode("put that token into the file that the service names with --token-file", ""),
		onNode(fmt.Sprintf("move the kubeconfig away, since %s asks for a certificate only without one", d.Name),
			moveAway(d.Kubeconfig).Command),
	}
	if f.HasRotatingCert {
		steps = append(steps, moveAway(f.RotatingCert))
	}
	return append(steps, Restart(f.Distribution))
}

// withoutBootstrap returns a repair that needs no bootstrap kubeconfig, if there is one.
func (f Facts) withoutBootstrap() []step {
	switch {
	case f.Distribution.IssuesCertificates():
		return f.reissue()
	case f.RotatingCertWorks:
		return []step{f.useRotatingCert(), Restart(f.Distribution)}
	case f.Spare != "":
		return []step{
			onNode("point the link at that certificate", fmt.Sprintf("ln -sfnb %s %s", Quote(f.Spare), Quote(f.RotatingCert))),
			onNode("check that the server accepts it", "kubelet-ready check"),
			onNode("if it does, restart the kubelet", f.Distribution.Restart),
		}
	}
	return nil
}

func (f Facts) reissue() []step {
	switch d := f.Distribution; d.Renewal {
	case distro.ByRestart:
		return []step{onNode(fmt.Sprintf("restart %s, which renews its certificates as it starts", d.Name), d.Restart)}
	case distro.ByRejoin:
		return []step{
			onNode(fmt.Sprintf("let this node leave the cluster, "+
				"since %s renews a kubelet's credential only together with the whole cluster's CA", d.Name), ""),
			onControlPlane("remove the Node, and print the command that joins it again", d.Renew),
		}
	}
	const text = "issue a new credential, from the machine that installed the cluster"
	return []step{onControlPlane(text, f.Distribution.Renew)}
}

func moveAway(path hostfs.Path) step {
	return onNode("move "+path.Base()+" away", fmt.Sprintf("mv %s %s", Quote(path), Quote(path+".bak")))
}

func overdueRenewal(f Facts) []step {
	switch {
	case f.Distribution.IssuesCertificates():
		return f.reissue()
	case f.UsesRotatingCert:
		return []step{
			onControlPlane("look for a pending request", "kubectl get csr"),
			onNode("check rotateCertificates, and read the kubelet's log", f.Distribution.Log),
		}
	case f.RotatingCertWorks:
		return []step{f.useRotatingCert()}
	}
	return []step{onNode("nothing renews this certificate: have a new one issued before it expires", "")}
}

func notRotating(f Facts) []step {
	switch {
	case f.UsesRotatingCert:
		return say("rename the file to kubelet-client-DATE.pem, and make kubelet-client-current.pem a link to it")(f)
	case f.RotatingCertWorks:
		return []step{f.useRotatingCert()}
	}
	return []step{onNode(fmt.Sprintf("leave the kubeconfig as it is, since %s is not known to work for this node; "+
		"the kubelet's log says whether it is in use", f.RotatingCert), f.Distribution.Log)}
}

func badRotatingCertificate(f Facts) []step {
	const text = "keep the kubeconfig, whose own certificate is good, and move the other one away"
	return []step{onNode(text, moveAway(f.RotatingCert).Command), Restart(f.Distribution)}
}
