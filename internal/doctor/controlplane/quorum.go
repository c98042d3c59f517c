package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// This file judges what this machine's etcd says of its cluster.

func (f *Facts) hasEtcd() bool { return f.Files.Pod(Etcd).Name != "" }

func (f *Facts) hasLeader() bool {
	return f.Cluster.Etcd.Value != nil && f.Cluster.Etcd.Value.HasLeader
}

// faultOfMember says what is wrong with a peer's etcd, or returns "".
func (f *Facts) faultOfMember(p Peer) string {
	switch {
	case p.Member == nil:
		return ""
	case p.Shown == nil && p.Member.Name == "":
		return fmt.Sprintf("the etcd member at %s was added, and has never started", p)
	case p.Shown == nil:
		return fmt.Sprintf("the etcd member %s does not answer", p)
	case f.hasExpired(p):
		return fmt.Sprintf("the certificate of the etcd member %s %s", p, report.Expiry(p.Shown.NotAfter, f.Kubelet.Now()))
	case !f.isConnected(p):
		return fmt.Sprintf("the etcd member %s answers, but has no connection with this one", p)
	}
	return ""
}

// hasExpired reports whether a peer's etcd shows an expired certificate. It keeps the connections that it has, and may
// even be the leader, but no member that starts can connect to it.
func (f *Facts) hasExpired(p Peer) bool {
	return p.Shown != nil && f.Kubelet.Now().After(p.Shown.NotAfter)
}

// isConnected is true where etcd's metrics do not tell. They can go on showing a peer as lost after it is back, so
// an API server that works with that peer counts too.
func (f *Facts) isConnected(p Peer) bool {
	state := f.Cluster.Etcd.Value
	return state == nil || slices.Contains(state.Connected, p.Member.ID.String()) || (state.HasLeader && f.serves(p))
}

// countVotes returns how many members vote, how many of them a quorum needs, and for how many of the others holds is
// true.
func (f *Facts) countVotes(holds func(Peer) bool) (voters, quorum, others int) {
	voters = 1
	for _, p := range f.Cluster.Peers {
		if p.Member.IsLearner {
			continue
		}
		voters++
		if holds(p) {
			others++
		}
	}
	return voters, voters/2 + 1, others
}

// isSound reports whether a peer's etcd takes part, and could connect again after a restart of this machine's.
func (f *Facts) isSound(p Peer) bool { return f.faultOfMember(p) == "" }

// holdsQuorum reports whether etcd works, and would lose its quorum without this machine's member.
func (f *Facts) holdsQuorum() bool {
	_, quorum, sound := f.countVotes(f.isSound)
	return f.hasLeader() && sound < quorum
}

// describeQuorumKept returns the end of a message about other members.
func (f *Facts) describeQuorumKept() string {
	takesPart := func(p Peer) bool { return p.Shown != nil && f.isConnected(p) }
	voters, quorum, others := f.countVotes(takesPart)
	if !f.hasLeader() || others+1 == voters || others+1 < quorum {
		return ""
	}
	return fmt.Sprintf("; etcd keeps its quorum, with %d of its %d members, and needs %d", others+1, voters, quorum)
}

// etcdIsSilent is false where this machine's API server shows that only etcd's metrics fail. That server goes on
// saying for a moment that it is ready after etcd has begun to hang.
func (f *Facts) etcdIsSilent() bool {
	err := f.Cluster.Etcd.Err
	hangs := errors.Is(err, context.DeadlineExceeded) && !f.Kubelet.Credential.LeaseIsInDate()
	return hangs || (err != nil && !errors.Is(err, errNotOffered) && !f.Cluster.Own.Serves())
}

// EtcdStallsKubelet reports whether the running kubelet uses this machine's API server, whose etcd does not work. A
// request for the Node then hangs for as long as it may, and shows nothing more.
func (f *Facts) EtcdStallsKubelet() bool {
	lacksLeader := f.Cluster.Etcd.Value != nil && !f.hasLeader()
	usesOwn := f.Kubelet.Credential.Files.Server() == f.serverURLAt(f.advertisedAddress())
	return f.Kubelet.Runs() && usesOwn && (lacksLeader || f.etcdIsSilent())
}

// stateOfRunningEtcd returns why an etcd that runs does not work. If there is no such cause, starting says that it does
// not work yet.
func (f *Facts) stateOfRunningEtcd(run *Run) (_ *report.Finding, starting bool) {
	young, state, isSilent := f.isRecent(run.Created), f.Cluster.Etcd, f.etcdIsSilent()
	_, quorum, answering := f.countVotes(func(p Peer) bool { return p.Shown != nil && !f.hasExpired(p) })
	leaderMayHaveExpired := f.othersServe() && slices.ContainsFunc(f.Cluster.Peers, f.hasExpired)
	switch {
	case isSilent && young:
		return nil, true
	case isSilent:
		return report.Because("etcd runs, but does not answer: "+f.quoteErr(state.Err), run.stepToReadLog(),
			report.OnNode("check that the disk of its data works; once its liveness probe has failed for a while, "+
				"the kubelet starts it again", "")), false
	case state.Value == nil || state.Value.HasLeader:
		return nil, false
	case young && answering+1 >= quorum && !leaderMayHaveExpired:
		return nil, true
	}
	return f.describeLostQuorum(run), false
}

func (f *Facts) describeLostQuorum(run *Run) *report.Finding {
	message := "etcd has no quorum"
	if f.othersServe() {
		message = "this machine's etcd is cut off from the quorum, which other control planes still have"
	}
	// One missing member is enough to keep the leader from this one, if it is that leader.
	missing := f.peersThat(func(p Peer) bool { return !f.isSound(p) })
	if len(missing) == 0 {
		return report.Because(message+": it has not elected a leader", run.stepToReadLog(), report.OnNode(
			"if that lasts, run doctor on each other control plane, and check the network and the disks of all", ""))
	}
	voters, quorum, answering := f.countVotes(func(p Peer) bool { return p.Shown != nil })
	count := fmt.Sprintf("%d of the %d members answer, and a quorum needs %d", answering+1, voters, quorum)
	switch {
	case answering == 0:
		count = strings.Replace(count, "answer", "answers", 1)
	case answering+1 >= quorum:
		count = fmt.Sprintf("%d of the %d members answer, but not all of them work together", answering+1, voters)
	}
	faults := []string{message + ": " + count}
	for _, p := range missing {
		faults = append(faults, f.faultOfMember(p))
	}
	message = strings.Join(faults, "; ")
	goOn := f.goOnTo(missing, len(f.expiringCertificates()) == 0)
	switch {
	case !f.othersServe():
		return report.Because(message, append(goOn,
			report.OnNode("if they run and cannot be reached, repair this machine's own network; if most members are lost "+
				"for good, only a snapshot of etcd or this member's data brings the cluster back", ""))...)
	case slices.ContainsFunc(missing, f.hasExpired):
		return report.Because(message, goOn...)
	}
	return report.Because(message, report.OnNode(fmt.Sprintf("repair the network between this machine and %s: "+
		"its routes, and any firewall before etcd's peer port, in both directions", nameAll(missing)), ""))
}

// unaskedEtcd says what a running etcd has not told. That is no failure to read if it is not set up to tell, or if an
// expired certificate explains it, of which there is a warning.
func (f *Facts) unaskedEtcd() (notSeen string, unread []string) {
	if last := f.StaticPods.Value[Etcd].Last; last == nil || !last.Running {
		return "", nil
	}
	isExpired := func(c Certificate) bool { return f.Kubelet.Now().After(c.NotAfter) }
	for _, fact := range []struct {
		what string
		err  error
	}{{"its members", f.Cluster.Members.Err}, {"whether it has a leader", f.Cluster.Etcd.Err}} {
		switch {
		case fact.err == nil:
		case errors.Is(fact.err, errNotOffered), slices.ContainsFunc(f.Files.Certificates, isExpired):
			notSeen = "etcd's quorum"
		default:
			unread = append(unread, fmt.Sprintf("etcd did not tell %s: %s", fact.what, f.quoteErr(fact.err)))
		}
	}
	return notSeen, unread
}

func (f *Facts) quoteErr(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "timed out"
	}
	return f.Kubelet.Quote(redact.Quote(err.Error()))
}
