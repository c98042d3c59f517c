package repair

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// BootstrapRejected is the repair of a bootstrap credential that the server does not accept.
func BootstrapRejected(f Facts) []report.Step {
	replace := onNode(fmt.Sprintf("put a new bootstrap token into %s, in place of the old credential", f.Bootstrap), "")
	switch {
	case !f.IsKubeletKubeconfig:
		return notKubeletKubeconfig(f)
	case f.Distribution.Renewal == distro.ByKubeadm:
		return f.ThenRestart(createToken, replace)
	}
	return f.ThenRestart(replace)
}

// BootstrapTokenRejected is the same for a token, of which no copy is worth keeping. It has a command only for
// the file that kubeadm itself deletes after a join, since one at another path may have other uses.
func BootstrapTokenRejected(f Facts) []report.Step {
	d := f.Distribution
	if !f.IsKubeletKubeconfig || d.Renewal != distro.ByKubeadm || !slices.Contains(d.Bootstrap, f.Bootstrap) {
		return BootstrapRejected(f)
	}
	text := fmt.Sprintf("put that token into %s, in place of TOKEN", f.Bootstrap)
	replace := onNode(text, copyWithToken(f.Bootstrap, f.Bootstrap))
	return append([]step{createToken, replace}, f.restartAndRemove(f.Bootstrap)...)
}

// RequestForbidden returns the repair of a bootstrap credential that may not create a CSR. The credential's
// group is empty if it is not known.
func RequestForbidden(group string) Func {
	bind := onControlPlane("bind the role system:node-bootstrapper to the bootstrap credential's group", "")
	if group != "" {
		bind.Command = "kubectl create clusterrolebinding kubelet-bootstrap --clusterrole=system:node-bootstrapper " +
			"--group=" + report.ShellQuote(group)
	}
	return Always(bind)
}

// NoRequest is the repair where the kubelet has not asked for a certificate.
func NoRequest(f Facts) []report.Step {
	return []step{onNode("check that the kubelet is running under that name, and read its log", f.Distribution.Log)}
}

// ThenApproveAll adds the binding that approves the requests of a group, which is empty if it is not known. It has a
// command only for kubeadm, which makes that binding by default.
func ThenApproveAll(first Func, group string) Func {
	return func(f Facts) []step {
		const role = "system:certificates.k8s.io:certificatesigningrequests:nodeclient"
		bind := onControlPlane("only if every machine with such a token is meant to join without approval, "+
			"bind the role "+role+" to the token's group", "")
		if group != "" && f.Distribution.Renewal == distro.ByKubeadm {
			bind.Text = "only if every machine with such a token is meant to join without approval, allow that"
			bind.Command = fmt.Sprintf("kubectl create clusterrolebinding kubelet-autoapprove --clusterrole=%s --group=%s",
				role, report.ShellQuote(group))
		}
		return slices.Concat(first(f), []step{bind})
	}
}

// JoinGaveUp is the repair where a kubelet may still wait for a CSR that it made with a file that is now gone.
func JoinGaveUp(f Facts) []report.Step {
	look := onControlPlane("if this node's CSR is pending, check its requester, approve it and stop here",
		"kubectl get csr")
	return after(look, missingCertificate)(f)
}
