package advice

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

var restoreTarget = onNode("in a container, mount the target's directory too and check --host-root; on the node, restore the target or correct the link", "")

func brokenLink(f Facts) []Step {
	if !f.UsesLink {
		return []Step{restoreTarget}
	}
	return after(onNode("in a container, mount the target's directory too; on the node, go on", ""), badCertificate)(f)
}

func rejectedCredential(f Facts) []Step {
	if !f.HasCertificate {
		return []Step{onControlPlane("check that the token is current and that the cluster maps it to a node (on EKS, an access entry or aws-auth)", "")}
	}
	if f.WorksWithoutLink {
		return rejectedStore(f)
	}
	return after(onNode("if other nodes are rejected too, the fault is the server's; if not, go on", ""), badCertificate)(f)
}

func missingCertificate(f Facts) []Step {
	if f.Bootstrap == "" || f.shortcut() != nil {
		return f.replaceCertificate()
	}
	return []Step{
		onControlPlane("look for the kubelet's signing request, which must be approved and signed", "kubectl get csr"),
		f.readLog(),
	}
}

func expiredCertificate(f Facts) []Step { return f.replaceCertificate() }

// badCertificate moves the certificate away, since a kubelet asks for a new one
// only in place of one that is missing or expired.
func badCertificate(f Facts) []Step {
	switch {
	case f.WorksWithoutLink:
		return rejectedStore(f)
	case f.UsesLink:
		return f.replaceCertificate(moveAway(f.Link))
	case f.HasLink:
		return f.replaceCertificate(moveAway(f.Kubeconfig), moveAway(f.Link))
	}
	return f.replaceCertificate(moveAway(f.Kubeconfig))
}

// replaceCertificate takes the steps in makeRoom only once the kubelet has a
// bootstrap kubeconfig: without one it cannot get another certificate.
func (f Facts) replaceCertificate(makeRoom ...Step) []Step {
	switch steps := f.shortcut(); {
	case steps != nil:
		return steps
	case f.Distribution.Renewal == distro.ByJoinToken:
		return f.withJoinToken()
	case f.Bootstrap != "":
		check := onNode(fmt.Sprintf("make sure that the credential in %s still works, since the kubelet asks for a new certificate with it", f.Bootstrap), "")
		return slices.Concat([]Step{check}, makeRoom, []Step{f.restart()})
	case f.Distribution.Renewal == distro.ByKubeadm && f.BootstrapPlace != "":
		return f.withBootstrapToken(makeRoom)
	}
	return []Step{onNode("the kubelet has no bootstrap kubeconfig with which to get a new certificate: keep the files, and have the node's provisioner issue a new credential or replace the node", "")}
}

// withJoinToken moves the distribution's own kubeconfig, of which the kubelet's may be a copy.
func (f Facts) withJoinToken() []Step {
	d := f.Distribution
	steps := []Step{
		onControlPlane("make a join token, unless this node is a controller too", d.Renew),
		onNode("put that token into the file that the service names with --token-file", ""),
		onNode(fmt.Sprintf("move the kubeconfig away, since %s asks for a certificate only without one", d.Name), moveAway(d.Kubeconfig).Command),
	}
	if f.HasLink {
		steps = append(steps, moveAway(f.Link))
	}
	return append(steps, f.restart())
}

// shortcut returns a repair that needs no bootstrap kubeconfig, if there is one.
func (f Facts) shortcut() []Step {
	switch {
	case f.Distribution.IssuesCertificates():
		return f.reissue()
	case f.LinkWorks:
		return []Step{f.pointAtLink(), f.restart()}
	case f.Spare != "":
		return []Step{
			onNode("point the link at that certificate", fmt.Sprintf("ln -sfnb %s %s", quote(f.Spare), quote(f.Link))),
			onNode("check that the server accepts it", "kubelet-ready check"),
			onNode("if it does, restart the kubelet", f.Distribution.Restart),
		}
	}
	return nil
}

func (f Facts) reissue() []Step {
	switch d := f.Distribution; d.Renewal {
	case distro.ByRestart:
		return []Step{onNode(fmt.Sprintf("restart %s, which renews its certificates as it starts", d.Name), d.Restart)}
	case distro.ByRejoin:
		return []Step{
			onNode(fmt.Sprintf("let this node leave the cluster, since %s renews a kubelet's credential only together with the whole cluster's CA", d.Name), ""),
			onControlPlane("remove the Node, and print the command that joins it again", d.Renew),
		}
	}
	return []Step{onControlPlane("issue a new credential, from the machine that installed the cluster", f.Distribution.Renew)}
}

func moveAway(path hostfs.Path) Step {
	return onNode("move "+path.Base()+" away", fmt.Sprintf("mv %s %s", quote(path), quote(path+".bak")))
}

func overdueRenewal(f Facts) []Step {
	switch {
	case f.Distribution.IssuesCertificates():
		return f.reissue()
	case f.UsesLink:
		return []Step{
			onControlPlane("look for a pending request", "kubectl get csr"),
			onNode("check rotateCertificates, and read the kubelet's log", f.Distribution.Log),
		}
	case f.LinkWorks:
		return []Step{f.pointAtLink()}
	}
	return []Step{onNode("nothing renews this certificate: have a new one issued before it expires", "")}
}

func notRotating(f Facts) []Step {
	switch {
	case f.UsesLink:
		return []Step{onNode("rename the file to kubelet-client-DATE.pem, and make kubelet-client-current.pem a link to it", "")}
	case f.LinkWorks:
		return []Step{f.pointAtLink()}
	}
	return []Step{onNode(fmt.Sprintf("leave the kubeconfig as it is, since %s is not known to work for this node; the kubelet's log says whether it is in use", f.Link), f.Distribution.Log)}
}

func rejectedStore(f Facts) []Step {
	return []Step{onNode("keep the kubeconfig, whose own certificate is good, and move the other one away", moveAway(f.Link).Command), f.restart()}
}
