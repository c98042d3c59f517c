package doctor

import (
	"errors"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

func TestKubelet(t *testing.T) {
	masked := func(f *Facts) { f.Kubelet.Value.Masked, f.Kubelet.Value.WhyStopped = true, "its unit is masked" }
	killed := func(f *Facts) { f.Kubelet.Value.WhyStopped = "it was killed by signal 9" }
	testCheck(t, checkKubelet, map[string]testCase{
		"healthy":       {status: finding.Passed, says: "running"},
		"never visible": {change: kubeletUnseen, status: finding.Skipped, says: "can be seen"},
		"forgotten":     {change: func(f *Facts) { f.Kubelet.Value = nil }, status: finding.Unknown},
		"systemd does not answer": {
			change: systemdHangs,
			status: finding.Unknown, reason: finding.Undetermined,
			says: "systemctl did not finish", omits: "no kubelet",
		},
		"running, while systemd does not answer": {
			change: func(f *Facts) { f.Kubelet.Value.UnitErr = errors.New("systemctl failed") },
			status: finding.Passed,
			says:   "systemctl failed",
		},
		"stopped": {
			change: stopped,
			status: finding.Failed, reason: kubeletNotRunning,
			says: "systemctl start kubelet",
		},
		"masked": {
			change: all(stopped, masked),
			status: finding.Failed, reason: kubeletNotRunning,
			says: "systemctl unmask kubelet",
		},
		"killed": {
			change: all(stopped, killed),
			status: finding.Failed, reason: kubeletNotRunning,
			says: "signal 9", omits: "systemctl start",
		},
		"killed, and the journal hangs": {
			change: all(stopped, killed, journalHangs),
			status: finding.Failed, reason: kubeletNotRunning,
			says: "signal 9; the kubelet's log cannot be read: journalctl",
		},
		"crashing": {
			change: crashing,
			status: finding.Failed, reason: kubeletNotRunning,
			says: "its last error is: swap is on",
		},
		"crashing without a runtime": {
			change: all(crashing, runtimeDown),
			status: finding.Failed, reason: kubeletNotRunning,
			says: "systemctl restart containerd", omits: "journalctl",
		},
	})
}
