package doctor

import (
	"errors"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkKubeconfig adds to the gate's check that a node may never have joined a cluster.
func checkKubeconfig(f *Facts) finding.Result {
	if errors.Is(f.Credential.Files.Err, errNotRead) {
		return finding.Result{}
	}
	r := f.Credential.CheckKubeconfig()
	if r.Reason == finding.KubeconfigMissing && f.kubeletSearchFailed() && f.Credential.Files.Options.Kubeconfig == "" {
		return finding.Result{} // The kubelet's unit may name a kubeconfig at another path.
	}
	if f.neverJoined() {
		found := f.whyNotJoined()
		r = fail(r.Seen, r.Reason, found.message, found.steps...)
	}
	return f.asCauseOfExit(f.withRepairForControlPlane(r))
}
