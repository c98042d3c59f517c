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
	return after(onNode("if other nodes are rejected too, the fault is the server's; if not, go on", ""), badCertificate)(f)
}

func missingCertificate(f Facts) []Step {
	if f.Bootstrap == "" || f.shortcut() != nil {
		return f.replaceCertificate()
	}
	return []Step{
		onControlPlane("the kubelet writes it once its signing request is approved and signed", "kubectl get csr"),
		onNode("read the kubelet's log", f.Distribution.Log),
	}
}

func expiredCertificate(f Facts) []Step { return f.replaceCertificate() }

// badCertificate moves the certificate away, since a kubelet asks for a new one
// only in place of one that is missing or expired.
func badCertificate(f Facts) []Step {
	if f.UsesLink {
		return f.replaceCertificate(moveAway(f.Link))
	}
	return f.replaceCertificate(moveAway(f.Kubeconfig))
}

// replaceCertificate takes the steps in makeRoom only once the kubelet has a
// bootstrap kubeconfig: without one it cannot get another certificate.
func (f Facts) replaceCertificate(makeRoom ...Step) []Step {
	if steps := f.shortcut(); steps != nil {
		return steps
	}
	var getBootstrap []Step
	switch {
	case f.Bootstrap != "":
		getBootstrap = []Step{onNode(fmt.Sprintf("make sure that the credential in %s still works, since the kubelet asks for a new certificate with it", f.Bootstrap), "")}
	case f.Distribution.Renewal == distro.ByKubeadm:
		getBootstrap = f.kubeadmBootstrap()
	default:
		return []Step{onNode("the kubelet has no bootstrap kubeconfig with which to get a new certificate: keep the files, and have the node's provisioner issue a new credential or replace the node", "")}
	}
	return slices.Concat(getBootstrap, makeRoom, []Step{f.restart()})
}

// shortcut returns a repair that needs no bootstrap kubeconfig, if there is one.
func (f Facts) shortcut() []Step {
	switch {
	case f.Distribution.IssuesCertificates():
		return []Step{f.reissue()}
	case f.LinkWorks:
		return []Step{f.pointAtLink(), f.restart()}
	case f.Spare != "":
		return []Step{
			onNode("link to that one", fmt.Sprintf("ln -sfn %s %s", quote(f.Spare), quote(f.Link))),
			onNode("if this check then passes, restart the kubelet", f.Distribution.Restart),
		}
	}
	return nil
}

func (f Facts) kubeadmBootstrap() []Step {
	user := "system:node:NAME"
	if f.NodeName != "" {
		user = quote("system:node:" + f.NodeName)
	}
	return []Step{
		onControlPlane("the kubelet has no bootstrap kubeconfig with which to get a new certificate, so make one on a control-plane node",
			"kubeadm kubeconfig user --org system:nodes --client-name "+user),
		onNode("save the output here as /etc/kubernetes/bootstrap-kubelet.conf, mode 0600, until the node works", ""),
	}
}

func (f Facts) reissue() Step {
	d := f.Distribution
	if d.Renewal == distro.ByRestart {
		return onNode(fmt.Sprintf("restart %s, which renews its certificates as it starts", d.Name), d.Restart)
	}
	return onNode("issue a new credential", d.Renew)
}

func (f Facts) pointAtLink() Step {
	return onNode(fmt.Sprintf("point the kubeconfig at the link: keep a copy of %s, and in it set client-certificate and client-key to %s, in place of any -data fields", f.Kubeconfig, f.Link), "")
}

func moveAway(path hostfs.Path) Step {
	return onNode("move the bad file away", fmt.Sprintf("mv %s %s", quote(path), quote(path+".bak")))
}

func overdueRenewal(f Facts) []Step {
	switch {
	case f.Distribution.IssuesCertificates():
		return []Step{f.reissue()}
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
	move := moveAway(f.Link)
	move.Text = "keep the kubeconfig, which works, and " + move.Text
	return []Step{move, f.restart()}
}
