package controlplane

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// The control plane's own server is no judge of this machine's clock.
var stepToCheckClock = report.OnNode("check that this machine's clock is right; if it is not, set it and stop here",
	"date")

// stepsToRenew renews the certificates that are expiring, if there are any, and restarts the static pods.
// None of its steps needs a server.
func (f *Facts) stepsToRenew(expiring []Certificate) []report.Step {
	withEtcd := f.mustRestartEtcd(expiring)
	if others := f.repairOthersFirst(withEtcd); others != nil {
		return others
	}
	var steps, afterRestart []report.Step
	if len(expiring) > 0 {
		steps = append([]report.Step{stepToCheckClock}, f.stepsToReplace(expiring)...)
	}
	if f.KubeletCertificateToIssue() != nil {
		var issue []report.Step
		issue, afterRestart = f.stepsToIssueKubeletCertificate()
		steps = append(steps, issue...)
	}
	steps = append(steps, f.stepsToStopStaticPods(withEtcd)...)
	steps = append(steps, report.OnNode("restart the kubelet, which starts them again", f.Kubelet.Distro().Restart))
	steps = slices.Concat(steps, f.stepsToRegainQuorum(withEtcd), afterRestart)
	if len(expiring) == 0 || slices.ContainsFunc(expiring, func(c Certificate) bool { return c.InKubeconfig }) {
		steps = append(steps, report.OnNode(fmt.Sprintf("replace each old copy of %s, such as ~/.kube/config, "+
			"here and on other machines", AdminKubeconfig), ""))
	}
	steps = f.thenWaitForControlPlane(steps...)
	if peers := f.peers(); len(peers) > 0 {
		steps = append(steps, report.OnNode(fmt.Sprintf("only then go on to %s, one at a time, and run doctor there: "+
			"each has certificates of its own", nameAll(peers)), ""))
	}
	return steps
}

// stepsToRegainQuorum comes before the steps that wait, which cannot end while other members are missing. A
// fault of this machine can hide theirs.
func (f *Facts) stepsToRegainQuorum(restartsEtcd bool) []report.Step {
	keepsQuorum := f.hasLeader() && !restartsEtcd
	voters, _, sound := f.countVotes(f.isSound)
	othersLetItIn := f.Cluster.Members.Value != nil && sound+1 == voters
	if !f.hasEtcd() || keepsQuorum || othersLetItIn {
		return nil
	}
	return []report.Step{report.OnNode("if the cluster has other control planes, run doctor again; if it says that etcd "+
		"has no quorum or is cut off from it, take its first step, and then come back for the remaining steps here", "")}
}

// stepsToReplace puts what kubeadm cannot renew first, since a new CA changes what it issues.
func (f *Facts) stepsToReplace(expiring []Certificate) (steps []report.Step) {
	var renewable bool
	var authorities, keyless, missingKeys, foreign []string
	for _, c := range expiring {
		switch {
		case c.Renewable:
			renewable = true
		case c.IsCA && !c.InKubeconfig:
			authorities = append(authorities, c.File)
		case c.MissingKey != "":
			keyless, missingKeys = append(keyless, c.File), append(missingKeys, c.MissingKey)
		default:
			foreign = append(foreign, c.File)
		}
	}
	add := func(format string, files []string) {
		if len(files) > 0 {
			steps = append(steps, report.OnNode(fmt.Sprintf(format, strings.Join(files, ", ")), ""))
		}
	}
	add("kubeadm does not renew a CA: have %s signed again with the same name and key, which keeps all that it has "+
		"issued valid; then replace each copy of it, on other machines too", authorities)
	slices.Sort(missingKeys)
	add("kubeadm cannot renew every certificate, since this machine lacks %s: find out who holds that CA",
		slices.Compact(missingKeys))
	add("have that CA reissue these, with the same names and uses, and put them in place: %s", keyless)
	add("kubeadm does not know %s: have it reissued by whoever issued it", foreign)
	if renewable {
		steps = append(steps, f.kubeadmRenewStep())
	}
	return steps
}

// KubeletCertificateToIssue returns the fault of the kubelet's certificate if this machine can issue a new one, or nil.
func (f *Facts) KubeletCertificateToIssue() *report.Finding {
	if !f.Files.HasCAKey {
		return nil
	}
	return f.kubeletCertificateFault()
}

// kubeletCertificateFault returns what would leave the kubelet without a certificate at its next start, or nil.
func (f *Facts) kubeletCertificateFault() *report.Finding {
	files := f.Kubelet.Credential.Files
	if r := f.Kubelet.Credential.CheckKubeconfig(); r.Reason == report.KubeconfigMissing {
		return &r.Finding
	}
	for _, found := range []*credential.Fault{
		files.PairFault(files.Sent.Certificate, f.Kubelet.Now()), files.PairFault(files.Client, f.Kubelet.Now()),
	} {
		if found != nil && slices.Contains(reasonsToIssue, found.Reason) {
			return &report.Finding{Reason: found.Reason, Message: found.Message}
		}
	}
	return nil
}

var reasonsToIssue = []report.Reason{
	report.CertificateExpired, report.CertificateMissing, report.SymlinkBroken,
	report.CertificateInvalid, report.KeyMismatch,
}

// stepsToIssueKubeletCertificate returns the steps before a restart of the kubelet, and those after it.
func (f *Facts) stepsToIssueKubeletCertificate() (before, after []report.Step) {
	files := f.Kubelet.Credential.Files
	request := repair.KubeletRequest{
		NodeName: files.Sent.NodeName, Server: files.Server(), Rotates: f.Kubelet.Rotates(files),
		KubeadmFlags: f.certDirFlag(),
	}
	if pair := files.Sent.Certificate; pair != nil && pair.Leaf != nil {
		// If the host has been renamed, the Node that exists is the one in the certificate.
		if name, isNode := strings.CutPrefix(pair.Leaf.Subject.CommonName, kube.NodePrefix); isNode {
			request.NodeName = name
		}
	}
	if server := f.Files.Pod(APIServer); f.advertisedAddress() != "" {
		request.KubeadmFlags += fmt.Sprintf(" --apiserver-advertise-address %s --apiserver-bind-port %s",
			report.ShellQuote(f.advertisedAddress()), report.ShellQuote(cmp.Or(server.Flags["secure-port"], "6443")))
	}
	unusable := files.PairFault(files.Store, f.Kubelet.Now())
	request.RotatingCertIsDamaged = unusable.Is(report.CertificateInvalid) || unusable.Is(report.KeyMismatch)
	return f.Kubelet.Credential.RepairFacts().FromOwnCA(request)
}

// WithRepairFromOwnCA replaces the steps for a kubelet without a certificate, where they would need the API
// server that this kubelet has to start.
func (f *Facts) WithRepairFromOwnCA(r report.Result) report.Result {
	lacked := f.kubeletCertificateFault()
	if !f.Exists() || lacked == nil || lacked.Reason != r.Reason || r.Inconclusive {
		return r
	}
	hasAsked := f.Kubelet.Credential.Bootstrap != nil && f.Kubelet.Credential.Bootstrap.CSR != nil && f.Kubelet.Runs()
	switch facts := f.Kubelet.Credential.RepairFacts(); {
	case hasAsked, facts.RotatingCertWorks, facts.KubeconfigCertWorks:
	case f.Files.HasCAKey:
		before, after := f.stepsToIssueKubeletCertificate()
		r.Steps = slices.Concat([]report.Step{stepToCheckClock}, before, []report.Step{f.Kubelet.RestartStep()},
			f.stepsToRegainQuorum(false), after)
		r.Steps = f.thenWaitForControlPlane(r.Steps...)
	case !facts.ClockKnown: // No server has answered.
		issue := fmt.Sprintf("this machine lacks %s/ca.key, and no API server answers: have that CA issue a client "+
			"certificate for O=system:nodes, CN=system:node:%s", f.Files.CertDir,
			cmp.Or(f.Kubelet.Credential.Files.Sent.NodeName, "NAME"))
		r.Steps = f.thenWaitForControlPlane(stepToCheckClock, report.OnNode(issue, ""),
			report.OnNode(fmt.Sprintf("put it and its key where %s has the old ones", facts.Kubeconfig), ""),
			f.Kubelet.RestartStep())
	}
	return r
}
