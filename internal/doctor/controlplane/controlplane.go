package controlplane

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Check is the name of this subject's check.
const Check = "control-plane"

// The reasons of that check. Down is also a warning.
const (
	CertificateExpired report.Reason = "ControlPlaneCertificateExpired"
	Down               report.Reason = "ControlPlaneDown"
)

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check {
	return []check.Check{{Name: Check, Run: f.checkControlPlane, Applies: f.Exists}}
}

// checkControlPlane checks the certificates, and then the static pods.
func (f *Facts) checkControlPlane() report.Result {
	for _, p := range f.Files.Pods {
		if errors.Is(p.Err, fs.ErrPermission) {
			return report.CouldNotLook(report.Undetermined, "this user may not read "+p.Manifest,
				report.OnNode("run this as root", ""))
		}
	}
	if found := f.expiryThatStopsIt(); found != nil {
		return report.Fail(f.describeFirstExpiry(), CertificateExpired, found.Message, found.Steps...)
	}

	var signs report.Result
	if found := f.expiryToWarnOf(); found != nil {
		signs.Warn(report.ExpiresSoon, found.Message, found.Steps...)
	}
	var r report.Result
	switch untrusted := f.untrustedCertificates(); {
	case f.UsesUntrustedCertificate():
		r = report.Fail("", Down, untrusted.Message, untrusted.Steps...)
	case untrusted != nil:
		signs.Warn(Down, untrusted.Message, untrusted.Steps...)
		fallthrough
	default:
		r = f.checkStaticPods()
	}
	r.Warnings = slices.Concat(signs.Warnings, r.Warnings)
	return r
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
			r.Warn(Down, down.Message+"; this node still works"+f.describeOtherServers(), down.Steps...)
			if servesAPI(p) {
				return r, Pod{} // The later pods fail for that alone.
			}
		case down != nil:
			failure := report.Fail(p.Name, Down, down.Message, f.thenWaitForControlPlane(down.Steps...)...)
			failure.Warnings = r.Warnings
			return failure, p
		case isStarting && starting == nil && !f.worksWithout(p):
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
	stillRuns := p.Err != nil && f.StaticPods.Value[p.Name].Last != nil && f.StaticPods.Value[p.Name].Last.Running
	return f.Kubelet.HeartbeatIsLive() && (len(f.OtherServers) > 0 || servedElsewhere || stillRuns)
}

func (f *Facts) describeOtherServers() string {
	if len(f.OtherServers) == 0 {
		return ""
	}
	return "; another control plane is up, at " + strings.Join(f.OtherServers, " and ")
}

// thenWaitForControlPlane ends the steps with a wait that is long enough for the static pods to start.
func (f *Facts) thenWaitForControlPlane(steps ...report.Step) []report.Step {
	return append(steps, f.Kubelet.Credential.RepairFacts().WaitForDoctor("5m"))
}
