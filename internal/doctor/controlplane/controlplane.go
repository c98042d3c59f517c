package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Check is the name of this subject's check.
const Check = "control-plane"

// The reasons of that check. Down is also a warning.
const (
	CertificateExpired report.Reason = "ControlPlaneCertificateExpired"
	Down                             = report.ControlPlaneDown
)

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check {
	return []check.Check{{Name: Check, Run: f.checkControlPlane, Applies: f.Exists}}
}

// checkControlPlane checks the certificates, then the static pods, and then the rest of the cluster.
func (f *Facts) checkControlPlane() report.Result {
	for _, p := range f.Files.Pods {
		if errors.Is(p.Err, fs.ErrPermission) {
			return report.CouldNotLook(report.Undetermined, "this user may not read "+p.Manifest,
				report.OnNode("run this as root", ""))
		}
	}
	if f.JoinIsUnfinished() {
		found := f.describeUnfinishedJoin()
		return report.Fail("", Down, found.Message, found.Steps...)
	}
	if found := f.expiryThatStopsIt(); found != nil {
		return report.Fail(f.describeFirstExpiry(), CertificateExpired, found.Message, found.Steps...)
	}

	var signs report.Result
	if found := f.expiryToWarnOf(); found != nil {
		signs.Warn(report.ExpiresSoon, found.Message, found.Steps...)
	}
	var r report.Result
	untrusted := f.untrustedCertificates()
	if untrusted != nil && !f.UsesUntrustedCertificate() {
		signs.Warn(Down, untrusted.Message, untrusted.Steps...)
	}
	switch {
	case f.UsesUntrustedCertificate():
		r = report.Fail("", Down, untrusted.Message, untrusted.Steps...)
	case f.EndpointStopsKubelet():
		found := f.deadEndpoint()
		r = report.Fail("", Down, found.Message, f.thenWaitForControlPlane(found.Steps...)...)
	default:
		r = f.checkStaticPods()
	}
	r.Warnings = slices.Concat(signs.Warnings, r.Warnings)
	if r.Passes() {
		f.warnOfCluster(&r)
		f.warnOfKubeletAccess(&r)
	}
	return r
}

// warnOfCluster adds the faults that this node works in spite of, and that no static pod's state shows.
func (f *Facts) warnOfCluster(r *report.Result) {
	ownPodIsDown := slices.ContainsFunc(r.Warnings, func(w report.Finding) bool { return w.Reason == Down })
	found, server := f.probesAreRejected(), f.StaticPods.Value[APIServer].Last
	if found == nil && server != nil && f.Cluster.Own.IsDown() {
		found = f.describeUnreadyServer(server)
	}
	if found != nil && !ownPodIsDown {
		r.Warn(Down, found.Message, found.Steps...)
	}
	for _, found := range []*report.Finding{f.splitBrain(), f.deadEndpoint()} {
		if found != nil {
			r.Warn(Down, found.Message, found.Steps...)
		}
	}
	// A member that has no leader has already named the others.
	if f.hasLeader() || !f.hasEtcd() {
		f.warnOfPeers(r, len(r.Warnings) == 0)
	}
}

func (f *Facts) checkStaticPods() report.Result {
	k, r := f.Kubelet, report.Pass(f.describeFirstExpiry())
	var unread []string
	for _, err := range f.Files.Unread {
		unread = append(unread, err.Error())
	}
	switch neverAsked := !f.RuntimeFails && f.StaticPods.Value == nil && f.StaticPods.Err == nil; {
	case neverAsked:
		r.NotSeen = "whether its static pods run"
	case f.RuntimeFails || !k.Runs():
		return report.Blocked()
	case f.StaticPods.Err != nil:
		unread = append(unread, "the container runtime did not list its containers: "+k.QuoteRuntimeError(f.StaticPods.Err))
	default:
		r, _ = f.judgeStaticPods()
		if notSeen, unasked := f.unaskedEtcd(); r.Passes() && len(r.Warnings) == 0 {
			r.NotSeen, unread = notSeen, append(unread, unasked...)
		}
	}
	if r.Passes() && !k.HeartbeatIsLive() && k.EtcdFault() != nil {
		// The check of the heartbeat names that fault, as it does on a worker.
		return report.Result{Status: report.StatusBlocked, Warnings: r.Warnings}
	}
	return r.UnlessUnread(unread...)
}

// Exists reports whether the machine is a control plane. One that has lost all its manifests and does not miss them is
// not.
func (f *Facts) Exists() bool {
	if f.Files == nil {
		return false
	}
	hasManifest := func(p Pod) bool { return !p.IsMissing() }
	return slices.ContainsFunc(f.Files.Pods, hasManifest) || f.ownServerIsUnreachable()
}

// ownServerIsUnreachable reports whether the kubelet's server is on this machine, and does not answer.
func (f *Facts) ownServerIsUnreachable() bool {
	outage, address := f.Kubelet.Credential.Outage, f.Kubelet.Credential.Files.ServerHost()
	isOwn := address == "localhost" || f.Kubelet.Host.HasAddress(address) || address == f.advertisedAddress()
	return isOwn && outage.Is(report.ServerUnreachable) && outage.Server.Proxy == ""
}

func (f *Facts) advertisedAddress() string {
	return f.Files.Pod(APIServer).Flags["advertise-address"]
}

// ServerPodIsDown reports whether the static pod that fails the check is etcd or the API server.
func (f *Facts) ServerPodIsDown() bool {
	_, failed := f.judgeStaticPods()
	return servesAPI(failed)
}

// judgeStaticPods returns the result for the first pod that fails, with that pod. Failing that, it returns the result
// for the first that is still starting. It passes if all of them run, or if the node works without them.
func (f *Facts) judgeStaticPods() (_ report.Result, failed Pod) {
	r := report.Pass(f.describeFirstExpiry())
	var starting *report.Result
	var serverStarts bool
	for _, p := range f.Files.Pods {
		down, isStarting := f.whyPodIsDown(p)
		switch {
		case down != nil && serverStarts:
			return *starting, Pod{} // It may fail only because etcd or the API server is not there yet.
		case down != nil && f.worksWithout(p):
			f.warnOfPod(&r, p, down)
			if servesAPI(p) || f.Files.Ignored {
				return r, Pod{} // The later pods fail for that alone.
			}
		case down != nil:
			if p.Name == Etcd && f.lostMember() == nil {
				down.Steps = append(down.Steps, f.stepsToRegainQuorum(false)...)
			}
			failure := report.Fail(p.Name, Down, down.Message, f.thenWaitForControlPlane(down.Steps...)...)
			failure.Warnings = r.Warnings
			return failure, p
		// Whoever goes on to the next control plane counts on this one's API server, so that is always waited for.
		case isStarting && starting == nil && (servesAPI(p) || !f.worksWithout(p)):
			serverStarts = servesAPI(p)
			starting = new(report.CouldNotLook(report.Starting, p.Name+" is still starting", f.thenWaitForControlPlane()...))
			starting.NotSeen, starting.Warnings = starting.Message, r.Warnings
		}
	}
	return *cmp.Or(starting, &r), Pod{}
}

func servesAPI(p Pod) bool {
	return p.Name == Etcd || p.Name == APIServer
}

// worksWithout reports whether there is reason to think that something else does the job of a pod that is down.
func (f *Facts) worksWithout(p Pod) bool {
	// A Lease that can be read shows that some API server and its etcd work.
	servedElsewhere := servesAPI(p) && !f.Kubelet.Host.HasAddress(f.Kubelet.Credential.Files.ServerHost())
	last := f.StaticPods.Value[p.Name].Last
	stillRuns := (p.Err != nil || f.Files.Ignored) && last != nil && last.Running
	return f.Kubelet.HeartbeatIsLive() && (len(f.Listed) > 0 || servedElsewhere || stillRuns)
}

// warnOfPod claims nothing about other schedulers and controller managers, since a kubelet may not read their Leases.
func (f *Facts) warnOfPod(r *report.Result, p Pod, down *report.Finding) {
	if servesAPI(p) || len(f.Listed) == 0 {
		r.Warn(Down, down.Message+"; this node still works", down.Steps...)
		return
	}
	look := report.OnControlPlane(fmt.Sprintf("see whether the cluster has a %s that works", p.Name),
		"kubelet-ready nodes --kubeconfig "+AdminKubeconfig)
	r.Warn(Down, fmt.Sprintf("%s; from here, cannot tell whether another control plane's %s works", down.Message, p.Name),
		append([]report.Step{look}, down.Steps...)...)
}

// thenWaitForControlPlane ends the steps with a wait that is long enough for the static pods to start.
func (f *Facts) thenWaitForControlPlane(steps ...report.Step) []report.Step {
	return append(steps, f.Kubelet.Credential.RepairFacts().WaitForDoctor("5m"))
}
