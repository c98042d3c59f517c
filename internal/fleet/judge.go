package fleet

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// startUpTime is how long a new Node may take to get its Lease and to turn Ready.
const startUpTime = time.Minute

var (
	runDoctor = finding.OnNode("find the cause and its repair", "sudo kubelet-ready doctor")
	lookAgain = finding.OnControlPlane("look again in a minute", "")
)

// broken and unsure end their steps with what to run on the node.
func broken(reason finding.Reason, message string, steps ...finding.Step) finding.Result {
	steps = slices.Concat(steps, []finding.Step{runDoctor})
	return finding.Result{Status: finding.Failed, Reason: reason, Message: message, Steps: steps}
}

func unsure(reason finding.Reason, message string, steps ...finding.Step) finding.Result {
	r := broken(reason, message, steps...)
	r.Status = finding.Unknown
	return r
}

// judge reads nothing. The time is the server's.
func (m *machine) judge(now time.Time) finding.Result {
	if m.node == nil {
		return m.judgeWithoutNode()
	}
	r := m.judgeNode(now)
	if m.deleting && r.Status != finding.Passed {
		return finding.Result{Reason: finding.Undetermined, Message: "the node is being deleted, which is no fault"}
	}
	return r
}

func (m *machine) judgeWithoutNode() finding.Result {
	if open := m.openRequest(); open != nil {
		return broken(finding.CertificateMissing, "it has no Node, and "+open.message, open.steps...)
	}
	return broken(finding.NodeNotRegistered, "there is no Node of that name; cannot tell why",
		finding.OnControlPlane("check the name", "kubectl get nodes"))
}

func (m *machine) judgeNode(now time.Time) finding.Result {
	node := m.node
	says := func(text string) bool { return !node.Ready && strings.Contains(node.Message, text) }
	notReady := "the Node is not Ready: " + quote(nil, node.Message)
	switch {
	case m.isSilent(now):
		return m.judgeSilent(now)
	case !node.UnknownSince.IsZero():
		return unsure(finding.Starting, "its heartbeat is back, and its kubelet has yet to report a status", lookAgain)
	case says("container runtime is down"):
		return broken(finding.RuntimeNotReady, notReady)
	case len(node.Pressures) > 0:
		return broken(finding.NodeUnderPressure, noderules.DescribePressures(node.Pressures),
			finding.OnControlPlane("see which pods it runs", podsOn(m.name)))
	case says("status check may not have completed yet"), !node.Ready && m.isNew(now):
		return unsure(finding.Starting, notReady, lookAgain)
	case says("NetworkPluginNotReady"):
		return broken(finding.PodsCannotStart, notReady,
			finding.OnControlPlane("find the network plugin's pod on the node, and read its log", podsOn(m.name)))
	case !node.Ready:
		return broken(finding.NodeNotReady, notReady)
	}
	return m.judgeReady(now)
}

func podsOn(name string) string {
	return "kubectl get pods --all-namespaces -o wide --field-selector spec.nodeName=" + name
}

func (m *machine) isNew(now time.Time) bool { return now.Sub(m.created) < startUpTime }

// isSilent reports whether the kubelet's heartbeats have stopped, by its Lease or by the control plane's word.
func (m *machine) isSilent(now time.Time) bool {
	switch {
	case m.node == nil:
		return false
	case !m.node.UnknownSince.IsZero() && !m.heartbeat.at.After(m.node.UnknownSince):
		return true
	case m.heartbeat.missing: // The control plane takes a status for a heartbeat too.
		return !m.isNew(now) && now.Sub(m.node.ReportedAt) > startUpTime
	}
	return m.heartbeat.expired
}

// silentSince returns about when the last heartbeat came, or zero.
func (m *machine) silentSince() time.Time {
	switch {
	case !m.heartbeat.at.IsZero():
		return m.heartbeat.at
	case !m.node.UnknownSince.IsZero():
		return m.node.UnknownSince
	}
	return m.node.ReportedAt
}

// judgeSilent names a cause only on the word of the chart's pod, or of a port that refuses.
func (m *machine) judgeSilent(now time.Time) finding.Result {
	since := m.silentSince()
	seen := []string{"no heartbeat"}
	if !since.IsZero() {
		seen[0] += " for " + duration.HumanDuration(max(now.Sub(since), 0))
	}
	reason := m.chart.cause(now)
	switch {
	case reason != "":
	case m.portRefuses():
		reason = finding.KubeletNotRunning
		seen = append(seen, "nothing listens on the kubelet's port, and cannot tell why")
	default:
		reason = finding.HeartbeatStale
		seen[0] += ", and cannot tell why"
		if m.kubelet != nil {
			seen = append(seen, m.kubelet.describe())
		}
	}
	if m.chart != nil {
		seen = append(seen, m.chart.describe(now))
	}
	var steps []finding.Step
	if m.notAsked {
		seen = append(seen, "there was no time to ask this node, so name it")
	}
	if open := m.openRequest(); open != nil && !open.created.Before(since) {
		seen, steps = append(seen, open.message), open.steps
	}
	answers := (m.kubelet != nil && m.kubelet.fromKubelet) || (m.chart != nil && m.chart.reason != "")
	if reason == finding.HeartbeatStale && !answers {
		steps = append(steps, finding.OnControlPlane("check that the machine is on, and on the network", ""))
	}
	return broken(reason, strings.Join(seen, "; "), steps...)
}

// portRefuses reports whether the node itself has refused a connection, and not a tunnel on the way to it.
func (m *machine) portRefuses() bool {
	a := m.kubelet
	if a == nil || a.fromKubelet || !strings.HasSuffix(strings.TrimRight(a.text, `"'`), "connection refused") {
		return false
	}
	return slices.ContainsFunc(m.node.Addresses, func(address string) bool {
		return strings.Contains(a.text, "dial tcp "+net.JoinHostPort(address, ""))
	})
}

func (a *kubeletAnswer) describe() string {
	switch {
	case a.code == 0:
		return "at the kubelet's port, " + a.text
	case a.code == http.StatusOK:
		return "the kubelet runs"
	case a.fromKubelet && strings.HasPrefix(a.text, "Authorization error"):
		return "the kubelet runs, but the API server rejects its credential or is out of its reach"
	}
	return fmt.Sprintf("the API server cannot get into the kubelet: %d %s", a.code, quote(nil, a.text))
}

// judgeReady is for a Node that is Ready, with a live heartbeat.
func (m *machine) judgeReady(now time.Time) finding.Result {
	const ready = "the Node is Ready, but "
	kubelet := m.kubelet
	switch {
	case m.chart.cause(now) != "":
		return unsure(m.chart.cause(now), "the Node is still Ready, but "+m.chart.describe(now))
	case kubelet != nil && kubelet.fromKubelet && kubelet.code == http.StatusUnauthorized:
		return broken(finding.KubeletUnreachable,
			ready+"logs and exec fail: the kubelet rejects the API server's certificate")
	case kubelet != nil && len(m.servingRequests) > 0 && strings.Contains(kubelet.text, "tls: internal error"):
		newest, _ := apiserver.Newest(m.servingRequests)
		message := fmt.Sprintf("logs and exec fail: the kubelet has no serving certificate, and its request %s is pending",
			word(newest.Name))
		return broken(finding.ServingCertificateNotReady, ready+message, servingApproval(m.name, newest)...)
	case kubelet != nil && kubelet.code != http.StatusOK:
		return unsure(finding.Undetermined, ready+kubelet.describe())
	case m.stuckPod != nil:
		pod := m.stuckPod
		message := fmt.Sprintf("the pod %s/%s fails to start, and cannot tell whether the fault is the node's: %s",
			pod.namespace, pod.name, pod.said)
		return unsure(finding.Undetermined, ready+message)
	}
	const works = "the Node is Ready and its heartbeat has not stopped; from outside, cannot tell whether a new pod starts"
	return finding.Result{Status: finding.Passed, Reason: finding.Ready, Message: works}
}
