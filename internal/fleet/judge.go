package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// harmfulSkew is the usual lifetime of a pod's token. A clock that is off by less than that gets only a note.
const harmfulSkew = time.Hour

var (
	runDoctor = report.OnNode("find the cause and its repair", "sudo kubelet-ready doctor")
	lookAgain = report.OnControlPlane("look again in a minute", "")
)

// broken and unsure end their steps with what to run on the node.
func broken(reason report.Reason, message string, steps ...report.Step) report.Result {
	return report.Fail("", reason, message, append(steps, runDoctor)...)
}

func unsure(reason report.Reason, message string, steps ...report.Step) report.Result {
	return report.CouldNotLook(reason, message, append(steps, runDoctor)...)
}

// judge reads nothing. The time is the server's.
func (m *machine) judge(now time.Time) report.Result {
	if m.node == nil {
		return m.judgeWithoutNode(now)
	}
	r := m.judgeNode(now)
	if m.deleting && !r.Passes() {
		return report.CouldNotLook(report.Undetermined, "the node is being deleted, which is no fault")
	}
	if last := slices.Index(r.Steps, runDoctor); last >= 0 && m.noDoctor {
		r.Steps[last] = report.OnControlPlane("doctor cannot run on this kind of node: read its events, "+
			"and then use its provider's tools or replace it", "kubectl describe node "+m.name)
	}
	return r
}

func (m *machine) judgeWithoutNode(now time.Time) report.Result {
	open := m.openCSR()
	isOld := func(r kube.CSR) bool { return now.Sub(r.Created) >= kube.NodeStartUpTime }
	switch {
	case open == nil:
		const message = "there is no Node of that name: it is mistyped, or the node was deleted or has not registered"
		return unsure(report.NodeNotRegistered, message, report.OnControlPlane("check the name", "kubectl get nodes"))
	case open.State == kube.CSRDenied:
		return unsure(report.NodeNotRegistered, "it has no Node, and "+open.message, open.step)
	case !slices.ContainsFunc(m.clientCSRs, isOld):
		return unsure(report.Starting, "it has just requested a certificate, and "+open.message, lookAgain)
	}
	return broken(report.CertificateMissing, "it has no Node, and "+open.message, open.step)
}

func (m *machine) judgeNode(now time.Time) report.Result {
	node := m.node
	says := func(text string) bool { return !node.Ready && node.Message.Contains(text) }
	var notReady string
	if !node.Ready {
		notReady = "the Node is not Ready: " + quote(node.Message)
	}
	// A kubelet reports that it is not ready as it starts.
	kubeletAge := now.Sub(node.NotReadySince.Add(-m.heartbeat.skew)).Abs()
	switch {
	case m.trial != nil && m.trial.Passes():
		return *m.trial
	case m.isSilent(now) && m.switchedOff != "":
		return report.Fail("", report.HeartbeatStale, m.describeSilence(now)+"; "+m.switchedOff,
			report.OnControlPlane("start the machine or, if it is gone for good, delete its Node", ""))
	case m.isSilent(now):
		return m.judgeSilent(now)
	case !node.UnknownSince.IsZero():
		return unsure(report.Starting, "its heartbeat is back, and its kubelet has yet to report a status", lookAgain)
	case says("container runtime is down"):
		return broken(report.RuntimeNotReady, notReady)
	case len(node.Pressures) > 0:
		return broken(report.NodeUnderPressure, node.DescribePressures(),
			report.OnControlPlane("see which pods it runs", podsOn(m.name)))
	case node.IsStarting(kubeletAge), !node.Ready && node.IsNew(now):
		return unsure(report.Starting, notReady, lookAgain)
	case says("NetworkPluginNotReady"):
		return broken(report.PodsCannotStart, notReady, m.findNetworkPlugin())
	case !node.Ready:
		return broken(report.NodeNotReady, notReady)
	}
	return m.judgeReady(now)
}

func (m *machine) findNetworkPlugin() report.Step {
	return report.OnControlPlane("find the network plugin's pod on the node, and read its log", podsOn(m.name))
}

func podsOn(name string) string {
	return "kubectl get pods --all-namespaces -o wide --field-selector spec.nodeName=" + name
}

// isSilent reports whether the kubelet's heartbeats have stopped, by its Lease or by the control plane's word.
func (m *machine) isSilent(now time.Time) bool {
	switch {
	case m.node == nil:
		return false
	case !m.node.UnknownSince.IsZero() && !m.heartbeat.at.After(m.node.UnknownSince):
		return true
	case m.heartbeat.missing:
		return !m.node.IsNew(now) && !m.reportsWithoutLease(now)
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
func (m *machine) judgeSilent(now time.Time) report.Result {
	seen := []string{m.describeSilence(now)}
	reason := m.chart.cause(now)
	switch {
	case reason != "":
	case m.portRefuses():
		reason = report.KubeletNotRunning
		seen = append(seen, "nothing listens on the kubelet's port", "cannot tell why from here")
	default:
		reason = report.HeartbeatStale
		seen = append(seen, "cannot tell why from here")
		if m.log != nil {
			seen = append(seen, m.log.describeOnSilentNode())
		}
	}
	if m.chart != nil {
		seen = append(seen, m.chart.describe(now))
	}
	if m.notAsked {
		seen = append(seen, "there was no time to ask this node, so name it")
	}
	var steps []report.Step
	if open := m.openCSR(); open != nil && !open.Created.Before(m.silentSince()) {
		seen, steps = append(seen, open.message), append(steps, open.step)
	}
	if reason == report.HeartbeatStale && !m.hasAnswered() {
		steps = append(steps, report.OnControlPlane("check that the machine is on, and on the network", ""))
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
	return m.log != nil && m.log.fromKubelet
}

// judgeReady is for a Node that is Ready, with a live heartbeat.
func (m *machine) judgeReady(now time.Time) report.Result {
	const ready = "the Node is Ready, but "
	switch {
	case m.trial != nil:
		return *m.trial
	case m.chart.cause(now) != "":
		return unsure(m.chart.cause(now), "the Node is still Ready, but "+m.chart.describe(now))
	case m.log.fails() && !m.log.fault.inDoubt:
		return m.judgeLogs()
	case m.heartbeat.expired:
		return unsure(report.HeartbeatStale, ready+"its kubelet writes only its status, and does not renew its Lease")
	case m.heartbeat.skew.Abs() > harmfulSkew:
		return unsure(report.ClockSkew, ready+m.describeSkew())
	case !m.node.NetworkFault.IsEmpty():
		return unsure(report.Undetermined, ready+"NetworkUnavailable keeps pods away: "+quote(m.node.NetworkFault),
			m.findNetworkPlugin())
	case m.log.fails():
		return m.judgeLogs()
	case m.chart.seesFault():
		return unsure(report.Undetermined, ready+m.chart.describe(now))
	case m.stuckPod != nil && m.stuckPod.ownRisk == "":
		pod := m.stuckPod
		message := fmt.Sprintf("the pod %s/%s gets no sandbox, and nothing in its spec explains that: %s",
			pod.namespace, pod.name, quote(pod.said))
		return unsure(report.Undetermined, ready+message, report.StartPodStep(m.name))
	case m.notAsked:
		return unsure(report.Undetermined, ready+"there was no time to ask about it, so name it")
	}
	return report.AllPass("the Node is Ready and its heartbeat has not stopped; " +
		"without --start-pod, cannot tell whether a new pod starts")
}

func (m *machine) describeSkew() string {
	skew, direction := m.heartbeat.skew, "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("its clock is %s %s the API server's", duration.HumanDuration(skew.Abs()), direction)
}
