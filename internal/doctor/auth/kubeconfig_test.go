package auth_test

import (
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestKubeconfig(t *testing.T) {
	given.Run(t, "kubeconfig", map[string]given.Case{
		"healthy": {Status: report.StatusOK, Says: "kubelet.conf"},
		"invalid": {
			Change: given.KubeconfigFails(kubeconfig.ErrInvalid),
			Status: report.StatusFailed, Reason: report.KubeconfigInvalid,
		},
		"never joined": {
			Change: given.NeverJoined,
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Says: "has not joined",
		},
		"kubeadm still tries": {
			Change: given.All(given.NeverJoined, func(f *doctor.Facts) { f.Auth.Join.Kubeadm.PID = 9 }),
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Says: "kubeadm token create --print-join-command",
		},
		"kubeadm has failed for another cause": {
			Change: given.All(given.NeverJoined,
				func(f *doctor.Facts) { f.Auth.Join.KubeadmError = redact.Quote("[ERROR Swap]") }),
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Says: "[ERROR Swap]", Omits: "token",
		},
		"no kubeadm": {
			Change: given.NeverJoined,
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Omits: "kubeadm",
		},
		"lost, beside a certificate": {
			Change: given.KubeconfigFails(kubeconfig.ErrMissing),
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Omits: "has not joined",
		},
		"about to join": {
			Change: given.All(given.NeverJoined, given.CanBootstrap),
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Omits: "has not joined",
		},
		"perhaps not mounted": {
			Change: given.All(given.NeverJoined,
				func(f *doctor.Facts) { f.Kubelet.Credential.Files.Options.HostRoot = "/host" }),
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Omits: "has not joined",
		},
		"named by a flag": {
			Change: given.All(given.NeverJoined,
				func(f *doctor.Facts) { f.Kubelet.Credential.Files.Options.Kubeconfig = "/typo" }),
			Status: report.StatusFailed, Reason: report.KubeconfigMissing,
			Omits: "has not joined",
		},
	})
}
