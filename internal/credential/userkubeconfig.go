package credential

import (
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// mayBeUserKubeconfig reports whether the user has named a kubeconfig that is not the kubelet's, and is not known to be
// any other node's or a joining machine's.
func (e Evidence) mayBeUserKubeconfig() bool {
	f := e.Files
	if f.Options.Kubeconfig == "" || !f.Options.CanSeeKubelet() || f.isKubeletKubeconfig() {
		return false
	}
	who := e.owner()
	isMachine := strings.HasPrefix(who.Username, kube.NodePrefix) ||
		strings.HasPrefix(who.Username, "system:bootstrap:") || slices.Contains(who.Groups, kube.NodesGroup)
	return !isMachine
}

// owner returns whom the server has seen, or else whom the certificate names, even if it is out of date.
func (e Evidence) owner() kube.Identity {
	if e.Answer != nil && e.Answer.Identity.Username != "" {
		return e.Answer.Identity
	}
	if pair := e.Files.Sent.Certificate; pair != nil && pair.Leaf != nil {
		return kube.Identity{Username: pair.Leaf.Subject.CommonName, Groups: pair.Leaf.Subject.Organization}
	}
	return kube.Identity{}
}

// IsUserKubeconfig reports whether there is also a plain sign that the kubeconfig is a user's: it has a user's name, it
// lies where kubectl keeps one, or this machine's kubelet uses another.
func (e Evidence) IsUserKubeconfig() bool {
	f := e.Files
	return e.mayBeUserKubeconfig() && (e.owner().Username != "" || f.Path.Dir().Base() == ".kube" || f.otherKubelet)
}

// Accepted reports whether the server has accepted the credential, even as someone whom the options do not allow.
func (e Evidence) Accepted() bool {
	return e.Authenticated() || (e.Answer != nil && e.Answer.Identity.Username != "")
}
