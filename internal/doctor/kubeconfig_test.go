package doctor

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestKubeconfig(t *testing.T) {
	testCheck(t, checkKubeconfig, map[string]testCase{
		"healthy": {status: finding.Passed, says: "kubelet.conf"},
		"invalid": {
			change: kubeconfigFails(kubeconfig.ErrInvalid),
			status: finding.Failed, reason: finding.KubeconfigInvalid,
		},
		"never joined": {
			change: neverJoined,
			status: finding.Failed, reason: finding.KubeconfigMissing,
			says: "has not joined",
		},
		"kubeadm still tries": {
			change: all(neverJoined, func(f *Facts) { f.Join.Kubeadm.PID = 9 }),
			status: finding.Failed, reason: finding.KubeconfigMissing,
			says: "kubeadm token create --print-join-command",
		},
		"kubeadm has failed for another cause": {
			change: all(neverJoined, func(f *Facts) { f.Join.KubeadmError = redact.Quote("[ERROR Swap]") }),
			status: finding.Failed, reason: finding.KubeconfigMissing,
			says: "[ERROR Swap]", omits: "token",
		},
		"no kubeadm": {
			change: neverJoined,
			status: finding.Failed, reason: finding.KubeconfigMissing,
			omits: "kubeadm",
		},
		"lost, beside a certificate": {
			change: kubeconfigFails(kubeconfig.ErrMissing),
			status: finding.Failed, reason: finding.KubeconfigMissing,
			omits: "has not joined",
		},
		"about to join": {
			change: all(neverJoined, canBootstrap),
			status: finding.Failed, reason: finding.KubeconfigMissing,
			omits: "has not joined",
		},
		"perhaps not mounted": {
			change: all(neverJoined, func(f *Facts) { f.Credential.Files.Options.HostRoot = "/host" }),
			status: finding.Failed, reason: finding.KubeconfigMissing,
			omits: "has not joined",
		},
		"named by a flag": {
			change: all(neverJoined, func(f *Facts) { f.Credential.Files.Options.Kubeconfig = "/typo" }),
			status: finding.Failed, reason: finding.KubeconfigMissing,
			omits: "has not joined",
		},
	})
}
