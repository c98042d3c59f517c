package probe

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// claimedNode is the node's name as far as the options and the files tell it.
func (f files) claimedNode() string {
	if f.opts.NodeName == "" && f.Client != nil && f.Client.Leaf != nil {
		return apiserver.NodeName(f.Client.Leaf.Subject.CommonName)
	}
	return f.opts.NodeName
}

// kubeletName is the kubelet's --hostname-override, if that is known.
func (f files) kubeletName() string {
	if f.kubelet == nil {
		return ""
	}
	return f.kubelet.HostnameOverride
}

func hostName() string {
	name, _ := os.Hostname()
	return strings.ToLower(name)
}

// ours reports whether pair is a node's, and this one's if its name is known.
func (f files) ours(pair *kubeconfig.KeyPair) bool {
	name := apiserver.NodeName(pair.Leaf.Subject.CommonName)
	return name != "" && name == cmp.Or(f.claimedNode(), name)
}

// needsName reports whether a check depends on whose the credential is.
func (f files) needsName() bool { return f.opts.NodeName != "" || f.opts.needsNode() }

// impossibleName fails a user system:node:NAME whose NAME no kubelet can have.
func impossibleName(who apiserver.Identity) *fault {
	if !strings.HasPrefix(who.Username, apiserver.NodePrefix) || apiserver.NodeName(who.Username) != "" {
		return nil
	}
	return &fault{reason: NotANode, message: fmt.Sprintf(
		"the credential belongs to %q, but a node's name is never empty, and holds only lower-case letters, digits, dots and hyphens", who.Username)}
}

// nameFault holds an accepted identity against the options.
func (f files) nameFault(who apiserver.Identity) *fault {
	want := f.opts.NodeName
	switch {
	case !f.needsName():
		return nil
	case impossibleName(who) != nil:
		return impossibleName(who)
	case want == "" && f.doctor.nodeName() != "": // the kubelet's own name will do
		return nil
	case who.Username == "":
		return &fault{
			reason:  IdentityUnverified,
			message: fmt.Sprintf("%s accepts the credential but has no SelfSubjectReview to say whose it is", f.server()),
			problem: advice.NameNotTold,
		}
	case want != "" && who.Username != apiserver.NodePrefix+want:
		return &fault{reason: IdentityMismatch, message: fmt.Sprintf("the credential belongs to %s, not to %s", who.Username, apiserver.NodePrefix+want)}
	case apiserver.NodeName(who.Username) == "":
		return &fault{
			reason:  IdentityUnverified,
			message: fmt.Sprintf("the credential belongs to %s, which names no node", who.Username),
			problem: advice.NameOfNoNode,
		}
	}
	return nil
}

// offlineNameFault fails a certificate that names another node.
func (f files) offlineNameFault() *fault {
	if f.Err != nil {
		return nil
	}
	if who := apiserver.Claimed(f.Config); who.Username != "" {
		return f.nameFault(who)
	}
	return nil
}
