package controlplane_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/etcd"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func failing(kind kube.Kind) *controlplane.Server {
	return &controlplane.Server{URL: "https://shared:6443", Err: &kube.Error{Kind: kind}}
}

// members makes the node the first of that many healthy control planes. The others are cp-2 at 192.0.2.2, and so on.
func members(count int) func(*doctor.Facts) {
	return given.All(given.ControlPlane, func(f *doctor.Facts) {
		c := &f.ControlPlane.Cluster
		c.Own, c.Shared = &controlplane.Server{}, &controlplane.Server{}
		c.Etcd.Value, c.Members.Value = &etcd.State{HasLeader: true}, make([]etcd.Member, count)
		for number := 2; number <= count; number++ {
			member := &etcd.Member{ID: etcd.ID(0xa0 + number), Name: fmt.Sprint("cp-", number)}
			c.Etcd.Value.Connected = append(c.Etcd.Value.Connected, member.ID.String())
			c.Peers = append(c.Peers, controlplane.Peer{
				Address: fmt.Sprint("192.0.2.", number), Member: member,
				Shown: given.YearEndingIn(100 * day), Server: &controlplane.Server{},
			})
		}
	})
}

func peer(number int, change func(*controlplane.Peer)) func(*doctor.Facts) {
	return func(f *doctor.Facts) { change(&f.ControlPlane.Cluster.Peers[number-2]) }
}

func isOff(p *controlplane.Peer) { p.Shown, p.Server = nil, failing(kube.Unreachable) }

func hasExpired(p *controlplane.Peer) {
	p.Shown, p.Server = given.YearEndingIn(-day), failing(kube.OutOfDate)
}

func noLeader(f *doctor.Facts) {
	c := &f.ControlPlane.Cluster
	c.Etcd.Value.HasLeader, c.Own, c.Shared = false, failing(kube.BadAnswer), failing(kube.Unreachable)
	for i, p := range c.Peers {
		if p.Server.Serves() {
			c.Peers[i].Server = failing(kube.BadAnswer)
		}
	}
	given.ServerDown(f)
}

func TestQuorum(t *testing.T) {
	three := members(3)
	justStarted := func(f *doctor.Facts) { runsAgain(controlplane.Etcd, time.Second)(f) }
	given.Run(t, "control-plane", map[string]given.Case{
		"healthy":    {Change: three, Status: report.StatusOK, Omits: "warning"},
		"one member": {Change: members(1), Status: report.StatusOK, Omits: "warning"},
		"one of three off": {
			Change: given.All(three, peer(3, isOff)), Status: report.StatusOK,
			Says: "warning: the etcd member cp-3 (192.0.2.3) does not answer; etcd keeps its quorum, with 2 of its 3",
		},
		"a learner that is off does not count": {
			Change: given.All(members(4), peer(4, isOff), peer(4, func(p *controlplane.Peer) { p.Member.IsLearner = true })),
			Status: report.StatusOK, Says: "cp-4 (192.0.2.4) does not answer", Omits: "keeps its quorum",
		},
		"three of five off": {
			Change: given.All(members(5), peer(2, isOff), peer(4, isOff), peer(5, isOff), noLeader),
			Status: report.StatusFailed, Reason: controlplane.Down,
			Says: "no quorum: 2 of the 5 members answer, and a quorum needs 3", Omits: "cp-3",
		},
		"cut off": {
			Change: given.All(three, noLeader, peer(2, isOff), peer(3, isOff),
				func(f *doctor.Facts) { f.ControlPlane.Cluster.Shared = &controlplane.Server{} }),
			Status: report.StatusFailed, Reason: controlplane.Down, Says: "cut off from the quorum",
		},
		"metrics that have missed a peer's return": {
			Change: given.All(three, func(f *doctor.Facts) { f.ControlPlane.Cluster.Etcd.Value.Connected = nil }),
			Status: report.StatusOK, Omits: "warning",
		},
		"a first election": {
			Change: given.All(three, noLeader, justStarted), Status: report.StatusBlocked, Reason: report.Starting,
		},
		"just started beside expired members": {
			Change: given.All(three, noLeader, justStarted, peer(2, hasExpired), peer(3, hasExpired)),
			Status: report.StatusFailed, Reason: controlplane.Down, Says: "this machine is done: go on to cp-2",
		},
		"just started, with the leader among the expired": {
			Change: given.All(three, noLeader, justStarted, peer(2, hasExpired),
				peer(3, func(p *controlplane.Peer) { p.Server = &controlplane.Server{} })),
			Status: report.StatusFailed, Reason: controlplane.Down, Says: "go on to cp-2", Omits: "network",
		},
		"members that cannot be read": {
			Change: given.All(members(1), func(f *doctor.Facts) { f.ControlPlane.Cluster.Members.Err = errors.New("reset") }),
			Status: report.StatusBlocked, Reason: report.Undetermined, Says: "etcd did not tell its members: reset",
		},
		"a hung etcd": {
			Change: given.All(three, noLeader, func(f *doctor.Facts) {
				f.ControlPlane.Cluster.Etcd.Value, f.ControlPlane.Cluster.Etcd.Err = nil, context.DeadlineExceeded
			}),
			Status: report.StatusFailed, Reason: controlplane.Down, Says: "etcd runs, but does not answer",
		},
		"a firewall before another API server": {
			Change: given.All(members(2), peer(2, func(p *controlplane.Peer) { p.Server = failing(kube.Unreachable) }),
				besideAnother),
			Status: report.StatusOK, Says: "warning: the API server of cp-2 (192.0.2.2) does not answer",
		},
		"an API server with other data": {
			Change: given.All(three, besideAnother, func(f *doctor.Facts) { f.ControlPlane.IsListed = true }),
			Status: report.StatusOK, Says: "cp-3 (192.0.2.3) answers, but this cluster does not list it", Omits: "cp-2",
		},
	})
}

func besideAnother(f *doctor.Facts) {
	f.ControlPlane.Listed = []controlplane.Peer{{Address: "192.0.2.2"}}
}

func TestRestartsThatTheClusterCannotSpare(t *testing.T) {
	soon := endsIn(given.OfServer, 10*day)
	etcdCA := given.All(endsIn(given.OfEtcd, 10*day), func(f *doctor.Facts) {
		c := &f.ControlPlane.Files.Certificates[given.OfEtcd]
		c.IsCA, c.IsEtcdCA, c.Renewable = true, true, false
	})
	membersUnknown := func(f *doctor.Facts) {
		f.ControlPlane.Cluster.Members.Value, f.ControlPlane.Cluster.Peers = nil, nil
	}
	warns := func(says, omits string, changes ...func(*doctor.Facts)) given.Case {
		return given.Case{
			Change: given.All(changes...), Status: report.StatusFailed, Reason: report.ExpiresSoon, Says: says, Omits: omits,
		}
	}
	given.RunWarning(t, report.ExpiresSoon, map[string]given.Case{
		"the only one":      warns("the cluster's API is down until", "stop etcd", members(1), soon),
		"beside a dead one": warns("go on to cp-2 (192.0.2.2) and cp-3", "stop etcd", members(3), soon, peer(3, isOff)),
		"the last that serves": warns("first repair cp-2 (192.0.2.2) and cp-3", "ctr",
			members(3), soon, peer(2, hasExpired), peer(3, isOff)),
		"the last that serves, with an external etcd": warns("first repair 192.0.2.2", "ctr",
			members(1), soon, membersUnknown, besideAnother,
			func(f *doctor.Facts) { f.ControlPlane.Listed[0].Server = failing(kube.OutOfDate) }),
		"etcd's CA":                       warns("the other members keep the quorum", "first repair", members(3), etcdCA),
		"etcd's CA, with one off":         warns("lose its quorum", "ctr", members(3), etcdCA, peer(3, isOff)),
		"etcd's CA, with an expired one":  warns("lose its quorum", "ctr", members(3), etcdCA, peer(3, hasExpired)),
		"etcd's CA, with one of five off": warns("stop etcd too", "first repair", members(5), etcdCA, peer(3, isOff)),
		"etcd's CA, with two members":     warns("no other members have a quorum", "first repair", members(2), etcdCA),
		"etcd's CA, with unknown members": warns("signed again", "stop etcd", members(3), etcdCA, membersUnknown),
	})
}

func TestRenewalKeepsTheOldTerms(t *testing.T) {
	renewal := func(minor int, lifetime time.Duration, says, omits string) given.Case {
		change := given.All(given.ControlPlane, endsIn(given.OfServer, -day), func(f *doctor.Facts) {
			c := f.ControlPlane.Files.Certificates[given.OfServer]
			c.NotBefore, c.PublicKey = c.NotAfter.Add(-lifetime-5*time.Minute), &ecdsa.PublicKey{Curve: elliptic.P384()}
			f.ControlPlane.Files.Pods[1].MinorVersion = minor
		})
		return given.Case{
			Change: change, Status: report.StatusFailed, Reason: controlplane.CertificateExpired, Says: says, Omits: omits,
		}
	}
	given.Run(t, "control-plane", map[string]given.Case{
		"90 days":        renewal(34, 90*day, "ECDSA-P384' 'certificateValidityPeriod: 2160h'", ""),
		"some minutes":   renewal(34, 10*time.Minute, "certificateValidityPeriod: 8760h", ""),
		"an old kubeadm": renewal(30, 90*day, "kubeadm certs renew all", "--config"),
	})
}

// The lines are as etcd 3.4.16 and 3.5.16 printed them, with less of their JSON.
func TestLostData(t *testing.T) {
	cases := map[string]given.Case{}
	for _, line := range []string{
		"panic: cannot open database at /var/lib/etcd/member/snap/db (invalid database)",
		"go.etcd.io/bbolt.(*page).fastCheck(0x7f37000fd000, 0xfd)",
		"2027-01-02 07:25:04.634433 C | etcdmain: walpb: crc mismatch",
		"2027-01-02 07:25:04.753074 C | etcdmain: wal: max entry size limit exceeded",
		"panic: cannot use none as id",
		`{"level":"fatal","caller":"etcdmain/etcd.go:204","msg":"discovery failed","error":"walpb: crc mismatch"}`,
		"panic: tocommit(1208) is out of range [lastIndex(0)]. Was the raft log corrupted, truncated, or lost?",
	} {
		crashed := given.All(given.Crashes(controlplane.Etcd, line), given.ServerDown)
		cases[line+" alone"] = given.Case{
			Change: given.All(given.ControlPlane, crashed),
			Status: report.StatusFailed, Reason: controlplane.Down, Says: "etcdutl snapshot restore", Omits: "kubeadm reset",
		}
		cases[line+" beside others"] = given.Case{
			Change: given.All(members(3), crashed),
			Status: report.StatusFailed, Reason: controlplane.Down, Says: "kubeadm reset", Omits: "snapshot restore",
		}
	}
	for name, line := range map[string]string{
		"a full disk": "panic: wal: no space left on device", "a warning": "W | wal: sync duration of 2s",
	} {
		cases[name] = given.Case{
			Change: given.All(members(3), given.ServerDown, given.Crashes(controlplane.Etcd, line)),
			Status: report.StatusFailed, Reason: controlplane.Down, Omits: "kubeadm reset",
		}
	}
	given.Run(t, "control-plane", cases)
}
