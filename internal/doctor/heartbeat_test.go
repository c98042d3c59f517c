package doctor

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

func etcdFull(f *Facts) {
	leaseExpired(f)
	f.LastError.Value = redact.Quote("etcdserver: mvcc: database space exceeded")
}

func TestHeartbeat(t *testing.T) {
	testCheck(t, checkHeartbeat, map[string]testCase{
		"healthy": {status: finding.Passed, says: "5s ago"},
		"not read": {
			change: func(f *Facts) { f.Credential.Answer.Lease = credential.LeaseState{} },
			status: finding.Unknown,
		},
		"expired": {
			change: leaseExpired,
			status: finding.Failed, reason: finding.HeartbeatStale,
			says: "systemctl restart kubelet", omits: "doctor",
		},
		"refused": {
			change: all(leaseExpired, func(f *Facts) { f.LastError.Value = redact.Quote("not today") }),
			status: finding.Failed, reason: finding.HeartbeatStale,
			says: "the kubelet says: not today",
		},
		"etcd is full": {
			change: etcdFull,
			status: finding.Failed, reason: finding.HeartbeatStale,
			says: "etcdctl alarm disarm", omits: "systemctl restart",
		},
		"etcd has no leader": {
			change: all(leaseExpired, func(f *Facts) { f.LastError.Value = redact.Quote("etcdserver: no leader") }),
			status: finding.Failed, reason: finding.HeartbeatStale,
			says: "half of its members", omits: "systemctl restart",
		},
		"none since the kubelet started": {
			change: func(f *Facts) { f.Kubelet.Value.Age = time.Second },
			status: finding.Failed, reason: finding.HeartbeatStale,
			says: "since it started",
		},
		"the kubelet's age is not known": {
			change: func(f *Facts) { f.Kubelet.Value.Age = 0 },
			status: finding.Passed,
		},
		"another machine's, and the kubelet unseen": {
			change: all(otherBootID, kubeletUnseen),
			status: finding.Unknown, reason: finding.Undetermined,
			says: "another machine",
		},
	})
}
