package probe

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"time"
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
}

// judge turns evidence into a report. It reads nothing.
func judge(e evidence) Report {
	f, opts := e.files, e.files.opts
	v := verdict{evidence: e}
	a := cmp.Or(e.answer, &answer{})

	v.check("kubeconfig", fileFault(f.Err))
	if f.Err == nil && f.Client == nil {
		v.add("certificate", StatusSkipped)
	} else {
		v.check("certificate", f.certificateFault(e.now))
	}

	switch {
	case opts.Offline:
		v.add("server", StatusSkipped)
	case v.blocked:
		v.add("server", StatusBlocked)
	case e.outage != nil:
		v.check("server", e.outage)
		v.blocked = e.answer == nil // or else the earlier answer stands
	case e.answer == nil:
		v.add("server", StatusBlocked)
		v.cause, v.blocked = &fault{reason: Starting, message: "the files are in order; waiting for " + f.server()}, true
	case a.refusal.is(CredentialPluginFailed):
		v.add("server", StatusBlocked) // there was nothing to send
	default:
		v.check("server", nil)
	}

	if !opts.Offline {
		v.check("authentication", a.refusal)
	} else if mismatch := f.offlineMismatch(); mismatch != nil && !v.blocked {
		v.check("authentication", mismatch)
	} else {
		v.add("authentication", StatusSkipped)
	}
	if opts.RequireNode {
		v.check("node", a.node.fault)
	}
	if opts.RequireHeartbeat {
		v.check("heartbeat", a.lease.fault)
	}
	if opts.RequireServingCertificate {
		v.check("serving-certificate", f.servingFault(e.now))
	}
	warnings := e.warnings()
	if opts.Strict {
		v.check("warnings", cmp.Or(warnings...))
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
	case f == nil:
		v.add(name, StatusOK)
	default:
		v.checks = append(v.checks, CheckResult{name, StatusFailed, f.reason, printable(f.message)})
		v.cause, v.blocked = cmp.Or(v.cause, f), true
	}
}

func (v *verdict) report(warnings []*fault) Report {
	r := Report{Ready: v.cause == nil, Checks: v.checks, Warnings: []Warning{}}
	v.describe(&r)
	if r.Ready {
		r.Reason, r.Message = Ready, v.readyMessage(r)
	} else {
		r.Reason, r.Message, r.Hint = v.cause.reason, printable(v.cause.message), printable(v.hint(v.cause))
	}
	for _, w := range warnings {
		r.Warnings = append(r.Warnings, Warning{w.reason, printable(w.message), printable(v.hint(w))})
	}
	return r
}

func (e evidence) readyMessage(r Report) string {
	switch {
	case e.files.opts.Offline:
		return "the files are in order; the server was not asked"
	case r.Identity == nil:
		return fmt.Sprintf("%s accepts the %s", r.Server, r.Credential)
	}
	return fmt.Sprintf("%s accepts the credential as %s", r.Server, r.Identity.Username)
}

// describe fills in the facts. Where there is an answer, they are those of the
// files that the server was shown.
func (e evidence) describe(r *Report) {
	f := e.files
	r.NodeName = printable(f.opts.NodeName)
	if a := e.answer; a != nil {
		if !a.files.Same(f.Snapshot) {
			f = a.files
		}
		r.VerifiedAt, r.NodeName = a.verifiedAt.UTC(), printable(a.nodeName())
		if a.identity.Username != "" {
			r.Identity = &Identity{Username: printable(a.identity.Username)}
			for _, group := range a.identity.Groups {
				r.Identity.Groups = append(r.Identity.Groups, printable(group))
			}
		}
		if a.node.known {
			r.Node = &Node{Registered: a.node.fault == nil, LastHeartbeat: a.lease.renewed.UTC()}
		}
	}
	r.Kubeconfig, r.CertDir = printable(string(f.Path)), printable(string(f.CertDir))
	if f.Err != nil {
		return
	}
	r.Server, r.Credential = printable(f.server()), f.credential()
	if f.Client == nil {
		return
	}
	c := &Certificate{
		Path:    printable(string(f.Client.CertPath)),
		KeyPath: printable(string(f.Client.KeyPath)),
		Target:  printable(string(f.Client.Target)),
	}
	if leaf := f.Client.Leaf; leaf != nil {
		c.Subject, c.Issuer = printable(leaf.Subject.String()), printable(leaf.Issuer.String())
		c.Serial, c.SHA256 = printable(leaf.SerialNumber.Text(16)), fingerprint(leaf.Raw)
		c.NotBefore, c.NotAfter = leaf.NotBefore, leaf.NotAfter
	}
	r.Certificate = c
}

func (f files) credential() string {
	switch {
	case f.Client != nil:
		return "certificate"
	case f.Config.BearerToken != "":
		return "token"
	case f.Config.ExecProvider != nil:
		return "plugin"
	}
	return "password"
}

func (f files) server() string {
	u, _ := url.Parse(f.Config.Host) // the loader has checked it
	return address(u)
}

// address is u without the parts that can hold a secret.
func address(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

func fingerprint(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}
