package doctor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

const kubeletNotRunning finding.Reason = "KubeletNotRunning"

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
		return finding.Result{Status: finding.Skipped, NotSeen: err.Error()}
	case k == nil:
		return finding.Result{}
	}

	r := pass(string(k.State))
	if k.Restarts > 0 {
		r.Seen += fmt.Sprintf("; restarts: %d", k.Restarts)
	}
	if k.State != kubelet.Running {
		r = fail(r.Seen, kubeletNotRunning, f.describeExit(), f.stepsToStartKubelet()...)
		r.Explains = f.reasonsCausedByKubelet()
		return r
	}
	var notSeen []string
	if k.UnitErr != nil {
		notSeen = append(notSeen, "the kubelet's unit cannot be seen: "+k.UnitErr.Error())
	}
	if f.Config.Err != nil {
		notSeen = append(notSeen, "the kubelet's configuration cannot be read: "+f.Config.Err.Error())
	}
	r.NotSeen = strings.Join(notSeen, "; ")
	return r
}

// kubeletSearchFailed reports whether there may be a kubelet that systemd did not tell of.
func (f *Facts) kubeletSearchFailed() bool {
	_, neverVisible := errors.AsType[notVisible](f.Kubelet.Err)
	return f.Kubelet.Err != nil && !neverVisible
}

// reasonsCausedByKubelet returns the reasons that a kubelet causes by not running.
func (f *Facts) reasonsCausedByKubelet() []finding.Reason {
	// The server may be one of this kubelet's static pods.
	reasons := []finding.Reason{finding.ServerUnreachable, finding.ServerError}
	// A running kubelet would ask for a certificate. When a join fails for want of a container runtime, kubeadm still
	// removes the bootstrap kubeconfig.
	canAsk := f.Credential.Files.Bootstrap != "" || f.awaitsFirstCertificate()
	if canAsk || (f.runtimeIsDown() && !f.neverJoined()) {
		reasons = append(reasons, finding.KubeconfigMissing, finding.CertificateMissing, finding.CertificateExpired)
	}
	return reasons
}

func (f *Facts) describeExit() string {
	k, message := f.Kubelet.Value, "the kubelet is stopped"
	if k.State == kubelet.CrashLooping {
		message = "the kubelet exits and is restarted again and again"
	}
	if f.LastError.Value == "" && k.WhyStopped != "" {
		message += ": " + k.WhyStopped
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
	k, steps := f.Kubelet.Value, f.stepsToStartRuntime()
	if failing := k.State == kubelet.CrashLooping || (k.WhyStopped != "" && !k.Masked); failing {
		if steps == nil {
			const text = "correct what the message above names; the kubelet's log has more"
			steps = []finding.Step{finding.OnNode(text, f.distro().Log)}
		}
		return f.thenRestart(steps...)
	}
	unit := advice.Quote(strings.TrimSuffix(k.Unit, ".service"))
	if k.Masked {
		const text = "let systemd start the kubelet, unless it was masked on purpose"
		steps = append(steps, finding.OnNode(text, "systemctl unmask "+unit))
	}
	return append(steps, finding.OnNode("start the kubelet", "systemctl start "+unit), f.Credential.AdviceFacts().Wait())
}

// stepsToEditUnit returns the steps of a change to the kubelet's unit, or to a file that the unit reads.
func (f *Facts) stepsToEditUnit(edit string) []finding.Step {
	reload := finding.OnNode("let systemd read that", "systemctl daemon-reload")
	return f.thenRestart(finding.OnNode(edit, ""), reload)
}
