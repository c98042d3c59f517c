package doctor

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const (
	controlPlaneCheck                             = "control-plane"
	controlPlaneCertificateExpired finding.Reason = "ControlPlaneCertificateExpired"
	controlPlaneDown               finding.Reason = "ControlPlaneDown"
)

// reasonsCausedByServer are those that an API server causes while it, or its etcd, does not work.
var reasonsCausedByServer = []finding.Reason{
	finding.ServerUnreachable, finding.ServerError, finding.IdentityUnverified,
	finding.NodeNotRegistered, finding.HeartbeatStale, finding.NodeNotReady,
}

// checkControlPlane checks the certificates and the static pods of a kubeadm control plane.
func checkControlPlane(f *Facts) finding.Result {
	if !f.isControlPlane() {
		return finding.Result{Status: finding.Omitted}
	}
	for _, p := range f.ControlPlane.Pods {
		if errors.Is(p.Err, fs.ErrPermission) {
			return undetermined("this user may not read "+p.Manifest, "run this as root")
		}
	}
	if r := f.expiredControlPlane(); r != nil {
		return *r
	}

	r := pass(f.describeFirstEnd())
	switch found, proven := f.wrongIssuer(); {
	case proven:
		r = fail("", controlPlaneDown, found.message, found.steps...)
		if !f.leaseIsInDate() {
			r.Explains = reasonsCausedByServer
		}
		return r
	case found != nil:
		r.Warnings = append(r.Warnings, warn(controlPlaneDown, found.message, found.steps...))
	}

	var unread []string
	for _, err := range f.ControlPlane.Unread {
		unread = append(unread, err.Error())
	}
	switch {
	case f.Kubelet.Err != nil || f.Runtime == nil:
		r.NotSeen = "whether its static pods run"
	case f.Runtime.Err != nil || !f.kubeletRuns():
		return finding.Result{Warnings: r.Warnings}
	case f.StaticPods.Err != nil:
		unread = append(unread, "the container runtime did not list its containers: "+f.quoteErr(f.StaticPods.Err))
	default:
		r = f.judgeStaticPods(r)
	}
	if r.Passes() && !f.heartbeatIsLive() && f.etcdRefusal() != nil {
		// The check of the heartbeat names that fault, as it does on a worker.
		return finding.Result{Warnings: r.Warnings}
	}
	return unlessUnread(r, unread...)
}

// isControlPlane is false for a machine that has lost all its manifests and does not miss them.
func (f *Facts) isControlPlane() bool {
	if f.ControlPlane == nil {
		return false
	}
	hasManifest := func(p controlplane.Pod) bool { return !p.IsMissing() }
	return slices.ContainsFunc(f.ControlPlane.Pods, hasManifest) || f.ownServerIsUnreachable()
}

// ownServerIsUnreachable reports whether the kubelet's server is on this machine, and does not answer.
func (f *Facts) ownServerIsUnreachable() bool {
	outage, address := f.Credential.Outage, f.Credential.Files.ServerHost()
	isOwn := address == "localhost" || f.isLocal(address) || address == f.advertisedAddress()
	return isOwn && outage.Is(finding.ServerUnreachable) && outage.Server.Proxy == ""
}

func (f *Facts) advertisedAddress() string {
	return f.ControlPlane.Pod(controlplane.APIServer).Flags["advertise-address"]
}

// judgeStaticPods returns the result for the first pod that fails, or else for the first that is still starting. If all
// of them run, or the node works without them, it returns the result that it was given. No warning is lost.
func (f *Facts) judgeStaticPods(allRun finding.Result) finding.Result {
	var starting *finding.Result
	var serverStarts bool
	for _, p := range f.ControlPlane.Pods {
		down, isStarting := f.whyPodIsDown(p)
		switch {
		case down != nil && serverStarts:
			return *starting // It may fail only because etcd or the API server is not there yet.
		case down != nil && f.worksWithout(p):
			message := down.message + "; this node still works" + f.describeOtherServers()
			allRun.Warnings = append(allRun.Warnings, warn(controlPlaneDown, message, down.steps...))
			if servesAPI(p) {
				return allRun // The later pods fail for that alone.
			}
		case down != nil:
			r := fail(p.Name, controlPlaneDown, down.message, f.thenWaitForControlPlane(down.steps...)...)
			r.Warnings = allRun.Warnings
			if servesAPI(p) {
				r.Explains = slices.Concat(reasonsCausedByServer, []finding.Reason{finding.CertificateMissing})
			}
			return r
		case isStarting && starting == nil && !f.worksWithout(p):
			serverStarts = servesAPI(p)
			message := p.Name + " is still starting"
			starting = &finding.Result{
				Reason: finding.Starting, Message: message, NotSeen: message,
				Steps: f.thenWaitForControlPlane(), Explains: reasonsCausedByServer, Warnings: allRun.Warnings,
			}
		}
	}
	if starting != nil {
		return *starting
	}
	return allRun
}

func servesAPI(p controlplane.Pod) bool {
	return p.Name == controlplane.Etcd || p.Name == controlplane.APIServer
}

// worksWithout reports whether there is reason to think that something else does the job of a pod that is down.
func (f *Facts) worksWithout(p controlplane.Pod) bool {
	// A Lease that can be read shows that some API server and its etcd work.
	servedElsewhere := servesAPI(p) && !f.isLocal(f.Credential.Files.ServerHost())
	stillRuns := p.Err != nil && f.StaticPods.Value[p.Name].Last != nil && f.StaticPods.Value[p.Name].Last.Running
	return f.heartbeatIsLive() && (len(f.OtherServers) > 0 || servedElsewhere || stillRuns)
}

func (f *Facts) describeOtherServers() string {
	if len(f.OtherServers) == 0 {
		return ""
	}
	return "; another control plane is up, at " + strings.Join(f.OtherServers, " and ")
}

// thenWaitForControlPlane is thenWait with the time that static pods need to start.
func (f *Facts) thenWaitForControlPlane(steps ...finding.Step) []finding.Step {
	return append(steps, f.Credential.AdviceFacts().WaitForDoctor("5m"))
}
