package fleet

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// harmfulSkew is the usual lifetime of a pod's token. A clock that is off by less than that gets only a note.
const harmfulSkew = time.Hour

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
		return m.judgeWithoutNode(now)
	}
	r := m.judgeNode(now)
	if m.deleting && r.Status != finding.Passed {
		return finding.Result{Reason: finding.Undetermined, Message: "the node is being deleted, which is no fault"}
	}
	if last := slices.Index(r.Steps, runDoctor); last >= 0 && m.noDoctor {
		r.Steps[last] = finding.OnControlPlane("doctor cannot run on this kind of node: read its events, "+
			"and then use its provider's tools or replace it", "kubectl describe node "+m.name)
	}
	return r
}

func (m *machine) judgeWithoutNode(now time.Time) finding.Result {
	open := m.openRequest()
	isOld := func(r apiserver.SigningRequest) bool { return now.Sub(r.Created) >= noderules.StartUpTime }
	switch {
	case open == nil:
		const message = "there is no Node of that name: it is mistyped, or the node was deleted or has not registered"
		return unsure(finding.NodeNotRegistered, message, finding.OnControlPlane("check the name", "kubectl get nodes"))
	case open.denied:
		return unsure(finding.NodeNotRegistered, "it has no Node, and "+open.message, open.steps...)
	case !slices.ContainsFunc(m.requests, isOld):
		return unsure(finding.Starting, "it has just asked for a certificate, and "+open.message, lookAgain)
	}
	return broken(finding.CertificateMissing, "it has no Node, and "+open.message, open.steps...)
}

func (m *machine) judgeNode(now time.Time) finding.Result {
	node := m.node
	says := func(text string) bool { return !node.Ready && node.Message.Contains(text) }
	var notReady string
	if !node.Ready {
		notReady = "the Node is not Ready: " + quote(node.Message)
	}
	hasJustTurned := now.Sub(node.NotReadySince.Add(-m.heartbeat.skew)).Abs() < noderules.StartUpTime
	switch {
	case m.isSilent(now) && m.switchedOff != "":
		return finding.Result{
			Status: finding.Failed, Reason: finding.HeartbeatStale, Message: m.describeSilence(now) + "; " + m.switchedOff,
			Steps: []finding.Step{finding.OnControlPlane("start the machine or, if it is gone for good, delete its Node", "")},
		}
	case m.isSilent(now):
		return m.judgeSilent(now)
	case !node.UnknownSince.IsZero():
		return unsure(finding.Starting, "its heartbeat is back, and its kubelet has yet to report a status", lookAgain)
	case says("container runtime is down"):
		return broken(finding.RuntimeNotReady, notReady)
	case len(node.Pressures) > 0:
		return broken(finding.NodeUnderPressure, noderules.DescribePressures(node.Pressures),
			finding.OnControlPlane("see which pods it runs", podsOn(m.name)))
	case noderules.KubeletIsStarting(*node) && hasJustTurned, !node.Ready && m.isNew(now):
		return unsure(finding.Starting, notReady, lookAgain)
	case says("NetworkPluginNotReady"):
		return broken(finding.PodsCannotStart, notReady, m.findNetworkPlugin())
	case !node.Ready:
		return broken(finding.NodeNotReady, notReady)
	}
	return m.judgeReady(now)
}

func (m *machine) findNetworkPlugin() finding.Step {
	return finding.OnControlPlane("find the network plugin's pod on the node, and read its log", podsOn(m.name))
}

func podsOn(name string) string {
	return "kubectl get pods --all-namespaces -o wide --field-selector spec.nodeName=" + name
}

func (m *machine) isNew(now time.Time) bool { return now.Sub(m.node.Created) < noderules.StartUpTime }

// isSilent reports whether the kubelet's heartbeats have stopped, by its Lease or by the control plane's word.
func (m *machine) isSilent(now time.Time) bool {
	switch {
	case m.node == nil:
		return false
	case !m.node.UnknownSince.IsZero() && !m.heartbeat.at.After(m.node.UnknownSince):
		return true
	case m.heartbeat.missing:
		return !m.isNew(now) && !m.reportsWithoutLease(now)
	}
	return m.heartbeat.expired && !m.reportsWithoutLease(now)
}

// reportsWithoutLease reports whether the kubelet has lately written its status, at a time when it held no Lease. The
// control plane takes that for a heartbeat too.
func (m *machine) reportsWithoutLease(now time.Time) bool {
	reported := m.node.ReportedAt.Add(-m.heartbeat.skew)
	return now.Sub(reported).Abs() <= time.Minute && reported.After(m.heartbeat.at.Add(m.heartbeat.duration))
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
	seen := []string{m.describeSilence(now)}
	reason := m.chart.cause(now)
	switch {
	case reason != "":
	case m.portRefuses():
		reason = finding.KubeletNotRunning
		seen = append(seen, "nothing listens on the kubelet's port", "cannot tell why from here")
	default:
		reason = finding.HeartbeatStale
		seen = append(seen, "cannot tell why from here")
		if m.kubelet != nil {
			seen = append(seen, m.kubelet.describe())
		}
	}
	if m.chart != nil {
		seen = append(seen, m.chart.describe(now))
	}
	if m.notAsked {
		seen = append(seen, "there was no time to ask this node, so name it")
	}
	var steps []finding.Step
	if open := m.openRequest(); open != nil && !open.created.Before(m.silentSince()) {
		seen, steps = append(seen, open.message), open.steps
	}
	if reason == finding.HeartbeatStale && !m.hasAnswered() {
		steps = append(steps, finding.OnControlPlane("check that the machine is on, and on the network", ""))
	}
	return broken(reason, strings.Join(seen, "; "), steps...)
}

func (m *machine) describeSilence(now time.Time) string {
	since := m.silentSince()
	age := duration.HumanDuration(max(now.Sub(since), 0))
	switch {
	case since.IsZero():
		return "no heartbeat"
	case m.heartbeat.at.IsZero():
		return "no heartbeat for at least " + age
	}
	return "no heartbeat for " + age
}

// hasAnswered reports whether the machine seems to be on. Only the chart's pod says which machine it is on.
func (m *machine) hasAnswered() bool {
	if m.chart != nil && m.chart.nodeName != "" {
		return m.chart.nodeName == m.name
	}
	return m.kubelet != nil && m.kubelet.fromKubelet
}

// portRefuses reports whether the node itself has refused a connection, and not a tunnel on the way to it.
func (m *machine) portRefuses() bool {
	a := m.kubelet
	if a == nil || a.fromKubelet || !a.text.Matches(regexp.MustCompile(`connection refused["']*$`)) {
		return false
	}
	return slices.ContainsFunc(m.node.Addresses, func(address string) bool {
		return a.text.Contains("dial tcp " + net.JoinHostPort(address, ""))
	})
}

func (a *kubeletAnswer) describe() string {
	switch {
	case a.code == 0:
		return "at the kubelet's port, " + a.text.String()
	case a.code == http.StatusOK:
		return "a kubelet answers at its address"
	case a.fromKubelet && a.text.Contains("Authorization error"):
		return "a kubelet answers at its address, but the API server rejects its credential or is out of its reach"
	}
	return fmt.Sprintf("the API server cannot get into the kubelet: %d %s", a.code, quote(a.text))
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
	case kubelet != nil && len(m.servingRequests) > 0 && kubelet.text.Contains("tls: internal error"):
		newest, _ := apiserver.Newest(m.servingRequests)
		message := fmt.Sprintf("logs and exec fail: the kubelet has no serving certificate, and its request %s is pending",
			word(newest.Name))
		return broken(finding.ServingCertificateNotReady, ready+message, servingApproval(m.name, newest)...)
	case m.heartbeat.expired:
		return unsure(finding.HeartbeatStale, ready+"its kubelet writes only its status, and does not renew its Lease")
	case m.heartbeat.skew.Abs() > harmfulSkew:
		return unsure(finding.ClockSkew, ready+m.describeSkew())
	case !m.node.NetworkFault.IsEmpty():
		return unsure(finding.Undetermined, ready+"NetworkUnavailable keeps pods away: "+quote(m.node.NetworkFault),
			m.findNetworkPlugin())
	case kubelet != nil && kubelet.code != http.StatusOK:
		return unsure(finding.Undetermined, ready+kubelet.describe())
	case m.stuckPod != nil:
		pod := m.stuckPod
		message := fmt.Sprintf("the pod %s/%s fails to start, which may be the node's fault or its own: %s",
			pod.namespace, pod.name, quote(pod.said))
		return unsure(finding.Undetermined, ready+message)
	case m.notAsked:
		return unsure(finding.Undetermined, ready+"there was no time to ask about it, so name it")
	}
	const works = "the Node is Ready and its heartbeat has not stopped; from outside, cannot tell whether a new pod starts"
	return finding.Result{Status: finding.Passed, Reason: finding.Ready, Message: works}
}

func (m *machine) describeSkew() string {
	skew, direction := m.heartbeat.skew, "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("its clock is %s %s the API server's", duration.HumanDuration(skew.Abs()), direction)
}
