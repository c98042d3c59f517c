package repair

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

func brokenLink(f Facts) []step {
	if !f.UsesRotatingCert {
		return LinkTargetMissing(f)
	}
	mount := onNode("in a container, mount the target's directory too; on the node, go on", "")
	return after(mount, kubeletOnly(badCertificate))(f)
}

func rejectedCredential(f Facts) []step {
	if !f.HasCertificate {
		return []step{onControlPlane("check that the credential is current and that the cluster maps it to a node "+
			"(on EKS, an access entry or aws-auth)", "")}
	}
	if !f.IsKubeletKubeconfig {
		return notKubeletKubeconfig(f)
	}
	if f.KubeconfigCertWorks {
		return badRotatingCertificate(f)
	}
	caution := onNode("if other nodes are rejected too, the fault is the server's; if not, go on", "")
	return after(caution, badCertificate)(f)
}

func missingCertificate(f Facts) []step {
	if f.Bootstrap == "" || f.withoutBootstrap() != nil {
		return expiredCertificate(f)
	}
	return CertificateAwaited(f)
}

// CertificateAwaited is the repair where the kubelet has the means to ask for the certificate that it lacks.
func CertificateAwaited(f Facts) []report.Step {
	return []step{
		onControlPlane("look for the kubelet's CSR, which must be approved and signed", "kubectl get csr"),
		ReadLog(f.Distribution),
	}
}

// expiredCertificate is also for one that is missing. A kubelet replaces it, unless it finds another in its pki
// directory, which is then not known to work.
func expiredCertificate(f Facts) []step {
	if f.HasRotatingCert && !f.UsesRotatingCert {
		return f.replaceCertificate(f.moveRotatingCertAway())
	}
	return f.replaceCertificate()
}

func (f Facts) moveRotatingCertAway() step {
	return onNode("move "+f.RotatingCert.Base()+" away", moveAway(f.RotatingCert))
}

// badCertificate takes the certificate out of use, since a kubelet asks for a new one only in place of one that is
// missing or expired.
func badCertificate(f Facts) []step {
	if f.KubeconfigCertWorks {
		return badRotatingCertificate(f)
	}
	var makeRoom []step
	if !f.UsesRotatingCert {
		makeRoom = append(makeRoom, f.useRotatingCert())
	}
	if f.HasRotatingCert {
		makeRoom = append(makeRoom, f.moveRotatingCertAway())
	}
	return f.replaceCertificate(makeRoom...)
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
		text := "check that the bootstrap credential works, since the kubelet requests a new certificate with it"
		check := onNode(text, checkBootstrap(f.Bootstrap))
		return f.ThenRestart(append([]step{check}, ifBootstrapWorks(f.Bootstrap, makeRoom)...)...)
	case f.Distribution.Renewal == distro.ByKubeadm && f.BootstrapPlace != "":
		return f.withBootstrapToken(makeRoom)
	}
	return []step{onNode("the kubelet has no bootstrap kubeconfig with which to get a new certificate: "+
		"keep the files, and have the node's provisioner issue a new credential or replace the node", "")}
}

func checkBootstrap(path host.Path) string {
	return "kubelet-ready check --output=line --kubeconfig=" + report.ShellQuote(path)
}

// ifBootstrapWorks makes each step do nothing unless the server accepts the bootstrap kubeconfig at path.
func ifBootstrapWorks(path host.Path, steps []step) []step {
	guarded := slices.Clone(steps)
	for i := range guarded {
		if guarded[i].Command != "" {
			guarded[i].Text = "if the server accepts the bootstrap credential, " + guarded[i].Text
			guarded[i].Command = checkBootstrap(path) + " && " + guarded[i].Command
		}
	}
	return guarded
}

// withJoinToken lets the distribution join again. It moves the distribution's own kubeconfig away, since the kubelet's
// may be only a copy of that. A later paste must move nothing, since the token may be gone by then.
func (f Facts) withJoinToken() []step {
	const stillBad = " | grep -E '^(Certificate(Missing|Expired|Invalid)|KeyMismatch|SymlinkBroken|Unauthorized)'"
	d := f.Distribution
	move := f.ownCommand("check --output=line") + stillBad + " && " + moveAway(d.Kubeconfig)
	if f.HasRotatingCert {
		move += " && " + moveAway(f.RotatingCert)
	}
	const text = "if the credential is still bad, move it away, since %s requests a certificate only without a kubeconfig"
	return f.ThenRestart(
		onControlPlane("make a join token, unless this node is a controller too", d.Renew),
		onNode("put that token into the file that the service names with --token-file", ""),
		onNode(fmt.Sprintf(text, d.Name), move))
}

// withoutBootstrap returns a repair that needs no bootstrap kubeconfig, if there is one.
func (f Facts) withoutBootstrap() []step {
	switch {
	case f.Distribution.IssuesCertificates():
		return f.reissue()
	case f.RotatingCertWorks:
		return f.ThenRestart(f.useRotatingCert())
	case f.Spare != "":
		link := fmt.Sprintf("ln -sfn --backup=numbered %s %s", report.ShellQuote(f.Spare), report.ShellQuote(f.RotatingCert))
		return append([]step{
			onNode("point the symlink at that certificate", link),
			onNode("check that the server accepts it", f.ownCommand("check")),
		}, f.Restart("if it does, restart the kubelet")...)
	}
	return nil
}

func (f Facts) reissue() []step {
	switch d := f.Distribution; d.Renewal {
	case distro.ByRestart:
		return f.Restart(fmt.Sprintf("restart %s, which renews its certificates as it starts", d.Name))
	case distro.ByNodeCommand:
		const text = "renew this node's certificates; on a worker, approve the CSRs that this command names"
		return []step{onNode(text, d.Renew), f.Wait()}
	case distro.ByRejoin:
		return []step{
			onNode(fmt.Sprintf("let this node leave the cluster, "+
				"since %s renews a kubelet's credential only together with the whole cluster's CA", d.Name), ""),
			onControlPlane("note the Node's cordon, taints and labels, which a new Node will lack; "+
				"then remove the Node, and print the command that joins it again", d.Renew),
		}
	}
	const text = "issue a new credential, from the machine that installed the cluster"
	return []step{onControlPlane(text, f.Distribution.Renew), f.Wait()}
}

// useRotatingCert returns the step that makes the kubeconfig name the rotating certificate. It has no command where the
// kubeconfig has another kind of credential, which would be sent as well.
func (f Facts) useRotatingCert() step {
	text := fmt.Sprintf("point the kubeconfig at the symlink %s, as its client-certificate and its client-key",
		f.RotatingCert)
	if !f.HasCertificate {
		return onNode(text, "")
	}
	return onNode(text, editInPlace(f.Kubeconfig, "--certificate "+report.ShellQuote(f.RotatingCert)))
}

func overdueRenewal(f Facts) []step {
	switch {
	case f.Distribution.IssuesCertificates():
		return f.reissue()
	case f.UsesRotatingCert:
		return []step{
			onControlPlane("look for a pending CSR", "kubectl get csr"),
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
		return say("rename the file to kubelet-client-DATE.pem, and make kubelet-client-current.pem a symlink to it")(f)
	case f.RotatingCertWorks && f.IsKubeletKubeconfig:
		return []step{f.useRotatingCert()}
	}
	return []step{onNode(fmt.Sprintf("leave the kubeconfig as it is, since %s is not known to work for this node; "+
		"the kubelet's log says whether it is in use", f.RotatingCert), f.Distribution.Log)}
}

func badRotatingCertificate(f Facts) []step {
	const text = "keep the kubeconfig, whose own certificate is good, and move the other one away"
	return f.ThenRestart(onNode(text, moveAway(f.RotatingCert)))
}
