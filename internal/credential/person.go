package credential

import (
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
)

// IsPersons reports whether the user has named a kubeconfig that is plainly a person's, and not the kubelet's: its
// identity is no node's and no joining machine's, or is not known while the file lies where kubectl keeps one.
func (e Evidence) IsPersons() bool {
	f := e.Files
	if f.Options.Kubeconfig == "" || !f.Options.CanSeeKubelet() || f.isKubelets() {
		return false
	}
	who := e.identity()
	if e.Answer != nil {
		who = e.Answer.Identity
	}
	if who.Username == "" {
		return f.Path.Dir().Base() == ".kube" && nodeOf(f.Sent.Certificate) == ""
	}
	isMachine := strings.HasPrefix(who.Username, apiserver.NodePrefix) ||
		strings.HasPrefix(who.Username, "system:bootstrap:") || slices.Contains(who.Groups, apiserver.NodesGroup)
	return !isMachine
}

// Accepted reports whether the server has accepted the credential, even as someone whom the options do not allow.
func (e Evidence) Accepted() bool {
	return e.Authenticated() || (e.Answer != nil && e.Answer.Identity.Username != "")
}
