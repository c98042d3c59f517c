package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file restarts the static pods, and says when the cluster cannot spare them.

// etcdCA returns the CA by which etcd knows its clients and its peers. It is the one file that etcd reads only at its
// start: it loads its own certificates anew for each connection.
func (f *Facts) etcdCA() (_ Certificate, found bool) {
	i := slices.IndexFunc(f.Files.Certificates, func(c Certificate) bool { return c.IsEtcdCA })
	if i < 0 {
		return Certificate{}, false
	}
	return f.Files.Certificates[i], true
}

func (f *Facts) etcdHoldsOldCA() bool {
	ca, found := f.etcdCA()
	last := f.StaticPods.Value[Etcd].Last
	return found && last != nil && last.Running && f.isWrittenSince(ca, last) && issued(ca).After(last.Created)
}

// mustRestartEtcd reports whether a renewal of those certificates has to end with that. While etcd works and its
// members are not known, the restart is left for a later look, which can ask for them with the renewed certificates.
func (f *Facts) mustRestartEtcd(renewed []Certificate) bool {
	ca, _ := f.etcdCA()
	if !slices.ContainsFunc(renewed, func(c Certificate) bool { return c.IsEtcdCA }) {
		return f.etcdHoldsOldCA()
	}
	return f.Cluster.Members.Value != nil || !f.hasLeader() || f.Kubelet.Now().After(ca.NotAfter)
}

// repairOthersFirst returns the steps that take the place of a restart which would stop the cluster, where a repair of
// other machines avoids that. Otherwise it returns none.
func (f *Facts) repairOthersFirst(withEtcd bool) []report.Step {
	var why string
	var first []Peer
	if withEtcd && f.holdsQuorum() {
		why = "etcd would lose its quorum without this member"
		first = f.peersThat(func(p Peer) bool { return !f.isSound(p) })
	}
	if len(first) == 0 && f.Cluster.Own.Serves() && !f.othersServe() {
		why = "its API server is the only one that works"
		first = f.peersThat(func(p Peer) bool { return f.faultOf(p) != "" })
	}
	if len(first) == 0 {
		return nil
	}
	return []report.Step{
		report.OnNode(fmt.Sprintf("restart nothing on this machine yet, since %s: first repair %s%s",
			why, nameAll(first), f.describeVisit(first)), ""),
		stepToComeBack,
	}
}

var stepToComeBack = report.OnNode("then run doctor here again, for this machine's own steps", "")

// stepsToStopStaticPods ends their containers, and leaves the kubelet stopped. A kubelet that ran on would start new
// ones at once, and its restart could then cut that short. Moving their manifests away would not do, since a kubelet
// stops no pod before it has reached its server. Those without data are killed, since an API server without its etcd
// takes over a minute to end.
func (f *Facts) stepsToStopStaticPods(withEtcd bool) []report.Step {
	stop := f.stopCommand(false, APIServer, ControllerManager, Scheduler)
	if stop != "" {
		stop = strings.Replace(f.Kubelet.Distro().Restart, "restart", "stop", 1) + "; " + stop
	}
	steps := []report.Step{report.OnNode("stop the kubelet, and then the API server, the controller manager and the "+
		"scheduler, which still hold the old certificates; "+f.costOfStoppingServer(), stop)}
	if !withEtcd {
		return steps
	}
	return append(steps,
		report.OnNode("stop etcd too, which still holds its old CA; "+f.costOfStoppingEtcd(), f.stopCommand(true, Etcd)))
}

const apiIsDown = "the cluster's API is down until it is back, usually within a minute of the kubelet's restart"

func (f *Facts) costOfStoppingServer() string {
	switch {
	case f.othersServe():
		return "other pods go on running, and other control planes serve the API meanwhile"
	case f.Cluster.Own.IsDown():
		return "other pods go on running, and this API server is of no use as it is"
	}
	return "other pods go on running, and " + apiIsDown
}

func (f *Facts) costOfStoppingEtcd() string {
	if f.Cluster.Members.Value != nil && f.hasLeader() && !f.holdsQuorum() {
		return "the other members keep the quorum, and writes may pause for some seconds"
	}
	return "if no other members have a quorum, " + apiIsDown
}

// stopCommand has the runtime look the containers up by their pods, since they may have other IDs by the time that it
// is pasted. It returns "" if the node has no program for that.
func (f *Facts) stopCommand(gently bool, pods ...string) string {
	config, node := f.Kubelet.Config.Value, f.nodeName()
	if config == nil || node == "" {
		return ""
	}
	socket, each := config.RuntimeSocket(), "for pod in "+strings.Join(pods, " ")
	seconds, signal := 0, "KILL"
	if gently {
		seconds, signal = 30, "TERM"
	}
	if crictl := f.Kubelet.Host.IfInstalled("crictl -r " + report.ShellQuote("unix://"+socket)); crictl != "" {
		return fmt.Sprintf("%s; do %[2]s ps -q --label io.kubernetes.pod.namespace=kube-system "+
			"--label io.kubernetes.pod.name=$pod-%s; done | xargs -r %[2]s stop --timeout %[4]d", each, crictl, node, seconds)
	}
	ctr := f.Kubelet.Host.IfInstalled("ctr -n k8s.io")
	if ctr == "" || !strings.Contains(socket, "containerd") {
		return ""
	}
	if socket != kubelet.DefaultRuntimeSocket {
		ctr += " -a " + report.ShellQuote(socket)
	}
	const filter = `'labels."io.kubernetes.pod.namespace"==kube-system,labels."io.cri-containerd.kind"==container,` +
		`labels."io.kubernetes.pod.name"=='`
	return fmt.Sprintf(`%s; do %[2]s containers ls -q %s$pod-%s; done | grep -Fx "$(%[2]s tasks ls -q)" | `+
		"xargs -rn1 %[2]s tasks kill -s %[5]s", each, ctr, filter, node, signal)
}

// stepToRetryPods also serves a kubelet that has never reached its server, which does not replace a static pod whose
// manifest has changed.
func (f *Facts) stepToRetryPods() report.Step {
	return report.OnNode("restart the kubelet, so that it tries the failed pods again at once while others go on",
		f.Kubelet.Distro().Restart)
}
