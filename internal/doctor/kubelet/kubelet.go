package kubelet

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Check is the name of this subject's check.
const Check = "kubelet"

// ConfigInvalid is the warning for a running kubelet whose next start would fail.
const ConfigInvalid report.Reason = "KubeletConfigInvalid"

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check { return []check.Check{{Name: Check, Run: f.checkKubelet}} }

// checkKubelet checks that the kubelet runs.
func (f *Facts) checkKubelet() report.Result {
	k, err := f.Process.Value, f.Process.Err
	switch {
	case errors.Is(err, errNoUnit):
		return f.withoutUnit()
	case f.UnitIsUnknown():
		r := report.CouldNotLook(report.Undetermined, "cannot tell whether the kubelet runs: "+err.Error(),
			report.OnNode("find out why systemd does not answer", "systemctl status kubelet"))
		r.NotSeen = err.Error()
		return r
	case err != nil:
		return report.Skip(err.Error())
	case k == nil:
		return report.Blocked()
	}
	seen := string(k.State)
	if k.Restarts > 0 {
		seen += fmt.Sprintf("; restarts: %d", k.Restarts)
	}
	switch {
	case k.AwaitsSupervisor:
		return f.Starting(k.Unit + " is still starting, and has yet to start the kubelet")
	case k.State != kubelet.Running:
		return report.Fail(seen, report.KubeletNotRunning, f.describeExit(), f.stepsToStart()...)
	case f.isStarting():
		return f.Starting("the kubelet is still starting: " + f.describeStart() +
			", and has logged no error about its Node since")
	}

	r := report.Pass(seen)
	var unread []string
	if k.UnitErr != nil {
		unread = append(unread, "the kubelet's unit cannot be seen: "+k.UnitErr.Error())
	}
	switch err := f.Config.Err; {
	case errors.Is(err, kubelet.ErrFlagsHidden):
		r.NotSeen = f.describeConfigErr()
	case errors.Is(err, fs.ErrPermission), err != nil && f.Supervisor() != nil:
		unread = append(unread, f.describeConfigErr())
	case err != nil:
		unread = append(unread, f.describeConfigErr())
		r.Warn(ConfigInvalid,
			"the kubelet runs with the settings that it read at its start, and its next start will fail: "+err.Error(),
			report.OnNode("correct that file, or restore it from a working node, "+
				"before the kubelet or the machine restarts", ""))
	}
	return r.UnlessUnread(unread...)
}

func (f *Facts) withoutUnit() report.Result {
	if !f.IsDown() {
		return report.CouldNotLook(report.Undetermined, errNoUnit.Error()+", but the Lease has not expired yet",
			report.OnNode("run doctor again in a minute", ""))
	}
	return report.Fail("", report.KubeletNotRunning, errNoUnit.Error(),
		report.OnNode("restore that unit, or reinstall the kubelet's package; "+
			"if the kubelet has another unit, start that and stop here", ""),
		check.ReloadSystemd,
		report.OnNode("start the kubelet, now and at every boot", "systemctl enable --now kubelet"),
		f.WaitStep())
}

// Fails reports whether the kubelet has exited by itself, and not because someone stopped it.
func (f *Facts) Fails() bool {
	k := f.Process.Value
	return k != nil && (k.State == kubelet.CrashLooping || (k.WhyStopped != "" && !k.Masked))
}

// ExitMayMatch reports whether the kubelet fails for no confirmed cause, and has no last error or one that matches.
func (f *Facts) ExitMayMatch(pattern string) bool {
	fits := f.LastError.Value.IsEmpty() || f.LastError.Value.Matches(regexp.MustCompile("(?i)"+pattern))
	return f.Fails() && f.ExitCause() == nil && fits
}

// ExitsForLackOfNode reports whether the kubelet has given up on registering its Node, as it does after a while.
func (f *Facts) ExitsForLackOfNode() bool {
	return !f.LastError.Value.IsEmpty() && f.ExitMayMatch(kubelet.NotRegistered)
}

func (f *Facts) describeExit() string {
	k, message := f.Process.Value, "the kubelet is stopped"
	if k.State == kubelet.CrashLooping {
		message = "the kubelet is in a crash loop"
	} else if k.Restarting {
		message = "the kubelet has just exited, and is about to be restarted"
	}
	if k.SupervisorFails() && !k.SupervisorRuns() {
		message += ", along with " + k.Unit
	}
	switch found := f.ExitCause(); {
	case found != nil:
		message += ": " + found.Message
	case f.LastError.Value.IsEmpty() && k.WhyStopped != "":
		message += ": " + k.WhyStopped
	}
	if k.Disabled && k.State == kubelet.Stopped {
		message += "; its unit is disabled, so it does not start at boot"
	}
	if k.EnvironmentErr != nil {
		message += "; " + k.EnvironmentErr.Error()
	}
	return message + f.QuoteLastError("its last error is")
}

func (f *Facts) stepsToStart() []report.Step {
	k := f.Process.Value
	start := report.OnNode("start the kubelet", "systemctl start "+check.UnitWord(k.Unit))
	log := f.Distro().Log
	if k.SupervisorFails() {
		log = distro.UnitLog(k.Unit)
	}
	switch found := f.ExitCause(); {
	case found != nil:
		return f.ThenRestart(found.Steps...)
	case k.Restarting && k.State == kubelet.Stopped && f.LastError.Value.IsEmpty():
		const text = "unless you know why it exited, read its log; run doctor again if it does not stay up"
		return []report.Step{report.OnNode(text, log), f.WaitStep()}
	case f.Fails():
		text := "correct what makes the kubelet exit; its log has more"
		if s := f.Supervisor(); s != nil {
			text = "correct what keeps the kubelet from running; its settings come from " + s.Kubelet.Settings +
				", and this log has more"
		}
		return f.ThenRestart(report.OnNode(text, log))
	case k.Masked:
		const text = "unmask the kubelet, unless it was masked on purpose"
		return []report.Step{report.OnNode(text, "systemctl unmask "+check.UnitWord(k.Unit)), start, f.WaitStep()}
	case k.Disabled:
		start = report.OnNode("start the kubelet, now and at every boot", "systemctl enable --now "+check.UnitWord(k.Unit))
	}
	return []report.Step{start, f.WaitStep()}
}
