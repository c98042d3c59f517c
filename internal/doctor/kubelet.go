package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

// slowStartTime is how long a kubelet on a slow machine may take to report, without any fault.
const slowStartTime = 90 * time.Second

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
		return finding.Result{
			Reason: finding.Starting,
			Message: fmt.Sprintf("the kubelet is still starting: it began %s, and has logged no error about its Node",
				finding.Ago(f.Credential.Now.Add(-k.Age), f.Credential.Now)),
			Steps:    f.thenWait(),
			Explains: []finding.Reason{finding.NodeNotRegistered, finding.HeartbeatStale, finding.NodeNotReady},
			NotSeen:  "it is still starting",
		}
	}
	var notSeen []string
	if k.UnitErr != nil {
		notSeen = append(notSeen, "the kubelet's unit cannot be seen: "+k.UnitErr.Error())
	}
	if f.Config.Err != nil {
		notSeen = append(notSeen, f.describeConfigErr())
	}
	r.NotSeen = strings.Join(notSeen, "; ")
	return r
}

// kubeletIsStarting reports whether a young kubelet has yet to make its first report, with no sign that it will fail.
func (f *Facts) kubeletIsStarting() bool {
	k := f.Kubelet.Value
	young := k.Age > 0 && k.Age < slowStartTime && k.Restarts == 0
	quiet := f.LastError.Value == "" && f.LastError.Err == nil && !k.LackKubeconfig()
	if !young || !quiet || !f.Credential.Authenticated() {
		return false
	}
	a, log := f.Credential.Answer, f.Log.Value
	switch {
	case !a.Node.Known || !a.Lease.Known:
		return false
	case a.Node.Fault != nil: // The Node may also have been deleted since the kubelet made it.
		return !log.Empty && !log.Registered
	case !a.Lease.Renewed.After(f.Credential.Now.Add(-k.Age)):
		return true
	}
	notYet := regexp.MustCompile(`may not have completed yet|has yet to be successful|not yet initialized|stopped posting`)
	return f.heartbeatIsLive() && !a.Node.Ready && notYet.MatchString(a.Node.Message)
}

// kubeletFails reports whether the kubelet has ended by itself, and not because someone stopped it.
func (f *Facts) kubeletFails() bool {
	k := f.Kubelet.Value
	return k != nil && (k.State == kubelet.CrashLooping || (k.WhyStopped != "" && !k.Masked))
}

// kubeletMayFailOf reports whether the kubelet fails for no confirmed cause, and has no last error or one that matches.
func (f *Facts) kubeletMayFailOf(pattern string) bool {
	fits := f.LastError.Value == "" || regexp.MustCompile("(?i)"+pattern).MatchString(f.LastError.Value)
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
	}
	switch found := f.exitCause(); {
	case found != nil:
		message += ": " + found.message
	case f.LastError.Value == "" && k.WhyStopped != "":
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
	case f.LastError.Value != "":
		return fmt.Sprintf("; %s: %s", introduction, f.LastError.Value)
	case f.LastError.Err != nil:
		return "; the kubelet's log cannot be read: " + f.LastError.Err.Error()
	}
	return ""
}

func (f *Facts) stepsToStartKubelet() []finding.Step {
	if found := f.exitCause(); found != nil {
		return f.thenRestart(found.steps...)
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
