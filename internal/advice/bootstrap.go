package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// These repairs are for a signing request that has been decided on, and has brought no certificate.
var (
	RequestDenied = always(
		onControlPlane("find out who denied the request and why, or the next one will be denied too", "kubectl describe csr"))
	SignerFailed = always(
		onControlPlane("read kube-controller-manager's log, and the signer's reason", "kubectl describe csr"))
	RequestNotSigned = always(onControlPlane(
		"check that kube-controller-manager is running, with its csrsigning controller and the cluster's signing key", ""))
)

// BootstrapRejected is the repair of a bootstrap credential that the server does not accept.
func BootstrapRejected(f Facts) []finding.Step {
	replace := onNode(fmt.Sprintf("put a new bootstrap token into %s, in place of the old credential", f.Bootstrap), "")
	switch {
	case !f.IsKubelets:
		return notTheKubelets(f)
	case f.Distribution.Renewal == distro.ByKubeadm:
		return f.thenRestart(createToken, replace)
	}
	return f.thenRestart(replace)
}

// BootstrapTokenRejected is BootstrapRejected for a token, of which no copy is worth keeping. It has a command only for
// the file that kubeadm itself deletes after a join, since one at another path may have other uses.
func BootstrapTokenRejected(f Facts) []finding.Step {
	if d := f.Distribution; !f.IsKubelets || d.Renewal != distro.ByKubeadm || !slices.Contains(d.Bootstrap, f.Bootstrap) {
		return BootstrapRejected(f)
	}
	text := fmt.Sprintf("put that token into %s, in place of TOKEN", f.Bootstrap)
	replace := onNode(text, copyWithToken(f.Bootstrap, f.Bootstrap))
	return append([]step{createToken, replace}, f.restartAndRemove(f.Bootstrap)...)
}

// RequestForbidden returns the repair of a bootstrap credential that may not ask for a certificate. The credential's
// group is empty if it is not known.
func RequestForbidden(group string) Repair {
	bind := onControlPlane("bind the role system:node-bootstrapper to the bootstrap credential's group", "")
	if group != "" {
		bind.Command = "kubectl create clusterrolebinding kubelet-bootstrap --clusterrole=system:node-bootstrapper " +
			"--group=" + Quote(group)
	}
	return always(bind)
}

// NoRequest is the repair where the kubelet has not asked for a certificate.
func NoRequest(f Facts) []finding.Step {
	return []step{onNode("check that the kubelet is running under that name, and read its log", f.Distribution.Log)}
}

// IsPlainName reports whether the name of a request, which its requester has chosen, can stand in a command as it is.
func IsPlainName(name string) bool {
	return len(name) <= 253 && Quote(name) == name && name[0] != '-' && !strings.Contains(name, "/")
}

// RequestPending returns the repair where a request waits for approval. It prints the approval only if there is one
// pending request, with a plain name.
func RequestPending(name, requester string, pending int) Repair {
	if pending != 1 || !IsPlainName(name) {
		return always(onControlPlane("find the kubelet's own request before you approve one, "+
			"since anyone with a token can claim a node's name", "kubectl get csr"))
	}
	text := fmt.Sprintf("if %s is this node's requester, approve it", requester)
	return always(onControlPlane(text, "kubectl certificate approve "+name))
}

// ThenApproveAll adds the binding that approves the requests of a group, which is empty if it is not known. It has a
// command only for kubeadm, which makes that binding by default.
func ThenApproveAll(first Repair, group string) Repair {
	return func(f Facts) []step {
		const role = "system:certificates.k8s.io:certificatesigningrequests:nodeclient"
		bind := onControlPlane("only if every machine with such a token is meant to join without approval, "+
			"bind the role "+role+" to the token's group", "")
		if group != "" && f.Distribution.Renewal == distro.ByKubeadm {
			bind.Text = "only if every machine with such a token is meant to join without approval, allow that"
			bind.Command = fmt.Sprintf("kubectl create clusterrolebinding kubelet-autoapprove --clusterrole=%s --group=%s",
				role, Quote(group))
		}
		return slices.Concat(first(f), []step{bind})
	}
}

// JoinGaveUp is the repair where a kubelet may still wait for a request that it made with a file that is now gone.
func JoinGaveUp(f Facts) []finding.Step {
	look := onControlPlane("if this node's request is pending, check its requester, approve it and stop here",
		"kubectl get csr")
	return after(look, missingCertificate)(f)
}
