package doctor

import (
	"errors"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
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
		const join = "join it to a cluster; if it has joined one, name its kubeconfig with --kubeconfig"
		r = fail(r.Seen, r.Reason, "this node has not joined a cluster", finding.OnNode(join, ""))
	}
	return f.asCauseOfExit(r)
}

// neverJoined reports whether the node has no kubeconfig, no means to get one, and no trace of an earlier one. Under a
// host root it is false, since a missing mount would look the same.
func (f *Facts) neverJoined() bool {
	files := f.Credential.Files
	missing := errors.Is(files.Err, kubeconfig.ErrMissing)
	traces := files.Bootstrap != "" || f.HasRotatingCert
	return missing && !traces && files.Options.Kubeconfig == "" && files.Options.CanSeeKubelet()
}
