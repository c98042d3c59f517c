package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

const kubeletConfigInvalid finding.Reason = "KubeletConfigInvalid"

var stepToReload = finding.OnNode("let systemd read that", "systemctl daemon-reload")

// checkKubelet checks that the kubelet runs.
func checkKubelet(f *Facts) finding.Result {
	k, err := f.Kubelet.Value, f.Kubelet.Err
	switch {
	case f.kubeletSearchFailed():
		return finding.Result{
			Reason:  finding.Undetermined,
			Message: "cannot tell whether the kubelet runs: " + err.Error(),
			Steps:   []finding.Step{finding.OnNode("find out why systemd does not answer", "systemctl status kubelet")},
			NotSeen: err.Error(),
		}
	case err != nil:
		return skipped(err.Error())
	case k == nil:
		return finding.Result{}
	}

	r := pass(string(k.State))
	if k.Restarts > 0 {
		r.Seen += fmt.Sprintf("; restarts: %d", k.Restarts)
	}
	if k.State != kubelet.Running {
		r = fail(r.Seen, finding.KubeletNotRunning, f.describeExit(), f.stepsToStartKubelet()...)
		r.Explains = f.reasonsCausedByKubelet()
		return r
	}
	if f.kubeletIsStarting() {
		return f.starting("the kubelet is still starting: " + f.describeStart() +
			", and has logged no error about its Node since")
	}
	var unread []string
	if k.UnitErr != nil {
		unread = append(unread, "the kubelet's unit cannot be seen: "+k.UnitErr.Error())
	}
	switch err := f.Config.Err; {
	case errors.Is(err, kubelet.ErrFlagsHidden):
		r.NotSeen = f.describeConfigErr()
	case errors.Is(err, fs.ErrPermission):
		unread = append(unread, f.describeConfigErr())
	case err != nil:
		unread = append(unread, f.describeConfigErr())
		r.Warnings = append(r.Warnings, warn(kubeletConfigInvalid,
			"the kubelet runs with the settings that it read at its start, and its next start will fail: "+err.Error(),
			finding.OnNode("correct that file, or restore it from a working node, "+
				"before the kubelet or the machine restarts", "")))
	}
	return unlessUnread(r, unread...)
}

// kubeletFails reports whether the kubelet has ended by itself, and not because someone stopped it.
func (f *Facts) kubeletFails() bool {
	k := f.Kubelet.Value
	return k != nil && (k.State == kubelet.CrashLooping || (k.WhyStopped != "" && !k.Masked))
}

// kubeletMayFailOf reports whether the kubelet fails for no confirmed cause, and has no last error or one that matches.
func (f *Facts) kubeletMayFailOf(pattern string) bool {
	fits := f.LastError.Value.IsEmpty() || f.LastError.Value.Matches(regexp.MustCompile("(?i)"+pattern))
	return f.kubeletFails() && f.exitCause() == nil && fits
}

// reasonsCausedByKubelet returns the reasons that a kubelet causes by not running.
func (f *Facts) reasonsCausedByKubelet() []finding.Reason {
	// The server may be one of this kubelet's static pods.
	reasons := []finding.Reason{finding.ServerUnreachable, finding.ServerError}
	// A running kubelet would ask for a certificate, but that brings none where the request is bound to fail.
	canAsk := f.Credential.Files.Bootstrap != "" || f.awaitsFirstCertificate()
	// On a control plane, the bootstrap credential is untested while the kubelet's own API server is down.
	untested := f.isControlPlane() && !f.Credential.Bootstrap.WasAnswered()
	if canAsk && !untested && !f.Credential.Bootstrap.IsHopeless() {
		reasons = append(reasons, finding.KubeconfigMissing, finding.CertificateMissing, finding.CertificateExpired)
	}
	return reasons
}

// credentialWords matches an error of the kubelet that may be about its credential.
const credentialWords = `cert|kubeconfig|bootstrap|key|client`

// asCauseOfExit lets a failure of the credential explain a kubelet that fails for no other known cause.
func (f *Facts) asCauseOfExit(r finding.Result) finding.Result {
	if r.Status != finding.Failed || r.Inconclusive || slices.Contains(f.reasonsCausedByKubelet(), r.Reason) {
		return r
	}
	if f.kubeletMayFailOf(credentialWords) || (f.neverJoined() && f.exitCause() == nil) {
		r.Explains = append(r.Explains, finding.KubeletNotRunning)
	}
	return r
}

func (f *Facts) describeExit() string {
	k, message := f.Kubelet.Value, "the kubelet is stopped"
	if k.State == kubelet.CrashLooping {
		message = "the kubelet exits and is restarted again and again"
	} else if k.Restarting {
		message = "the kubelet has just exited, and systemd is about to restart it"
	}
	switch found := f.exitCause(); {
	case found != nil:
		message += ": " + found.message
	case f.LastError.Value.IsEmpty() && k.WhyStopped != "":
		message += ": " + k.WhyStopped
	}
	if k.Disabled && k.State == kubelet.Stopped {
		message += "; its unit is disabled, so it does not start at boot"
	}
	if k.EnvironmentErr != nil {
		message += "; " + k.EnvironmentErr.Error()
	}
	return message + f.quoteLog("its last error is")
}

// quoteLog returns the end of a message, with the kubelet's last error after the given words, if its log has one.
func (f *Facts) quoteLog(introduction string) string {
	switch {
	case !f.LastError.Value.IsEmpty():
		return fmt.Sprintf("; %s: %s", introduction, f.quote(f.LastError.Value))
	case f.LastError.Err != nil:
		return "; the kubelet's log cannot be read: " + f.LastError.Err.Error()
	}
	return ""
}

func (f *Facts) stepsToStartKubelet() []finding.Step {
	if found := f.exitCause(); found != nil {
		return f.thenRestart(found.steps...)
	}
	if k := f.Kubelet.Value; k.Restarting && k.State == kubelet.Stopped && f.LastError.Value.IsEmpty() {
		const text = "unless you know what ended it, read its log; run doctor again if it does not stay up"
		return []finding.Step{finding.OnNode(text, f.distro().Log), f.Credential.AdviceFacts().Wait()}
	}
	if f.kubeletFails() {
		return f.thenRestart(finding.OnNode("correct what ends the kubelet; its log has more", f.distro().Log))
	}
	k, wait := f.Kubelet.Value, f.Credential.AdviceFacts().Wait()
	start := finding.OnNode("start the kubelet", "systemctl start "+unitWord(k.Unit))
	switch {
	case k.Masked:
		const text = "let systemd start the kubelet, unless it was masked on purpose"
		return []finding.Step{finding.OnNode(text, "systemctl unmask "+unitWord(k.Unit)), start, wait}
	case k.Disabled:
		start = finding.OnNode("start the kubelet, now and at every boot", "systemctl enable --now "+unitWord(k.Unit))
	}
	return []finding.Step{start, wait}
}

// stepsToEditUnit returns the steps of a change to the kubelet's unit, or to a file that the unit reads.
func (f *Facts) stepsToEditUnit(edit string) []finding.Step {
	return f.thenRestart(finding.OnNode(edit, ""), stepToReload)
}
