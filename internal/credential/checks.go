package credential

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Judge runs the gate's checks. It reads nothing. The first check that does not pass gives the verdict.
func (e Evidence) Judge() report.Judgement {
	j := report.Judgement{Warnings: e.Warnings()}
	blocked := false
	add := func(name string, r report.Result) {
		r.Name = name
		j.Checks = append(j.Checks, r)
		// During an outage, the checks after that of the server still show the answer from before it.
		blocked = blocked || (!r.Passes() && name != report.ServerCheck)
	}
	addIf := func(required bool, name string, check func() report.Result) {
		if required && blocked {
			add(name, report.Blocked())
		} else if required {
			add(name, check())
		}
	}
	opts := e.Files.Options
	add(report.KubeconfigCheck, e.CheckKubeconfig())
	add(report.CertificateCheck, e.CheckCertificate())
	add(report.ServerCheck, e.CheckServer())
	add(report.AuthenticationCheck, e.CheckAuthentication())
	addIf(opts.RequireNode, report.NodeCheck, e.CheckNode)
	addIf(opts.RequireHeartbeat, report.HeartbeatCheck, e.CheckHeartbeat)
	addIf(opts.RequireNodeReady, report.NodeReadyCheck, e.CheckNodeReady)
	addIf(opts.RequireServingCertificate, report.ServingCertificateCheck, e.CheckServingCertificate)
	addIf(opts.Strict, report.WarningsCheck, func() report.Result { return report.Strictly(j.Warnings) })

	if first := slices.IndexFunc(j.Checks, func(r report.Result) bool { return !r.Passes() }); first >= 0 {
		j.Headline = j.Checks[first]
	} else {
		j.Headline = report.AllPass(e.readyMessage())
	}
	return j
}

// IsUntested reports whether a failure says nothing about the credential, and so may be the same on every node.
func (e Evidence) IsUntested(failure report.Result) bool {
	if failure.Reason == report.ServerUntrusted {
		fault := e.Answer.AuthFault
		isServers := fault.Server.Kind == kube.WrongName || fault.Server.Kind == kube.OutOfDate
		return isServers && !fault.causedByClock
	}
	return failure.Inconclusive || failure.Reason.Has(report.Outage|report.Untested)
}

func (e Evidence) readyMessage() string {
	switch f := e.ReportedFiles(); {
	case f.Options.Offline:
		return "the files are in order; the server was not asked"
	case e.Answer.Identity.Username == "":
		return fmt.Sprintf("%s accepts the %s", f.Server(), f.Sent.Kind())
	default:
		return fmt.Sprintf("%s accepts the credential as %s", f.Server(), e.Answer.Identity.Username)
	}
}

// result returns the result of a check that looked at seen. The check has passed if found is nil.
func (e Evidence) result(seen string, found *Fault) report.Result {
	if found == nil {
		return report.Pass(seen)
	}
	r := report.Fail(seen, found.Reason, found.Message, e.steps(found)...)
	r.Inconclusive = found.inconclusive || found.has(report.Inconclusive)
	if found.Is(report.Starting) {
		r.Status = report.StatusBlocked
	}
	return r
}

// CheckKubeconfig checks that the kubeconfig can be read and used.
func (e Evidence) CheckKubeconfig() report.Result {
	return e.result(string(e.ReportedFiles().Path), fileFault(e.Files.Err))
}

// CheckCertificate checks the client certificate's files and dates.
func (e Evidence) CheckCertificate() report.Result {
	switch {
	case e.Files.Err != nil:
		return report.Blocked()
	case e.Files.Sent.Certificate == nil && e.Bootstrap != nil:
		return e.result(e.describeCredential(), e.firstCertificateFault())
	case e.Files.Sent.Certificate == nil:
		return report.Result{Status: report.StatusSkipped, Seen: e.describeCredential()}
	}
	return e.result(e.describeCredential(), e.withClockBlamed(e.certificateFault()))
}

func (e Evidence) firstCertificateFault() *Fault {
	f := e.Files
	missing := &Fault{Reason: report.CertificateMissing, Message: fmt.Sprintf("%s holds no certificate", f.CertDir)}
	found := cmp.Or(f.PairFault(f.Store, e.Now), missing)
	found.Message += fmt.Sprintf("; a kubelet that rotates its certificate uses its %s only to request one", f.Sent.Kind())
	found.repair = repair.CertificateAwaited
	return found
}

func (e Evidence) certificateFault() *Fault {
	f := e.Files
	found := f.PairFault(f.Sent.Certificate, e.Now)
	if found == nil || (found.Is(report.CertificateNotYetValid) && e.Authenticated()) {
		return nil
	}
	if f.sendsOtherCertificate() {
		found.Message += "; the kubelet reads it in preference to the kubeconfig's certificate"
	}
	if f.spareHelps(found.Reason, e.Now) {
		found.Message += fmt.Sprintf("; %s is still valid by its dates", f.Spare.CertPath)
	}
	return found
}

func (e Evidence) describeCredential() string {
	sent := e.ReportedFiles().Sent
	pair := sent.Certificate
	if pair == nil {
		return "the credential is a " + sent.Kind()
	}
	text := cmp.Or(string(pair.CertPath), "embedded")
	if pair.Target != "" && pair.Target.Dir() == pair.CertPath.Dir() {
		text += " -> " + pair.Target.Base()
	} else if pair.Target != "" {
		text += " -> " + string(pair.Target)
	}
	if pair.Leaf == nil {
		return text
	}
	return fmt.Sprintf("%s; %s; %s", text, pair.Leaf.Subject, report.Expiry(pair.Leaf.NotAfter, e.Now))
}

// filesPass reports whether the kubeconfig and the certificate checks pass.
func (e Evidence) filesPass() bool { return e.Files.Err == nil && e.certificateFault() == nil }

// CheckServer checks that the server has answered.
func (e Evidence) CheckServer() report.Result {
	server := e.ReportedFiles().Server()
	switch {
	case e.Files.Options.Offline:
		return report.Result{Status: report.StatusSkipped, Seen: server}
	case !e.filesPass():
		return report.Blocked()
	case e.Outage != nil:
		return e.result(server, e.Files.explainOutage(e.Outage))
	case e.Answer == nil:
		return e.result(server, &Fault{Reason: report.Starting, Message: "the files are in order; waiting for " + server})
	case e.Answer.AuthFault.Is(report.CredentialPluginFailed):
		r := e.result(server, e.Answer.AuthFault)
		r.Status = report.StatusBlocked // There was nothing to send to the server.
		return r
	}
	return e.result(server, nil)
}

// CheckAuthentication checks that the server has accepted the credential, as that of the right node. Offline, it checks
// only the name in the certificate.
func (e Evidence) CheckAuthentication() report.Result {
	if e.Files.Options.Offline {
		if mismatch := e.Files.offlineNameFault(); mismatch != nil && e.filesPass() {
			return e.result("", mismatch)
		}
		return report.Result{Status: report.StatusSkipped}
	}
	if e.Answer == nil || !e.filesPass() {
		return report.Blocked()
	}
	return e.result(e.Answer.Identity.Username, e.withClockBlamed(e.Answer.AuthFault))
}

// CheckNode checks that the Node exists.
func (e Evidence) CheckNode() report.Result {
	if !e.Authenticated() || !e.Answer.Node.asked() {
		return report.Blocked()
	}
	return e.result(e.Answer.NodeName(), e.Answer.Node.Fault)
}

// CheckHeartbeat checks that the node's Lease has not expired.
func (e Evidence) CheckHeartbeat() report.Result {
	if !e.Authenticated() || e.Answer.Lease == (LeaseState{}) {
		return report.Blocked()
	}
	var seen string
	if renewed := e.Answer.Lease.Renewed; e.Answer.Node.Known && !renewed.IsZero() {
		seen = report.Ago(renewed, e.Now)
	}
	return e.result(seen, e.Answer.Lease.Fault)
}

// CheckNodeReady checks that the Node's Ready condition is True.
func (e Evidence) CheckNodeReady() report.Result {
	if !e.Authenticated() || !e.Answer.Node.asked() {
		return report.Blocked()
	}
	return e.result("", cmp.Or(e.Answer.Node.Fault, e.Answer.Node.NotReady))
}

// CheckServingCertificate checks that the pki directory holds a valid serving certificate.
func (e Evidence) CheckServingCertificate() report.Result {
	if e.Files.Serving == nil {
		return report.Blocked()
	}
	return e.result("", e.Files.ServingFault(e.Now))
}
