package pods

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

// checkRuntime checks that the container runtime answers a call of the CRI.
func (f *Facts) checkRuntime() report.Result {
	r := f.Runtime
	switch {
	case r == nil:
		return f.withoutRuntime()
	case errors.Is(r.Err, fs.ErrPermission):
		return report.CouldNotLook(report.Undetermined, "this user may not connect to the container runtime at "+r.Socket,
			report.OnNode("run this as root", ""))
	case f.runtimeAwaitsKubelet():
		return report.Blocked()
	}
	found := f.runtimeFault()
	if found == nil {
		result := report.Pass(strings.TrimSpace(r.Name + " " + r.Version.Version))
		if r.NextSocket != "" {
			result.Warn(report.RuntimeNotReady,
				fmt.Sprintf("the kubelet's configuration has changed since its start: "+
					"it now names %s, where nothing listens", r.NextSocket),
				report.OnNode("before the kubelet's next start, set containerRuntimeEndpoint back to unix://"+r.Socket, ""))
		}
		if syntax, isBroken := errors.AsType[*runtime.ConfigSyntaxError](r.Config.Err); isBroken && r.Child == nil {
			result.Warn(report.RuntimeNotReady,
				"containerd runs with the settings that it read at its start, and its next start will fail: "+syntax.Error(),
				report.OnNode("correct that line before containerd or the machine restarts", ""))
		}
		if r.Config.Err != nil {
			return result.UnlessUnread("containerd's configuration cannot be read: " + r.Config.Err.Error())
		}
		return result
	}

	if r.isStarting() {
		const message = "the container runtime is still starting"
		result := f.Kubelet.Starting(message)
		result.NotSeen = message
		return result
	}
	restart := f.Kubelet.RestartStep()
	if f.Kubelet.ExitMayMatch(kubelet.RuntimeErrors) && r.Child == nil && !slices.Contains(found.Steps, restart) {
		found.Steps = append(found.Steps, restart)
	}
	return report.Fail(r.Socket, report.RuntimeNotReady, found.Message, f.Kubelet.ThenWaitForDoctor(found.Steps...)...)
}

// runtimeAwaitsKubelet reports whether the runtime is down only since whatever starts it is.
func (f *Facts) runtimeAwaitsKubelet() bool {
	r, k := f.Runtime, f.Kubelet
	if r.Child == nil || !r.isDown() {
		return r.IsIdle && !r.Failed && !r.Masked && !k.Runs() && !k.Fails()
	}
	endedIt := !k.LastError.Value.IsEmpty() && k.ExitMayMatch(kubelet.RuntimeErrors)
	return !r.Activating && k.Process.Value.SupervisorFails() && !endedIt
}

// isStarting reports whether the runtime is still loading its containers, which a restart would only begin again.
func (r *Runtime) isStarting() bool {
	young := r.Process.Age > 0 && r.Process.Age < check.SlowStartTime
	failure, _ := errors.AsType[runtime.Failure](r.Err)
	return (r.Activating && r.LastError.IsEmpty()) || (young && failure.Contains(stillLoading))
}

// withoutRuntime returns the result of a check that needs the runtime, where none was asked.
func (f *Facts) withoutRuntime() report.Result {
	if f.Kubelet.Config.Value == nil || f.Kubelet.ReadHung {
		return f.Kubelet.WithoutSettings()
	}
	return report.Skip("the kubelet's settings name no socket of a container runtime")
}

// isDown reports whether nothing listens at the runtime's socket.
func (r *Runtime) isDown() bool {
	return r != nil && (errors.Is(r.Err, syscall.ECONNREFUSED) || errors.Is(r.Err, syscall.ENOENT))
}

func (f *Facts) runtimeFault() *report.Finding {
	switch r := f.Runtime; {
	case r.isDown():
		return f.whyRuntimeIsDown()
	case errors.Is(r.Err, runtime.ErrUnimplemented):
		return f.whyNoCRI()
	case errors.Is(r.Err, runtime.ErrNoAnswer):
		message := fmt.Sprintf("the container runtime at %s hangs: there was no answer in %v", r.Socket, check.AnswerTime)
		if r.Process.Paused {
			message += fmt.Sprintf("; its process %d is stopped by a signal or a debugger", r.Process.PID)
		}
		return report.Because(message, r.stepToRestart())
	case r.Err != nil:
		message := fmt.Sprintf("the container runtime at %s fails: %s", r.Socket, f.Kubelet.QuoteRuntimeError(r.Err))
		return report.Because(message, r.stepToReadLog(), r.stepToRestart())
	case !r.Status.RuntimeFault.IsEmpty():
		return report.Because(fmt.Sprintf("%s says that it is not ready: %s", r.Name, f.Kubelet.Quote(r.Status.RuntimeFault)),
			r.stepToReadLog(), r.stepToRestart())
	case r.OldAPI && f.Kubelet.Fails() && f.Kubelet.LastError.Value.Contains(needsCRIv1):
		return report.Because(fmt.Sprintf("%s %s speaks only the CRI's version v1alpha2, and this kubelet needs v1",
			r.Name, r.Version.Version), report.OnNode("upgrade "+r.Name, ""), r.stepToRestart())
	}
	return nil
}

func (f *Facts) whyRuntimeIsDown() *report.Finding {
	r := f.Runtime
	message := "no container runtime listens at " + r.Socket
	if f.Kubelet.Config.Value.RuntimeEndpoint == "" {
		message += ", which is the kubelet's default endpoint"
	}
	// Starting a runtime that is out of use, beside one that runs, would make each pod a second time.
	outOfUse := r.Unit == "" || r.Masked || r.Disabled
	if outOfUse && r.Other != "" {
		text := fmt.Sprintf("set the kubelet's runtime endpoint to unix://%s in %s", r.Other, r.EndpointFile)
		return report.Because(message+"; one does answer at "+r.Other, report.OnNode(text, ""), check.ReloadSystemd,
			f.Kubelet.RestartStep())
	}
	if r.Unit == "" {
		const text = "start the container runtime that should listen there, or install one"
		return report.Because(message, report.OnNode(text, ""))
	}

	var steps []report.Step
	unit := check.UnitWord(r.Unit)
	switch syntax, _ := errors.AsType[*runtime.ConfigSyntaxError](r.Config.Err); {
	case r.Masked:
		message += fmt.Sprintf("; %s is masked", r.Unit)
		const text = "unmask it, unless it was masked on purpose"
		steps = append(steps, report.OnNode(text, "systemctl unmask "+unit))
	case r.Child != nil:
		message += fmt.Sprintf("; %s runs that containerd", r.Unit)
		if syntax != nil {
			message += "; " + syntax.Error()
		}
		steps = append(steps, report.OnNode("correct what makes it exit; its settings come from "+r.Child.Settings+
			", and this log has more", r.stepToReadLog().Command))
	case syntax != nil:
		message += "; " + syntax.Error()
		steps = append(steps, report.OnNode(fmt.Sprintf("correct line %d of %s", syntax.Line, syntax.File), ""))
	case !r.LastError.IsEmpty():
		message += fmt.Sprintf("; %s has failed", r.Unit)
		steps = append(steps, report.OnNode("correct what its error names; its log has more", r.stepToReadLog().Command))
	case r.Active:
		message += fmt.Sprintf("; %s runs, so its socket has been deleted or is at another path", r.Unit)
	default:
		message += fmt.Sprintf("; %s is stopped", r.Unit)
	}
	if r.Other != "" {
		message += "; another runtime does answer at " + r.Other
	}
	if !r.LastError.IsEmpty() {
		message += "; its last error is: " + f.Kubelet.Quote(r.LastError)
	}
	if r.Disabled {
		steps = append(steps, report.OnNode("enable it, so that it starts at every boot", "systemctl enable "+unit))
	}
	steps = append(steps, report.OnNode("start the container runtime", r.stepToRestart().Command))
	return report.Because(message, steps...)
}

func (f *Facts) whyNoCRI() *report.Finding {
	r := f.Runtime
	message := fmt.Sprintf("the program at %s answers, but does not serve the CRI", r.Socket)
	switch line := r.Config.Value.CRIOff; {
	case line != nil:
		message += fmt.Sprintf(": disabled_plugins turns it off, at line %d of %s", line.Number, line.File)
		step := report.OnNode("take the CRI out of disabled_plugins in "+r.placeOf(line.File), "")
		if line.Whole && r.Child == nil {
			// A comment loses nothing, so it needs no copy of the file, and a second run finds nothing to change.
			script := fmt.Sprintf(`%d s/^\s*disabled_plugins/# &/`, line.Number)
			step = report.OnNode("comment that line out",
				fmt.Sprintf("sed -i --follow-symlinks %s %s", report.ShellQuote(script), report.ShellQuote(line.File)))
		}
		return report.Because(message, step, r.stepToRestart())
	case !r.LastError.IsEmpty():
		const text = "correct what that error names, which may be a setting or a damaged file; its log has more"
		return report.Because(message+"; its log says: "+f.Kubelet.Quote(r.LastError),
			report.OnNode(text, r.stepToReadLog().Command), r.stepToRestart())
	}
	return report.Because(message, report.OnNode("restart it, in case its settings have been corrected since it started",
		r.stepToRestart().Command), report.OnNode("if that does not help, look for the CRI's error in its log",
		r.stepToReadLog().Command))
}

// placeOf says where a user changes what a file of the runtime's holds.
func (r *Runtime) placeOf(file string) string {
	if r.Child != nil {
		return r.Child.Settings
	}
	return file
}

func (r *Runtime) stepToRestart() report.Step {
	step := report.OnNode("restart the container runtime", "")
	if r.Child != nil {
		step.Text += ", along with all else of " + r.Unit
	}
	if r.Unit != "" {
		step.Command = "systemctl restart " + strings.Join(r.unitWords(), " ")
	}
	return step
}

func (r *Runtime) stepToReadLog() report.Step {
	step := report.OnNode("read the container runtime's log", "")
	if r.Child != nil {
		step.Command = r.Child.Log(r.Unit)
	} else if r.Unit != "" {
		step.Command = distro.UnitLog(strings.Join(r.unitWords(), " -u "))
	}
	return step
}

// unitWords returns the runtime's services as words of a command.
func (r *Runtime) unitWords() []string {
	if r.Behind == "" {
		return []string{check.UnitWord(r.Unit)}
	}
	return []string{check.UnitWord(r.Behind), check.UnitWord(r.Unit)}
}
