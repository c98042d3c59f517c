package probe

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// evidence is all that a verdict rests on.
type evidence struct {
	files files
	now   time.Time
	// answer is the last word on the credential, if there is one. While an
	// attempt on files is under way, it may be about the files before them.
	answer *answer
	// outage is set if the server has failed since then.
	outage *fault
	// outlook is set if the server was asked about a missing or expired certificate.
	outlook *outlook
	// namedTrial is how files.named fared, if the store's certificate failed.
	namedTrial trial
	// logged is the running kubelet's own last word on a Node or a Lease that fails.
	logged string
}

func (e evidence) authenticated() bool { return e.answer != nil && e.answer.authFault == nil }

// take makes a the only word from the server.
func (e *evidence) take(a *answer) {
	e.outage = a.outage
	if a.outage == nil {
		e.answer = a
	}
}

// judge turns evidence into a report. It reads nothing.
func judge(e evidence) Report {
	f, opts := e.files, e.files.opts
	v := verdict{evidence: e}
	a := cmp.Or(e.answer, &answer{})

	v.check(finding.KubeconfigCheck, f.kubeconfigFault())
	v.checkCertificate()
	if opts.Offline {
		v.checkOffline()
	} else {
		v.checkServer()
		v.check(finding.AuthenticationCheck, e.explainClock(a.authFault))
	}
	if f.doctor != nil {
		v.checkKubelet()
	}
	if opts.RequireNode {
		v.check(finding.NodeCheck, e.nodeFault(a))
	}
	if opts.RequireHeartbeat {
		v.check(finding.HeartbeatCheck, e.heartbeatFault(a))
	}
	if opts.RequireNodeReady {
		v.check(finding.NodeReadyCheck, cmp.Or(a.node.fault, a.node.notReady, e.runtimeFault()))
	}
	if opts.RequireServingCertificate {
		v.check(finding.ServingCertificateCheck, explainServing(f.servingFault(e.now), a.servingRequests))
	}
	warnings := e.warnings()
	if opts.Strict {
		v.check(finding.WarningsCheck, cmp.Or(warnings...))
	}
	return v.report(warnings)
}

// A verdict collects checks in order. The first failure is the root cause, and
// blocks the checks after it.
type verdict struct {
	evidence
	checks  []CheckResult
	cause   *fault
	blocked bool
}

func (v *verdict) add(name string, status Status) {
	v.checks = append(v.checks, CheckResult{Name: name, Status: status})
}

func (v *verdict) check(name string, f *fault) {
	switch {
	case v.blocked:
		v.add(name, StatusBlocked)
		return
	case f == nil:
		v.add(name, StatusOK)
		return
	case v.undecided(f):
		v.add(name, StatusBlocked)
	default:
		v.checks = append(v.checks, CheckResult{name, StatusFailed, f.reason, redact.Printable(f.message)})
	}
	v.cause, v.blocked = cmp.Or(v.cause, f), true
}

// undecided reports whether f leaves nothing known to be wrong. For Diagnose, that
// includes what keeps this process from seeing the node.
func (v *verdict) undecided(f *fault) bool {
	if f.is(Starting) || v.files.doctor == nil {
		return f.is(Starting)
	}
	blind := f.problem == advice.PluginUnderHostRoot || f.problem == advice.LinkMountedElsewhere || errors.Is(v.files.Err, hostfs.ErrNoRoot)
	return blind || f.is(PermissionDenied) || f.is(StaleMount) || f.is(IdentityUnverified) || f.is(Undetermined)
}

func (v *verdict) checkCertificate() {
	if v.files.Err == nil && v.files.Client == nil {
		v.add(finding.CertificateCheck, StatusSkipped)
		return
	}
	found := v.files.certificateFault(v.now)
	if v.authenticated() && found.is(CertificateNotYetValid) {
		found = nil
	}
	v.check(finding.CertificateCheck, v.explainClock(found))
}

func (v *verdict) checkServer() {
	switch {
	case v.blocked:
		v.add(finding.ServerCheck, StatusBlocked)
	case v.outage != nil:
		v.check(finding.ServerCheck, v.files.explainOutage(v.outage))
		// The later checks show the answer from before the outage, if there is one.
		v.blocked = v.answer == nil
	case v.answer == nil:
		v.check(finding.ServerCheck, &fault{reason: Starting, message: "the files are in order; waiting for " + v.files.server()})
	case v.answer.authFault.is(CredentialPluginFailed):
		v.add(finding.ServerCheck, StatusBlocked) // there was nothing to send
	default:
		v.check(finding.ServerCheck, nil)
	}
}

func (v *verdict) checkOffline() {
	v.add(finding.ServerCheck, StatusSkipped)
	if mismatch := v.files.offlineNameFault(); mismatch != nil && !v.blocked {
		v.check(finding.AuthenticationCheck, mismatch)
	} else {
		v.add(finding.AuthenticationCheck, StatusSkipped)
	}
}

func (v *verdict) report(warnings []*fault) Report {
	r := Report{Ready: v.cause == nil, Steps: []Step{}, Checks: v.checks, Warnings: []Warning{}}
	v.describe(&r)
	if r.Ready {
		r.Reason, r.Message = Ready, v.readyMessage(r)
	} else {
		r.Reason, r.Message = v.cause.reason, redact.Printable(v.cause.message)
		r.Steps, r.Hint = v.advise(v.cause)
	}
	if s := v.bootstrapFor(v.cause); s != nil {
		r.Bootstrap = s.describe(v.files.Bootstrap)
	}
	if len(warnings) > 0 {
		r.WarningSteps = map[Reason][]Step{}
	}
	for _, w := range warnings {
		steps, hint := v.advise(w)
		r.Warnings = append(r.Warnings, Warning{w.reason, redact.Printable(w.message), hint})
		r.WarningSteps[w.reason] = steps
	}
	return r
}

func (e evidence) readyMessage(r Report) string {
	switch {
	case e.files.opts.Offline:
		return "the files are in order; the server was not asked"
	case e.files.doctor != nil:
		return fmt.Sprintf("the node %s is Ready, and its heartbeat reaches %s", r.NodeName, r.Server)
	case r.Identity == nil:
		return fmt.Sprintf("%s accepts the %s", r.Server, r.Credential)
	}
	return fmt.Sprintf("%s accepts the credential as %s", r.Server, r.Identity.Username)
}
