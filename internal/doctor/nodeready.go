package doctor

import (
	"fmt"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkNodeReady checks that the Node is Ready. It does not believe that of a node whose container runtime is down,
// since a kubelet takes half a minute to report that.
func checkNodeReady(f *Facts) finding.Result {
	r := f.Credential.CheckNodeReady()
	if r.Status == finding.Passed && f.Runtime.isDown() {
		r = fail(r.Seen, finding.NodeNotReady,
			fmt.Sprintf("the container runtime does not listen at %s, though the Node still says Ready", f.Runtime.Socket))
	}
	if r.Status == finding.Failed {
		r.Steps = []finding.Step{finding.OnNode("the credential and the kubelet work, "+
			"so correct what the Node's condition names; the kubelet's log has more", f.distro().Log)}
	}
	return r
}
