package probe

import (
	"cmp"
	"fmt"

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

// ours reports whether pair is a node's, and this one's if its name is known.
func (f files) ours(pair *kubeconfig.KeyPair) bool {
	name := apiserver.NodeName(pair.Leaf.Subject.CommonName)
	return name != "" && name == cmp.Or(f.claimedNode(), name)
}

// nameFault holds an accepted identity against the options.
func (f files) nameFault(who apiserver.Identity) *fault {
	want := f.opts.NodeName
	switch {
	case want == "" && !f.opts.needsNode():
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
