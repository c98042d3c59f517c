package fleet

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file names the cause of a failed request for a log. The failure is the proof, and its text only chooses a cause.

// A logFault is one way in which logs fail.
type logFault struct {
	// pattern matches the API server's error, where that has not reached a kubelet.
	pattern string
	cause   string
	// step is the repair, unless doctor on the node knows it.
	step string
	// inDoubt is set if the fault may be that of one pod, or of one moment.
	inDoubt bool
}

const (
	stepToOpenPort = "let the control planes reach the kubelet's port, usually 10250, through the node's firewall " +
		"and any security group"
	stepToCheckManifest = "on each control plane, look at %s; sudo kubelet-ready doctor does that for kubeadm"
)

var (
	noAnswer = logFault{cause: "the kubelet's port does not answer, as when a firewall drops its packets or the kubelet " +
		"hangs", step: stepToOpenPort}
	slowLog = logFault{cause: "the kubelet answers, but sent no log in time, so its runtime or its disk may hang",
		inDoubt: true}
	portIsClosed = logFault{pattern: `connect: connection refused`, cause: "the kubelet's port refuses connections; " +
		"cannot tell whether a firewall rejects them, or the kubelet has just stopped", step: stepToOpenPort}
	noServingCertificate = logFault{pattern: `remote error: tls: internal error`,
		cause: "the kubelet has no serving certificate"}
	kubeletFails = logFault{cause: "the kubelet answers with an error", inDoubt: true}
)

// faultsOnTheWay are tried in their order, and the last one matches all.
var faultsOnTheWay = []*logFault{
	{
		pattern: `proxyconnect |": (Forbidden|Proxy Authentication Required|Bad Gateway|Service Unavailable|Gateway Time)`,
		cause:   "a proxy stands between the API server and the kubelet",
		step:    "add the nodes' addresses to NO_PROXY in the environment of each API server",
	},
	{
		pattern: `No agent available|proxy error from |rpc error: |dial unix `,
		cause:   "the API server's tunnel to the node does not work",
		step:    "check that tunnel's agent on the node, such as konnectivity-agent, and its server",
	},
	{
		pattern: `x509: `,
		cause:   "the API server does not trust the kubelet's serving certificate",
		step: "give the kubelet a valid one from the CA in the API server's --kubelet-certificate-authority: " +
			"set serverTLSBootstrap: true, restart it, and approve its CSR; or take that flag out",
	},
	&noServingCertificate,
	{
		pattern: `no preferred addresses found|lookup \S+( on \S+)?: `,
		cause:   "the API server finds no address for the node",
		step:    "compare the Node's addresses with the API server's --kubelet-preferred-address-types",
	},
	&portIsClosed,
	{pattern: `dial tcp `, cause: "the API server cannot connect to the kubelet's port", step: stepToOpenPort},
	{cause: "the API server's request to the kubelet fails", step: stepToOpenPort},
}

// faultsOfKubelet holds those that a kubelet's status code tells.
var faultsOfKubelet = map[int]*logFault{
	http.StatusUnauthorized: {
		cause: "the kubelet rejects the API server's certificate",
		step:  fmt.Sprintf(stepToCheckManifest, "the dates and the CA of the API server's --kubelet-client-certificate"),
	},
	http.StatusForbidden: {
		cause: "the API server's certificate lacks the role for the kubelet's API",
		step: fmt.Sprintf(stepToCheckManifest, "the name in the API server's --kubelet-client-certificate, "+
			"and bind the ClusterRole system:kubelet-api-admin to it"),
	},
	http.StatusNotFound: {
		cause: "the kubelet at the node's address does not know the node's pods, so that address may be another machine's",
		step:  "compare the nodes' addresses, and give each kubelet its own with --node-ip",
	},
	http.StatusMethodNotAllowed: {cause: "the kubelet has enableDebuggingHandlers: false"},
}

// explainLogRefusal returns nil for a refusal that is the API server's own, such as one for lack of a permission.
func explainLogRefusal(r *refusal) *logAnswer {
	matches := func(pattern string) bool { return r.text.Matches(regexp.MustCompile(pattern)) }
	switch {
	case r.about == "pods/log", matches(`^Internal error occurred: Authorization error`):
		return &logAnswer{fault: cmp.Or(faultsOfKubelet[r.code], &kubeletFails), fromKubelet: true, text: r.text}
	case matches(`^(Get "?https?://|no preferred addresses found)`):
		i := slices.IndexFunc(faultsOnTheWay, func(fault *logFault) bool { return matches(fault.pattern) })
		return &logAnswer{fault: faultsOnTheWay[i], text: r.text}
	}
	return nil
}

// judgeLogs is for a Ready node whose log has failed.
func (m *machine) judgeLogs() report.Result {
	const fail = "the Node is Ready, but logs and exec fail: "
	fault := m.log.fault
	if len(m.servingCSRs) > 0 && fault == &noServingCertificate {
		newest, _ := kube.NewestCSR(m.servingCSRs)
		message := fmt.Sprintf("%s%s, and its CSR %s is pending", fail, fault.cause, word(newest.Name))
		return broken(report.ServingCertificateNotReady, message, servingApproval(m.name, newest)...)
	}
	// By such a clock, the API server's certificate is out of date.
	if fault == faultsOfKubelet[http.StatusUnauthorized] && m.heartbeat.skew.Abs() > harmfulSkew {
		return broken(report.ClockSkew, fail+m.describeSkew()+", and "+m.log.describe())
	}
	if fault.inDoubt {
		return unsure(report.Undetermined, "the Node is Ready, but "+m.log.describe())
	}
	return broken(report.KubeletUnreachable, fail+m.log.describe(), fault.steps()...)
}

func (fault *logFault) steps() []report.Step {
	if fault.step == "" {
		return nil
	}
	return []report.Step{report.OnControlPlane(fault.step, "")}
}

func (a *logAnswer) describe() string {
	text := fmt.Sprintf("%s: %s", a.fault.cause, quote(a.text))
	if a.onlyThrough != nil {
		servers := strings.Join(slices.Sorted(slices.Values(a.onlyThrough)), " and ")
		text += fmt.Sprintf("; that is through the API server %s, while others work", servers)
	}
	return text
}

// describeOnSilentNode leaves out what a kubelet says of logs, since its heartbeat matters more.
func (a *logAnswer) describeOnSilentNode() string {
	switch {
	case a.fromKubelet && a.text.Contains("Authorization error"):
		return "a kubelet answers at its address, but the API server rejects its credential or is out of its reach"
	case a.fromKubelet:
		return "a kubelet answers at its address"
	case a.fault == &noAnswer:
		return "the request to the kubelet's port " + a.text.String()
	}
	return "the API server cannot connect to the kubelet: " + quote(a.text)
}

// portRefuses reports whether the node itself has refused a connection, and not a tunnel on the way to it.
func (m *machine) portRefuses() bool {
	wasDialed := func(address string) bool { return m.log.text.Contains("dial tcp " + net.JoinHostPort(address, "")) }
	return m.log.fails() && m.log.fault == &portIsClosed && slices.ContainsFunc(m.node.Addresses, wasDialed)
}

// sharedLogFault returns the fault of a cluster in which logs fail in one way through each Ready node that was tried,
// or nil. It needs several such nodes.
func sharedLogFault(tried []*machine) *report.Finding {
	if len(tried) < 2 {
		return nil
	}
	first := tried[0]
	if slices.ContainsFunc(tried, func(m *machine) bool {
		return m.result.Reason != report.KubeletUnreachable || m.log.fault != first.log.fault
	}) {
		return nil
	}
	message := fmt.Sprintf("logs and exec fail in the same way through all %d nodes that were tried, so the fault is the "+
		"cluster's; on %s, %s", len(tried), first.name, first.log.describe())
	return &report.Finding{Reason: report.KubeletUnreachable, Message: message, Steps: first.result.Steps}
}
