package pods_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func changeRuntime(change func(*pods.Runtime)) func(*doctor.Facts) {
	return func(f *doctor.Facts) { change(f.Pods.Runtime) }
}

func TestRuntime(t *testing.T) {
	fails := func(says, omits string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{
			Change: given.All(changes...), Status: report.StatusFailed, Reason: report.RuntimeNotReady,
			Says: says, Omits: omits,
		}
	}
	err := func(err error) func(*doctor.Facts) { return changeRuntime(func(r *pods.Runtime) { r.Err = err }) }
	noUnit := changeRuntime(func(r *pods.Runtime) { r.Unit = "" })
	criOff := func(whole bool) func(*doctor.Facts) {
		line := &runtime.SettingLine{File: "/etc/my config.toml", Number: 3, Whole: whole}
		return changeRuntime(func(r *pods.Runtime) { r.Err, r.Config.Value.CRIOff = runtime.ErrUnimplemented, line })
	}
	criFailed := changeRuntime(func(r *pods.Runtime) {
		r.Err, r.LastError, r.Config.Value.File = runtime.ErrUnimplemented, redact.Quote("invalid database"), "/config.toml"
	})
	other := changeRuntime(func(r *pods.Runtime) { r.Other = "/run/crio/crio.sock" })
	masked := changeRuntime(func(r *pods.Runtime) { r.Masked = true })
	disabled := changeRuntime(func(r *pods.Runtime) { r.Disabled = true })
	loadingFor := func(age time.Duration) func(*doctor.Facts) {
		loading := runtime.Failure{Text: redact.Quote("server is not initialized yet")}
		return changeRuntime(func(r *pods.Runtime) { r.Err, r.Process.Age = loading, age })
	}
	oldAPI := changeRuntime(func(r *pods.Runtime) { r.OldAPI = true })
	given.Run(t, "runtime", map[string]given.Case{
		"healthy":       {Status: report.StatusOK, Says: "containerd v1"},
		"never visible": {Change: given.KubeletUnseen, Status: report.StatusSkipped},
		"not root":      {Change: err(syscall.EACCES), Status: report.StatusBlocked, Reason: report.Undetermined},
		"loading": {
			Change: loadingFor(time.Second), Status: report.StatusBlocked, Reason: report.Starting,
			Says: "starting", Omits: "restart",
		},
		"an old API": {Change: oldAPI, Status: report.StatusOK},

		"stopped":                fails("systemctl restart containerd", "restart kubelet", given.RuntimeDown),
		"stopped beside another": fails("systemctl restart containerd", "unix:", given.RuntimeDown, other),
		"unused beside another":  fails("unix:///run/crio", "restart containerd", given.RuntimeDown, disabled, other),
		"absent":                 fails("or install one", "systemctl", given.RuntimeDown, noUnit),
		"absent beside another": fails("unix:///run/crio/crio.sock", "restart containerd", given.RuntimeDown, noUnit,
			other),
		"masked":   fails("unmask containerd", "", given.RuntimeDown, masked),
		"disabled": fails("enable containerd", "", given.RuntimeDown, disabled),
		"ending the kubelet": fails("restart kubelet", "", given.RuntimeDown,
			given.CrashingWith("dial containerd.sock")),
		"beside a bad flag":        fails("", "restart kubelet", given.RuntimeDown, given.CrashingWith("unknown flag: --x")),
		"hung":                     fails("hangs", "kubelet\n", err(runtime.ErrNoAnswer)),
		"hung in an unknown unit":  fails("hangs", "systemctl", err(runtime.ErrNoAnswer), noUnit),
		"with an error":            fails("not initialized", "", loadingFor(time.Hour)),
		"CRI that did not load":    fails("invalid database", "/config.toml", criFailed),
		"CRI off in a line":        fails(`'/etc/my config.toml'`, "", criOff(true)),
		"CRI off in a longer list": fails("line 3 of", "sed", criOff(false)),
		"too old for the kubelet": fails("upgrade containerd", "", oldAPI,
			given.CrashingWith("unknown service runtime.v1.Run")),
	})
}
