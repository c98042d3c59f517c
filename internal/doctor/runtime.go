package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/containerd"
	"github.com/kubelet-ready/kubelet-ready/internal/cri"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const runtimeCheck = "runtime"

// checkRuntime checks that the container runtime answers a call of the CRI.
func checkRuntime(f *Facts) finding.Result {
	r := f.Runtime
	switch {
	case r == nil:
		return f.withoutRuntime()
	case errors.Is(r.Err, fs.ErrPermission):
		return undetermined("this user may not connect to the container runtime at "+r.Socket, "run this as root")
	}
	found := f.runtimeFault()
	if found == nil {
		result := pass(strings.TrimSpace(r.Name + " " + r.Version.Version))
		if r.NextSocket != "" {
			result.Warnings = append(result.Warnings, warn(finding.RuntimeNotReady,
				fmt.Sprintf("the kubelet's configuration has changed since its start: "+
					"it now names %s, where nothing listens", r.NextSocket),
				finding.OnNode("before the kubelet's next start, set containerRuntimeEndpoint back to unix://"+r.Socket, "")))
		}
		if syntax, isBroken := errors.AsType[*containerd.SyntaxError](r.Config.Err); isBroken {
			result.Warnings = append(result.Warnings, warn(finding.RuntimeNotReady,
				"containerd runs with the settings that it read at its start, and its next start will fail: "+syntax.Error(),
				finding.OnNode("correct that line before containerd or the machine restarts", "")))
		}
		if r.Config.Err != nil {
			return unlessUnread(result, "containerd's configuration cannot be read: "+r.Config.Err.Error())
		}
		return result
	}

	explains := []finding.Reason{finding.NodeNotReady, finding.HeartbeatStale}
	if f.kubeletMayFailOf(`runtime|\bCRI\b|\.sock`) {
		explains = append(explains, finding.KubeletNotRunning)
		if restart := f.stepToRestartKubelet(); !slices.Contains(found.steps, restart) {
			found.steps = append(found.steps, restart)
		}
	}
	result := fail(r.Socket, finding.RuntimeNotReady, found.message, f.thenWait(found.steps...)...)
	if r.isStarting() {
		const message = "the container runtime is still starting"
		result = finding.Result{Reason: finding.Starting, Message: message, Steps: f.thenWait(), NotSeen: message}
	}
	result.Explains = explains
	return result
}

// isStarting reports whether the runtime is still loading its containers, which a restart would only begin again.
func (r *Runtime) isStarting() bool {
	young := r.Process.Age > 0 && r.Process.Age < slowStartTime
	failure, _ := errors.AsType[cri.Failure](r.Err)
	return r.Activating || (young && failure.Contains("not initialized yet"))
}

// withoutRuntime returns the result of a check that needs the runtime, where none was asked.
func (f *Facts) withoutRuntime() finding.Result {
	switch {
	case f.Config.Value == nil || f.Hung != nil:
		return f.withoutSettings()
	case slices.Contains(f.Skip, runtimeCheck):
		return skipped(leftOut)
	}
	return skipped("the kubelet's settings name no socket of a container runtime")
}

// isDown reports whether nothing listens at the runtime's socket.
func (r *Runtime) isDown() bool {
	return r != nil && (errors.Is(r.Err, syscall.ECONNREFUSED) || errors.Is(r.Err, syscall.ENOENT))
}

func (f *Facts) runtimeFault() *cause {
	switch r := f.Runtime; {
	case r.isDown():
		return f.whyRuntimeIsDown()
	case errors.Is(r.Err, cri.ErrUnimplemented):
		return f.whyNoCRI()
	case errors.Is(r.Err, cri.ErrNoAnswer):
		message := fmt.Sprintf("the container runtime at %s hangs: there was no answer in %v", r.Socket, answerTime)
		if r.Process.Paused {
			message += fmt.Sprintf("; its process %d is stopped by a signal or a debugger", r.Process.PID)
		}
		return because(message, r.stepToRestart())
	case r.Err != nil:
		message := fmt.Sprintf("the container runtime at %s fails: %s", r.Socket, f.quoteErr(r.Err))
		return because(message, r.stepToReadLog(), r.stepToRestart())
	case !r.Status.RuntimeFault.IsEmpty():
		return because(fmt.Sprintf("%s says that it is not ready: %s", r.Name, f.quote(r.Status.RuntimeFault)),
			r.stepToReadLog(), r.stepToRestart())
	case r.OldAPI && f.kubeletFails() && f.LastError.Value.Contains("runtime.v1."):
		return because(fmt.Sprintf("%s %s speaks only the CRI's version v1alpha2, and this kubelet needs v1",
			r.Name, r.Version.Version), finding.OnNode("upgrade "+r.Name, ""), r.stepToRestart())
	}
	return nil
}

func (f *Facts) whyRuntimeIsDown() *cause {
	r := f.Runtime
	message := "no container runtime listens at " + r.Socket
	if f.Config.Value.RuntimeEndpoint == "" {
		message += ", which is the kubelet's default endpoint"
	}
	// Starting a runtime that is out of use, beside one that runs, would make each pod a second time.
	outOfUse := r.Unit == "" || r.Masked || r.Disabled
	if outOfUse && r.Other != "" {
		text := fmt.Sprintf("set the kubelet's runtime endpoint to unix://%s in %s", r.Other, r.EndpointFile)
		return because(message+"; one does answer at "+r.Other, finding.OnNode(text, ""), stepToReload,
			f.stepToRestartKubelet())
	}
	if r.Unit == "" {
		return because(message, finding.OnNode("start the container runtime that should listen there, or install one", ""))
	}

	var steps []finding.Step
	unit := unitWord(r.Unit)
	switch syntax, _ := errors.AsType[*containerd.SyntaxError](r.Config.Err); {
	case r.Masked:
		message += fmt.Sprintf("; %s is masked", r.Unit)
		const text = "let systemd start it, unless it was masked on purpose"
		steps = append(steps, finding.OnNode(text, "systemctl unmask "+unit))
	case syntax != nil:
		message += "; " + syntax.Error()
		steps = append(steps, finding.OnNode(fmt.Sprintf("correct line %d of %s", syntax.Line, syntax.File), ""))
	case !r.LastError.IsEmpty():
		message += fmt.Sprintf("; %s has failed", r.Unit)
		steps = append(steps, finding.OnNode("correct what its error names; its log has more", r.stepToReadLog().Command))
	case r.Active:
		message += fmt.Sprintf("; %s runs, so its socket has been deleted or is at another path", r.Unit)
	default:
		message += fmt.Sprintf("; %s is stopped", r.Unit)
	}
	if r.Other != "" {
		message += "; another runtime does answer at " + r.Other
	}
	if !r.LastError.IsEmpty() {
		message += "; its last error is: " + f.quote(r.LastError)
	}
	if r.Disabled {
		steps = append(steps, finding.OnNode("let it start at every boot", "systemctl enable "+unit))
	}
	return because(message, append(steps, finding.OnNode("start the container runtime", "systemctl restart "+unit))...)
}

func (f *Facts) whyNoCRI() *cause {
	r := f.Runtime
	message := fmt.Sprintf("the program at %s answers, but does not serve the CRI", r.Socket)
	switch line := r.Config.Value.CRIOff; {
	case line != nil:
		message += fmt.Sprintf(": disabled_plugins turns it off, at line %d of %s", line.Number, line.File)
		step := finding.OnNode("take the CRI out of disabled_plugins in "+line.File, "")
		if line.Whole {
			// A comment loses nothing, so it needs no copy of the file, and a second run finds nothing to change.
			script := fmt.Sprintf(`%d s/^\s*disabled_plugins/# &/`, line.Number)
			step = finding.OnNode("make that line a comment",
				fmt.Sprintf("sed -i --follow-symlinks %s %s", advice.Quote(script), advice.Quote(line.File)))
		}
		return because(message, step, r.stepToRestart())
	case !r.LastError.IsEmpty():
		const text = "correct what that error names, which may be a setting or a damaged file; its log has more"
		return because(message+"; its log says: "+f.quote(r.LastError),
			finding.OnNode(text, r.stepToReadLog().Command), r.stepToRestart())
	}
	return because(message, finding.OnNode("restart it, in case its settings have been corrected since it started",
		r.stepToRestart().Command), finding.OnNode("if that does not help, look for the CRI's error in its log",
		r.stepToReadLog().Command))
}

func (r *Runtime) stepToRestart() finding.Step {
	return r.step("restart the container runtime", "systemctl restart ")
}

func (r *Runtime) stepToReadLog() finding.Step {
	return r.step("read the container runtime's log", "journalctl -n 50 --no-pager -u ")
}

// step returns a step whose command ends with the runtime's unit. It has no command if that is not known.
func (r *Runtime) step(text, command string) finding.Step {
	if r.Unit == "" {
		return finding.OnNode(text, "")
	}
	return finding.OnNode(text, command+unitWord(r.Unit))
}
