package kubelet_test

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestKubelet(t *testing.T) {
	masked := func(f *doctor.Facts) {
		f.Kubelet.Process.Value.Masked, f.Kubelet.Process.Value.WhyStopped = true, "its unit is masked"
	}
	killed := func(f *doctor.Facts) { f.Kubelet.Process.Value.WhyStopped = "it was killed by signal 9" }
	given.Run(t, "kubelet", map[string]given.Case{
		"healthy":       {Status: report.StatusOK, Says: "running"},
		"never visible": {Change: given.KubeletUnseen, Status: report.StatusSkipped, Says: "can be seen"},
		"forgotten":     {Change: func(f *doctor.Facts) { f.Kubelet.Process.Value = nil }, Status: report.StatusBlocked},
		"systemd does not answer": {
			Change: given.SystemdHangs,
			Status: report.StatusBlocked, Reason: report.Undetermined,
			Says: "systemctl timed out", Omits: "no kubelet",
		},
		"running, while systemd does not answer": {
			Change: func(f *doctor.Facts) { f.Kubelet.Process.Value.UnitErr = errors.New("systemctl failed") },
			Status: report.StatusBlocked, Reason: report.Undetermined,
			Says: "systemctl failed",
		},
		"stopped": {
			Change: given.Stopped,
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: "systemctl start kubelet",
		},
		"masked": {
			Change: given.All(given.Stopped, masked),
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: "systemctl unmask kubelet",
		},
		"killed": {
			Change: given.All(given.Stopped, killed),
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: "signal 9", Omits: "systemctl start",
		},
		"killed, and the journal hangs": {
			Change: given.All(given.Stopped, killed, given.JournalHangs),
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: "signal 9; the kubelet's log cannot be read: journalctl",
		},
		"crashing": {
			Change: given.Crashing,
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: "its last error is: something is wrong",
		},
		"disabled": {
			Change: given.All(given.Stopped, func(f *doctor.Facts) { f.Kubelet.Process.Value.Disabled = true }),
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: "systemctl enable --now kubelet",
		},
		"starting": {
			Change: given.Young(time.Second), Status: report.StatusBlocked, Reason: report.Starting, Omits: "restart",
		},
		"young, with a heartbeat": {Change: given.Young(time.Minute), Status: report.StatusOK},
		"young, with an error": {
			Change: given.All(given.Young(time.Second),
				func(f *doctor.Facts) { f.Kubelet.LastError.Value = redact.Quote("no") }), Status: report.StatusOK,
		},
		"young, and its Node was deleted": {
			Change: given.All(given.Young(time.Minute), given.NoNode,
				func(f *doctor.Facts) { f.Kubelet.Log.Value.Registered = true }), Status: report.StatusOK,
		},
	})
}

func TestRepairNeedsAFactOfTheHost(t *testing.T) {
	fails := func(says, omits string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{
			Change: given.All(given.Crashing, given.All(changes...)),
			Status: report.StatusFailed, Reason: report.KubeletNotRunning,
			Says: says, Omits: omits,
		}
	}
	exit := func(e kubelet.Exit) func(*doctor.Facts) { return func(f *doctor.Facts) { f.Kubelet.Exit = e } }
	noConfig := func(commands ...string) func(*doctor.Facts) {
		return func(f *doctor.Facts) {
			f.Kubelet.Config, f.Kubelet.Host.Commands = check.Fact[*kubeletinfo.Config]{Err: fs.ErrNotExist}, commands
			k := f.Kubelet.Process.Value
			k.Kubeconfig, k.ConfigFile = f.Kubelet.Credential.Files.Path, "/var/lib/kubelet/config.yaml"
		}
	}
	owner := host.Process{PID: 9, Name: "k3s"}
	given.Run(t, "kubelet", map[string]given.Case{
		"swap":                  fails("swapoff -a", "", given.SwapOn),
		"swap in the log alone": fails("journalctl", "swapoff", given.CrashingWith("swap is on")),
		"cgroup v1":             fails("failCgroupV1 in", "", exit(kubelet.Exit{CgroupV1: true})),
		"port of a service": fails("disable --now k3s", "",
			exit(kubelet.Exit{Port: &kubelet.TakenPort{Owner: owner, Unit: "k3s.service"}})),
		"port of a process": fails("process 9, k3s", "disable", exit(kubelet.Exit{Port: &kubelet.TakenPort{Owner: owner}})),
		"flag":              fails("--x in /env", "", exit(kubelet.Exit{Flag: "--x", FlagFile: "/env"})),
		"program": fails("/bin/kubelet, is missing", "",
			exit(kubelet.Exit{MissingProgram: "/bin/kubelet"})),
		"configuration, with kubeadm": fails("kubeadm upgrade node", "", noConfig("kubeadm")),
		"configuration, without":      fails("from a working node", "kubeadm", noConfig()),
		"configuration before a join": fails("", "kubeadm", noConfig("kubeadm"), given.NeverJoined),
	})
}
