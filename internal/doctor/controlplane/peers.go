package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about the other control planes and the endpoint that all share.

// peers returns the machines of etcd's other members or, if those are not known, of the other API servers that run.
func (f *Facts) peers() []Peer {
	if f.Cluster.Members.Value != nil {
		return f.Cluster.Peers
	}
	return f.Listed
}

func (f *Facts) peersThat(holds func(Peer) bool) []Peer {
	return slices.DeleteFunc(slices.Clone(f.peers()), func(p Peer) bool { return !holds(p) })
}

// String returns the machine's address, after its name if that is known.
func (p Peer) String() string {
	if p.Member == nil || !kube.IsPlainName(p.Member.Name) {
		return p.Address
	}
	return fmt.Sprintf("%s (%s)", p.Member.Name, p.Address)
}

func nameAll(peers []Peer) string {
	var names []string
	for _, p := range peers {
		names = append(names, p.String())
	}
	return strings.Join(names, " and ")
}

// isUnlisted reports whether a peer's API server works and is missing from the cluster's list. Each enters itself into
// that list through its own etcd, so such a server has other data.
func (f *Facts) isUnlisted(p Peer) bool {
	isSame := func(listed Peer) bool { return listed.Address == p.Address }
	return p.Server.Serves() && f.IsListed && !slices.ContainsFunc(f.Listed, isSame)
}

func (f *Facts) serves(p Peer) bool { return p.Server.Serves() && !f.isUnlisted(p) }

// othersServe reports whether the cluster is known to work without this machine's API server.
func (f *Facts) othersServe() bool {
	sharedIsAnother := f.Cluster.Shared.Serves() && f.Cluster.Own.IsDown()
	return sharedIsAnother || slices.ContainsFunc(slices.Concat(f.Cluster.Peers, f.Listed), f.serves)
}

// faultOf says what keeps a peer from doing its share, or returns "".
func (f *Facts) faultOf(p Peer) string {
	switch fault := f.faultOfMember(p); {
	case f.isUnlisted(p):
		return fmt.Sprintf("the API server of %s answers, but this cluster does not list it: unless it is just starting, "+
			"it serves other data (split brain)", p)
	case fault != "":
		return fault
	case !p.Server.IsDown():
		return ""
	case p.Server.fails(kube.OutOfDate):
		return fmt.Sprintf("the API server of %s has a certificate that is out of date", p)
	case p.Server.fails(kube.BadAnswer):
		return fmt.Sprintf("the API server of %s is not ready", p)
	}
	return fmt.Sprintf("the API server of %s does not answer", p)
}

// warnOfPeers warns of the other control planes that fail or are about to. isDone says that this one needs nothing.
func (f *Facts) warnOfPeers(r *report.Result, isDone bool) {
	var faults, expiries []string
	var failing, expiring []Peer
	var removals []report.Step
	for _, p := range f.peers() {
		shown := p.Shown
		if p.Server != nil {
			shown = kube.FirstToExpire(p.Server.Certificate, shown)
		}
		if fault := f.faultOf(p); fault != "" {
			faults, failing = append(faults, fault), append(failing, p)
			removals = append(removals, f.stepsToRemoveMember(p)...)
		} else if kube.ExpiresSoon(shown, f.Kubelet.Now()) {
			expiry := fmt.Sprintf("a certificate of %s %s", p, report.Expiry(shown.NotAfter, f.Kubelet.Now()))
			expiries, expiring = append(expiries, expiry), append(expiring, p)
		}
	}
	if failing != nil {
		r.Warn(Down, strings.Join(faults, "; ")+f.describeQuorumKept(), append(f.goOnTo(failing, isDone), removals...)...)
	}
	// Otherwise another step already leads on.
	if expiring != nil && failing == nil && isDone {
		r.Warn(report.ExpiresSoon, strings.Join(expiries, "; "), f.goOnTo(expiring, isDone)...)
	}
}

// goOnTo returns the step that sends the reader to other control planes.
func (f *Facts) goOnTo(peers []Peer, isDone bool) []report.Step {
	text := "go on to " + nameAll(peers)
	if len(peers) > 1 {
		text += ", one at a time"
	}
	if isDone {
		text = "this machine is done: " + text
	}
	return []report.Step{report.OnNode(text+f.describeVisit(peers), "")}
}

// describeVisit returns the end of a step, which says what to do on those machines.
func (f *Facts) describeVisit(peers []Peer) string {
	isSilent := func(p Peer) bool { return (p.Member != nil && p.Shown == nil) || p.Server.fails(kube.Unreachable) }
	if slices.ContainsFunc(peers, isSilent) {
		return "; start a machine that is off, check that no firewall blocks the ports of its etcd and its API server, " +
			"and run doctor there"
	}
	return ", and run doctor there"
}

// deadEndpoint returns the fault of a shared endpoint that does not answer while this machine's API server does, or
// nil.
func (f *Facts) deadEndpoint() *report.Finding {
	own, shared := f.Cluster.Own, f.Cluster.Shared
	if !own.Serves() || !shared.fails(kube.Unreachable) || shared.URL == f.serverURLAt(f.advertisedAddress()) {
		return nil
	}
	message := fmt.Sprintf("the shared endpoint in %s does not work from this machine, though its own API server does: %v",
		AdminKubeconfig, shared.Err)
	return report.Because(message,
		report.OnNode(fmt.Sprintf("repair the load balancer, the virtual IP or the DNS name of %s; "+
			"no kubeconfig and no certificate needs to change", shared.URL), ""),
		report.OnNode("until then, kubectl can go around it", f.kubectl()+" get nodes"))
}

// kubectl returns the start of a command that goes to this machine's API server, and not through a load balancer.
func (f *Facts) kubectl() string {
	command := "kubectl --kubeconfig " + AdminKubeconfig
	if address := f.advertisedAddress(); address != "" {
		command += " --server " + report.ShellQuote(f.serverURLAt(address))
	}
	return command
}

// EndpointStopsKubelet reports whether the kubelet cannot reach its server because that is a dead shared endpoint.
func (f *Facts) EndpointStopsKubelet() bool {
	e := f.Kubelet.Credential
	return f.deadEndpoint() != nil && e.Outage != nil && e.Files.ServerHost() == hostOf(f.Files.Endpoint)
}
