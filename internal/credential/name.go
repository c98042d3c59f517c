package credential

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// nodeOf returns the name of the node whose certificate pair is. It returns "" for anyone else's, and for a broken one.
func nodeOf(pair *kubeconfig.KeyPair) string {
	if pair == nil || pair.Leaf == nil {
		return ""
	}
	return kube.NodeName(pair.Leaf.Subject.CommonName)
}

// isThisNodes reports whether pair is a node's, and this node's if the options or the credential tell its name.
func (f Files) isThisNodes(pair *kubeconfig.KeyPair) bool {
	name := nodeOf(pair)
	return name != "" && name == cmp.Or(f.Options.NodeName, nodeOf(f.Sent.Certificate), name)
}

// needsName reports whether a check depends on whose the credential is.
func (f Files) needsName() bool { return f.Options.NodeName != "" || f.Options.NeedsNode() }

// impossibleName returns a fault for a user system:node:NAME whose NAME no kubelet can have.
func impossibleName(who kube.Identity) *Fault {
	if !strings.HasPrefix(who.Username, kube.NodePrefix) || kube.NodeName(who.Username) != "" {
		return nil
	}
	message := fmt.Sprintf("the credential belongs to %q, but a node's name is never empty, "+
		"and holds only lower-case letters, digits, dots and hyphens", who.Username)
	return &Fault{Reason: report.NotANode, Message: message}
}

// nameFault returns a fault if an identity that the server accepted is not one that the options allow.
func (f Files) nameFault(who kube.Identity) *Fault {
	want := f.Options.NodeName
	switch {
	case !f.needsName():
		return nil
	case impossibleName(who) != nil:
		return impossibleName(who)
	case want == "" && f.Sent.NodeName != "":
		return nil // The client knows which Node to read, whatever the credential's name.
	case who.Username == "":
		message := f.Server() + " accepts the credential but has no SelfSubjectReview to say whose it is"
		return &Fault{Reason: report.IdentityUnverified, Message: message, repair: repair.NameNotTold}
	case want != "" && who.Username != kube.NodePrefix+want:
		message := fmt.Sprintf("the credential belongs to %s, not to %s", who.Username, kube.NodePrefix+want)
		return &Fault{Reason: report.IdentityMismatch, Message: message}
	case kube.NodeName(who.Username) == "":
		message := fmt.Sprintf("the credential belongs to %s, which names no node", who.Username)
		return &Fault{Reason: report.IdentityUnverified, Message: message, repair: repair.NameOfNoNode}
	}
	return nil
}

// offlineNameFault is nameFault for the identity that the certificate claims.
func (f Files) offlineNameFault() *Fault {
	if f.Err != nil {
		return nil
	}
	if who := kube.Claimed(f.Sent.Config); who.Username != "" {
		return f.nameFault(who)
	}
	return nil
}
