package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// The control plane's own server is no judge of this machine's clock.
var stepToCheckClock = finding.OnNode("check that this machine's clock is right; if it is not, set it and stop here",
	"date")

// stepsToRenewControlPlane renews the certificates that are ending, if there are any, and restarts the static pods.
// None of its steps needs a server.
func (f *Facts) stepsToRenewControlPlane(ending []controlplane.Certificate) []finding.Step {
	var steps, last []finding.Step
	if len(ending) > 0 {
		steps = append([]finding.Step{stepToCheckClock}, f.stepsToReplace(ending)...)
	}
	if f.kubeletsCertificateFault() != nil && f.ControlPlane.HasCAKey {
		var issue []finding.Step
		issue, last = f.stepsToIssueKubeletCertificate()
		steps = append(steps, issue...)
	}
	steps = append(steps, f.stepsToStopStaticPods()...)
	steps = append(steps, finding.OnNode("restart the kubelet, which starts them again", f.distro().Restart))

	const each = "run doctor on each other control plane, one at a time, since each has certificates of its own"
	switch {
	case len(f.OtherServers) > 0:
		last = append(last, finding.OnNode(fmt.Sprintf("once this one works again, %s; that includes %s", each,
			strings.Join(f.OtherServers, " and ")), ""))
	case !f.leaseIsInDate() && f.ControlPlane.Pod(controlplane.Etcd).Name != "":
		steps = append(steps, finding.OnNode("if the cluster has more than one, "+each+
			"; nothing works before more than half of them are back", ""))
	}
	steps = append(steps, last...)
	if len(ending) == 0 || slices.ContainsFunc(ending, func(c controlplane.Certificate) bool { return c.InKubeconfig }) {
		steps = append(steps, finding.OnNode(fmt.Sprintf("replace each old copy of %s, such as ~/.kube/config, "+
			"here and on other machines", controlplane.AdminKubeconfig), ""))
	}
	return f.thenWaitForControlPlane(steps...)
}

// stepsToReplace puts what kubeadm cannot renew first, since a new CA changes what it issues.
func (f *Facts) stepsToReplace(ending []controlplane.Certificate) (steps []finding.Step) {
	var renewable bool
	var authorities, keyless, missingKeys, foreign []string
	for _, c := range ending {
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
			steps = append(steps, finding.OnNode(fmt.Sprintf(format, strings.Join(files, ", ")), ""))
		}
	}
	add("kubeadm does not renew a CA: have %s signed again with the same name and key, which keeps all that it has "+
		"issued valid; then replace each copy of it, on other machines too", authorities)
	slices.Sort(missingKeys)
	add("kubeadm cannot renew every certificate, since this machine lacks %s: find out who holds that CA",
		slices.Compact(missingKeys))
	add("have that CA issue these again, with the same names and uses, and put them in place: %s", keyless)
	add("kubeadm does not know %s: have it issued again by whoever issued it", foreign)
	if renewable {
		steps = append(steps, f.stepToRenew())
	}
	return steps
}

// stepToRenew names each certificate where a CA's key is elsewhere, as that of an external etcd is. A kubeadm that
// cannot ask the cluster takes etcd for a local one, and "all" then ends at the first certificate that it cannot sign.
func (f *Facts) stepToRenew() finding.Step {
	lacksKey := func(c controlplane.Certificate) bool { return c.MissingKey != "" }
	if f.ControlPlane.Pod(controlplane.Etcd).Name != "" && !slices.ContainsFunc(f.ControlPlane.Certificates, lacksKey) {
		return finding.OnNode("renew the certificates, which needs no API server",
			"kubeadm certs renew all"+f.certDirFlag())
	}
	names := strings.Join(f.ControlPlane.RenewableNames(), " ")
	return finding.OnNode("renew each certificate that this machine can sign, which needs no API server",
		fmt.Sprintf("for name in %s; do kubeadm certs renew $name%s; done", names, f.certDirFlag()))
}

func (f *Facts) certDirFlag() string {
	if dir := f.ControlPlane.CertDir; dir != controlplane.CertDir {
		return " --cert-dir " + advice.Quote(dir)
	}
	return ""
}

// stepsToStopStaticPods signals the programs. Moving their manifests away would not do, since a kubelet stops no pod
// before it has reached its server. Those without data are killed, since an API server without its etcd takes over a
// minute to end. The network namespace tells them from those of a cluster that is hosted in this one.
func (f *Facts) stepsToStopStaticPods() []finding.Step {
	stop := func(signal string, names ...string) string {
		var programs []string
		for _, name := range names {
			programs = append(programs, regexp.QuoteMeta(cmp.Or(f.ControlPlane.Pod(name).Program, name)))
		}
		pattern := advice.Quote("^(" + strings.Join(programs, "|") + ") ")
		return f.ifPresent(fmt.Sprintf("pkill -%s --ns $$ --nslist net -f %s || true", signal, pattern))
	}
	steps := []finding.Step{finding.OnNode("stop the API server, the controller manager and the scheduler, "+
		"which still hold the old certificates; other pods go on running",
		stop("KILL", controlplane.APIServer, controlplane.ControllerManager, controlplane.Scheduler))}
	if f.ControlPlane.Pod(controlplane.Etcd).Name != "" {
		steps = append(steps, finding.OnNode("stop etcd too", stop("TERM", controlplane.Etcd)))
	}
	return steps
}

// kubeletsCertificateFault returns what would leave the kubelet without a certificate at its next start, or nil.
func (f *Facts) kubeletsCertificateFault() *finding.Result {
	files := f.Credential.Files
	if r := f.Credential.CheckKubeconfig(); r.Reason == finding.KubeconfigMissing {
		return &r
	}
	for _, found := range []*credential.Fault{
		files.PairFault(files.Sent.Certificate, f.Credential.Now), files.PairFault(files.Client, f.Credential.Now),
	} {
		if found != nil && slices.Contains(reasonsToIssue, found.Reason) {
			return &finding.Result{Reason: found.Reason, Message: found.Message}
		}
	}
	return nil
}

var reasonsToIssue = []finding.Reason{
	finding.CertificateExpired, finding.CertificateMissing, finding.SymlinkBroken,
	finding.CertificateInvalid, finding.KeyMismatch,
}

// stepsToIssueKubeletCertificate returns the steps before a restart of the kubelet, and those after it.
func (f *Facts) stepsToIssueKubeletCertificate() (before, after []finding.Step) {
	files := f.Credential.Files
	request := advice.KubeletRequest{
		NodeName: files.Sent.NodeName, Server: files.Server(), Rotates: f.rotates(files), KubeadmFlags: f.certDirFlag(),
	}
	if pair := files.Sent.Certificate; pair != nil && pair.Leaf != nil {
		// If the host has been renamed, the Node that exists is the one in the certificate.
		if name, isNode := strings.CutPrefix(pair.Leaf.Subject.CommonName, apiserver.NodePrefix); isNode {
			request.NodeName = name
		}
	}
	if server := f.ControlPlane.Pod(controlplane.APIServer); f.advertisedAddress() != "" {
		request.KubeadmFlags += fmt.Sprintf(" --apiserver-advertise-address %s --apiserver-bind-port %s",
			advice.Quote(f.advertisedAddress()), advice.Quote(cmp.Or(server.Flags["secure-port"], "6443")))
	}
	unusable := files.PairFault(files.Store, f.Credential.Now)
	request.RotatingCertIsDamaged = unusable.Is(finding.CertificateInvalid) || unusable.Is(finding.KeyMismatch)
	return f.Credential.AdviceFacts().FromOwnCA(request)
}

// withRepairForControlPlane replaces the steps for a kubelet without a certificate, where they would need the API
// server that this kubelet has to start.
func (f *Facts) withRepairForControlPlane(r finding.Result) finding.Result {
	lacked := f.kubeletsCertificateFault()
	if !f.isControlPlane() || lacked == nil || lacked.Reason != r.Reason || r.Inconclusive {
		return r
	}
	hasAsked := f.Credential.Bootstrap != nil && f.Credential.Bootstrap.Request != nil && f.kubeletRuns()
	switch facts := f.Credential.AdviceFacts(); {
	case hasAsked, facts.RotatingCertWorks, facts.KubeconfigCertWorks:
	case f.ControlPlane.HasCAKey:
		before, after := f.stepsToIssueKubeletCertificate()
		r.Steps = slices.Concat([]finding.Step{stepToCheckClock}, before, []finding.Step{f.stepToRestartKubelet()}, after)
		r.Steps = f.thenWaitForControlPlane(r.Steps...)
	case !facts.ClockKnown: // No server has answered.
		issue := fmt.Sprintf("this machine lacks %s/ca.key, and no API server answers: have that CA issue a client "+
			"certificate for O=system:nodes, CN=system:node:%s", f.ControlPlane.CertDir,
			cmp.Or(f.Credential.Files.Sent.NodeName, "NAME"))
		r.Steps = f.thenWaitForControlPlane(stepToCheckClock, finding.OnNode(issue, ""),
			finding.OnNode(fmt.Sprintf("put it and its key where %s has the old ones", facts.Kubeconfig), ""),
			f.stepToRestartKubelet())
	}
	return r
}
