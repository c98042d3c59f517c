package doctor

import (
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/containerd"
	"github.com/kubelet-ready/kubelet-ready/internal/cri"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

func runtime(change func(*Runtime)) func(*Facts) { return func(f *Facts) { change(f.Runtime) } }

func TestRuntime(t *testing.T) {
	fails := func(says, omits string, changes ...func(*Facts)) testCase {
		return testCase{
			change: all(changes...), status: finding.Failed, reason: finding.RuntimeNotReady,
			says: says, omits: omits,
		}
	}
	err := func(err error) func(*Facts) { return runtime(func(r *Runtime) { r.Err = err }) }
	noUnit := runtime(func(r *Runtime) { r.Unit = "" })
	criOff := func(whole bool) func(*Facts) {
		line := &containerd.Line{File: "/etc/my config.toml", Number: 3, Whole: whole}
		return runtime(func(r *Runtime) { r.Err, r.Config.Value.CRIOff = cri.ErrUnimplemented, line })
	}
	criFailed := runtime(func(r *Runtime) {
		r.Err, r.LastError, r.Config.Value.File = cri.ErrUnimplemented, redact.Quote("invalid database"), "/config.toml"
	})
	other := runtime(func(r *Runtime) { r.Other = "/run/crio/crio.sock" })
	masked := runtime(func(r *Runtime) { r.Masked = true })
	disabled := runtime(func(r *Runtime) { r.Disabled = true })
	loadingFor := func(age time.Duration) func(*Facts) {
		loading := cri.Failure{Text: redact.Quote("server is not initialized yet")}
		return runtime(func(r *Runtime) { r.Err, r.Process.Age = loading, age })
	}
	oldAPI := runtime(func(r *Runtime) { r.OldAPI = true })
	testCheck(t, checkRuntime, map[string]testCase{
		"healthy":       {status: finding.Passed, says: "containerd v1"},
		"never visible": {change: kubeletUnseen, status: finding.Skipped},
		"not root":      {change: err(syscall.EACCES), status: finding.Unknown, reason: finding.Undetermined},
		"loading": {
			change: loadingFor(time.Second), status: finding.Unknown, reason: finding.Starting,
			says: "starting", omits: "restart",
		},
		"an old API": {change: oldAPI, status: finding.Passed},

		"stopped":                  fails("systemctl restart containerd", "restart kubelet", runtimeDown),
		"stopped beside another":   fails("systemctl restart containerd", "unix:", runtimeDown, other),
		"unused beside another":    fails("unix:///run/crio", "restart containerd", runtimeDown, disabled, other),
		"absent":                   fails("or install one", "systemctl", runtimeDown, noUnit),
		"absent beside another":    fails("unix:///run/crio/crio.sock", "restart containerd", runtimeDown, noUnit, other),
		"masked":                   fails("unmask containerd", "", runtimeDown, masked),
		"disabled":                 fails("enable containerd", "", runtimeDown, disabled),
		"ending the kubelet":       fails("restart kubelet", "", runtimeDown, crashingWith("dial containerd.sock")),
		"beside a bad flag":        fails("", "restart kubelet", runtimeDown, crashingWith("unknown flag: --x")),
		"hung":                     fails("hangs", "kubelet\n", err(cri.ErrNoAnswer)),
		"hung in an unknown unit":  fails("hangs", "systemctl", err(cri.ErrNoAnswer), noUnit),
		"with an error":            fails("not initialized", "", loadingFor(time.Hour)),
		"CRI that did not load":    fails("invalid database", "/config.toml", criFailed),
		"CRI off in a line":        fails(`'/etc/my config.toml'`, "", criOff(true)),
		"CRI off in a longer list": fails("line 3 of", "sed", criOff(false)),
		"too old for the kubelet":  fails("upgrade containerd", "", oldAPI, crashingWith("unknown service runtime.v1.Run")),
	})
}
