package doctor

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkAuthentication is the gate's check, on the credential as the kubelet sends it. A credential that is no node's is
// only a warning to the gate. Here it is the fault if it may not read the Node.
func checkAuthentication(f *Facts) finding.Result {
	r := f.withClockAsReason(f.Credential.CheckAuthentication())
	if r.Status != finding.Passed || !f.Credential.Answer.Node.Forbidden {
		return r
	}
	for _, warning := range f.Credential.Warnings() {
		if warning.Reason == finding.NotANode {
			warning.Seen = r.Seen
			return warning
		}
	}
	return r
}

// judgePersonsKubeconfig gives no verdict on a node, since every check would take that credential for the kubelet's.
func judgePersonsKubeconfig(f *Facts) finding.Judgement {
	e := f.Credential
	j := finding.Judgement{Headline: finding.Result{
		Reason:  finding.NotANode,
		Message: fmt.Sprintf("%s is a person's kubeconfig, and doctor needs the kubelet's", e.Files.Path),
		Steps: []finding.Step{
			advice.UseNodes(e.Files.Path),
			finding.OnNode("to look at this machine as a node, leave out --kubeconfig", "sudo kubelet-ready doctor"),
		},
	}}
	for _, check := range checks {
		j.Checks = append(j.Checks, finding.Result{Check: check.Name})
	}
	return j
}
