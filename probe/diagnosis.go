package probe

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// This file judges what Diagnose has seen of the kubelet. For the other verbs,
// which see none, each function leaves the usual fault as it is.

func (f files) kubeconfigFault() *fault {
	if f.doctor != nil && f.doctor.neverJoined {
		return &fault{reason: KubeconfigMissing, message: "this node has not joined a cluster", problem: advice.NeverJoined}
	}
	return fileFault(f.Err)
}

// checkKubelet is never blocked, since a kubelet that does not run may be the
// cause of an earlier failure.
func (v *verdict) checkKubelet() {
	switch x := v.files.doctor; {
	case x.kubelet == nil:
		v.checks = append(v.checks, CheckResult{Name: "kubelet", Status: StatusSkipped, Message: redact.Printable(x.unseen)})
	case x.kubelet.State == kubelet.Running:
		v.add("kubelet", StatusOK)
	default:
		if v.cause != nil && v.mayFollowFromKubelet(v.cause) {
			v.cause = nil
		}
		v.blocked = false
		v.check("kubelet", v.kubeletFault(x.kubelet))
	}
	if v.files.opts.Offline && v.cause == nil {
		v.cause, v.blocked = &fault{reason: Undetermined, message: "the files are in order, but only the server can say whether the node works"}, true
	}
}

// mayFollowFromKubelet holds for a file that a running kubelet would write, and for
// a server that is down, which may be one of this kubelet's static pods.
func (v *verdict) mayFollowFromKubelet(found *fault) bool {
	// kubeadm removes the bootstrap kubeconfig even when a join fails, as it does without a runtime.
	couldAsk := v.files.Bootstrap != "" || v.files.doctor.kubelet.DeadRuntime != ""
	wouldWrite := found.wantsCertificate() && couldAsk && found.problem != advice.NeverJoined
	return wouldWrite || found.outage() || v.undecided(found)
}

func (e evidence) kubeletFault(k *kubelet.Details) *fault {
	found := &fault{reason: KubeletNotRunning, message: "the kubelet is stopped"}
	if k.State == kubelet.CrashLooping {
		found.message = "the kubelet exits and is restarted again and again"
	}
	switch {
	case k.LastError != "":
		found.message += "; its last error is: " + e.quoteLog(k.LastError)
	case k.Ending != "":
		found.message += ": " + k.Ending
	}
	if k.State == kubelet.CrashLooping || k.Ending != "" && !k.Masked {
		found.problem = advice.KubeletFails
	}
	return found
}

// quoteLog takes the secrets out of a line of the kubelet's log.
func (e evidence) quoteLog(line string) string {
	if line == "" {
		return ""
	}
	var secrets redact.Secrets
	secrets.AddSettings(e.files.doctor.environment(), nil)
	if e.files.Err == nil {
		secrets = append(secrets, e.files.Config.BearerToken, e.files.Config.Password)
	}
	return secrets.QuoteLog(line)
}

// withLog adds the running kubelet's own words to a fault.
func (e evidence) withLog(found *fault) *fault {
	if found == nil || e.logged == "" {
		return found
	}
	quoted := *found
	quoted.message += "; the kubelet says: " + e.quoteLog(e.logged)
	return &quoted
}

// heartbeatIsLive reports whether the Lease is in date and, if a kubelet is seen,
// was renewed since that started.
func (e evidence) heartbeatIsLive(a *answer) bool {
	k := e.files.doctor.seen()
	return a.lease.known && a.lease.fault == nil && (k == nil || k.Age == 0 || a.lease.renewed.After(e.now.Add(-k.Age)))
}

// claimedElsewhere reports whether another machine sends the Node's heartbeat.
func (e evidence) claimedElsewhere(a *answer) bool {
	own, reported := e.files.doctor.bootID, a.node.BootID
	return a.lease.known && a.lease.fault == nil && own != "" && reported != "" && own != reported
}

func (e evidence) nodeFault(a *answer) *fault {
	if mismatch := e.nameMismatch(a); mismatch != nil {
		return mismatch
	}
	found := e.withLog(a.node.fault)
	if found != a.node.fault && found.problem == "" {
		found.problem = advice.RegistrationRefused
	}
	return found
}

// nameMismatch yields to a live heartbeat from this machine: the kubelet may have a
// name from a cloud provider, or from before the host was renamed.
func (e evidence) nameMismatch(a *answer) *fault {
	own := e.files.doctor.nodeName()
	if own == "" || !e.authenticated() || own == a.nodeName() {
		return nil
	}
	found := &fault{reason: NodeNameMismatch, message: fmt.Sprintf("the kubelet calls itself %s, but its credential is for the node %s", own, a.nodeName())}
	switch live := e.heartbeatIsLive(a); {
	case live && e.claimedElsewhere(a):
		found.problem = advice.CopiedCredential
	case live:
		return nil
	}
	return found
}

func (e evidence) heartbeatFault(a *answer) *fault {
	found := a.lease.fault
	if found == nil && a.lease.known && !e.heartbeatIsLive(a) {
		found = &fault{reason: HeartbeatStale, message: fmt.Sprintf("the kubelet has sent no heartbeat since it started; the last was at %s", stamp(a.lease.renewed))}
	}
	if x := e.files.doctor; found == nil && x != nil && x.kubelet == nil && e.claimedElsewhere(a) {
		return &fault{reason: Undetermined, problem: advice.OthersHeartbeat,
			message: fmt.Sprintf("the heartbeat of %s comes from another machine or an earlier boot, and no kubelet can be seen here", a.nodeName())}
	}
	return e.withLog(found)
}

// runtimeFault covers the half minute that a kubelet takes to report a dead runtime.
func (e evidence) runtimeFault() *fault {
	k := e.files.doctor.seen()
	if k == nil || k.DeadRuntime == "" {
		return nil
	}
	return &fault{reason: NodeNotReady, message: fmt.Sprintf("the container runtime does not listen at %s, though the Node still says Ready", k.DeadRuntime)}
}

// explainServing says how the newest request for a serving certificate stands.
func explainServing(found *fault, requests []apiserver.SigningRequest) *fault {
	if found == nil || len(requests) == 0 {
		return found
	}
	newest, _ := newestRequest(requests)
	// A kubelet soon follows a denied request with another, which must not hide the denial.
	denied := slices.DeleteFunc(slices.Clone(requests), func(r apiserver.SigningRequest) bool { return !r.Denied && !r.Failed })
	switch {
	case newest.Pending():
		found.message += fmt.Sprintf("; the request %s is pending", newest.Name)
	case newest.Approved && !newest.Signed && !newest.Failed:
		found.message += fmt.Sprintf("; the request %s is approved but not signed", newest.Name)
		found.problem = advice.RequestNotSigned
	}
	if len(denied) > 0 {
		last, _ := newestRequest(denied)
		found.message += fmt.Sprintf("; the request %s was denied: %s", last.Name, last.Why)
		if !newest.Pending() {
			found.problem = cmp.Or(found.problem, advice.ServingRequestDenied)
		}
	}
	return found
}

func (e evidence) rotationWarning() *fault {
	if k := e.files.doctor.seen(); k == nil || !k.Known || k.RotateCertificates || !e.files.usesLink() {
		return nil
	}
	return &fault{reason: RotationOff, message: fmt.Sprintf("rotateCertificates is off, so nothing renews %s", e.files.Store.CertPath)}
}

// claimWarning leaves a kubelet time to report a new boot.
func (e evidence) claimWarning() *fault {
	k := e.files.doctor.seen()
	if k == nil || k.Age < 2*kubeletStartUp || !e.authenticated() || !e.claimedElsewhere(e.answer) {
		return nil
	}
	return &fault{reason: NodeClaimedElsewhere, message: fmt.Sprintf("another machine reports as the Node %s: its boot ID is not this machine's", e.answer.nodeName())}
}
