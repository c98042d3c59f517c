package doctor

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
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
			status: finding.Unknown, reason: finding.Undetermined,
			says: "systemctl failed",
		},
		"stopped": {
			change: stopped,
			status: finding.Failed, reason: finding.KubeletNotRunning,
			says: "systemctl start kubelet",
		},
		"masked": {
			change: all(stopped, masked),
			status: finding.Failed, reason: finding.KubeletNotRunning,
			says: "systemctl unmask kubelet",
		},
		"killed": {
			change: all(stopped, killed),
			status: finding.Failed, reason: finding.KubeletNotRunning,
			says: "signal 9", omits: "systemctl start",
		},
		"killed, and the journal hangs": {
			change: all(stopped, killed, journalHangs),
			status: finding.Failed, reason: finding.KubeletNotRunning,
			says: "signal 9; the kubelet's log cannot be read: journalctl",
		},
		"crashing": {
			change: crashing,
			status: finding.Failed, reason: finding.KubeletNotRunning,
			says: "its last error is: something is wrong",
		},
		"disabled": {
			change: all(stopped, func(f *Facts) { f.Kubelet.Value.Disabled = true }),
			status: finding.Failed, reason: finding.KubeletNotRunning,
			says: "systemctl enable --now kubelet",
		},
		"starting": {
			change: young(time.Second), status: finding.Unknown, reason: finding.Starting, omits: "restart",
		},
		"young, with a heartbeat": {change: young(time.Minute), status: finding.Passed},
		"young, with an error": {
			change: all(young(time.Second), func(f *Facts) { f.LastError.Value = redact.Quote("no") }), status: finding.Passed,
		},
		"young, and its Node was deleted": {
			change: all(young(time.Minute), noNode, func(f *Facts) { f.Log.Value.Registered = true }), status: finding.Passed,
		},
	})
}

func young(age time.Duration) func(*Facts) { return func(f *Facts) { f.Kubelet.Value.Age = age } }

func TestRepairNeedsAFactOfTheHost(t *testing.T) {
	fails := func(says, omits string, changes ...func(*Facts)) testCase {
		return testCase{
			change: all(crashing, all(changes...)), status: finding.Failed, reason: finding.KubeletNotRunning,
			says: says, omits: omits,
		}
	}
	exit := func(e Exit) func(*Facts) { return func(f *Facts) { f.Exit = e } }
	noConfig := func(commands ...string) func(*Facts) {
		return func(f *Facts) {
			f.Config, f.Commands = Fact[*kubelet.Config]{Err: fs.ErrNotExist}, commands
			f.Kubelet.Value.Kubeconfig, f.Kubelet.Value.ConfigFile = f.Credential.Files.Path, kubeadmsConfig
		}
	}
	owner := host.Process{PID: 9, Name: "k3s"}
	testCheck(t, checkKubelet, map[string]testCase{
		"swap":                        fails("swapoff -a", "", swapOn),
		"swap in the log alone":       fails("journalctl", "swapoff", crashingWith("swap is on")),
		"port of a service":           fails("disable --now k3s", "", exit(Exit{PortOwner: owner, PortUnit: "k3s.service"})),
		"port of a process":           fails("process 9, k3s", "disable", exit(Exit{PortOwner: owner})),
		"flag":                        fails("--x in /env", "", exit(Exit{Flag: "--x", FlagFile: "/env"})),
		"program":                     fails("/bin/kubelet, is missing", "", exit(Exit{MissingProgram: "/bin/kubelet"})),
		"configuration, with kubeadm": fails("kubeadm upgrade node", "", noConfig("kubeadm")),
		"configuration, without":      fails("from a working node", "kubeadm", noConfig()),
		"configuration before a join": fails("", "kubeadm", noConfig("kubeadm"), neverJoined),
	})
}
