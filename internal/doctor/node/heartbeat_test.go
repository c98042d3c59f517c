package node_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestHeartbeat(t *testing.T) {
	given.Run(t, "heartbeat", map[string]given.Case{
		"healthy": {Status: report.StatusOK, Says: "5s ago"},
		"not read": {
			Change: func(f *doctor.Facts) { f.Kubelet.Credential.Answer.Lease = credential.LeaseState{} },
			Status: report.StatusBlocked,
		},
		"expired": {
			Change: given.LeaseExpired,
			Status: report.StatusFailed, Reason: report.HeartbeatStale,
			Says: "systemctl restart kubelet", Omits: "doctor",
		},
		"refused": {
			Change: given.All(given.LeaseExpired,
				func(f *doctor.Facts) { f.Kubelet.LastError.Value = redact.Quote("not today") }),
			Status: report.StatusFailed, Reason: report.HeartbeatStale,
			Says: "the kubelet says: not today",
		},
		"etcd is full": {
			Change: given.EtcdFull,
			Status: report.StatusFailed, Reason: report.HeartbeatStale,
			Says: "etcdctl alarm disarm", Omits: "systemctl restart",
		},
		"etcd has no leader": {
			Change: given.All(given.LeaseExpired,
				func(f *doctor.Facts) { f.Kubelet.LastError.Value = redact.Quote("etcdserver: no leader") }),
			Status: report.StatusFailed, Reason: report.HeartbeatStale,
			Says: "a quorum", Omits: "systemctl restart",
		},
		"none since the kubelet started": {
			Change: func(f *doctor.Facts) { f.Kubelet.Process.Value.Age = time.Second },
			Status: report.StatusFailed, Reason: report.HeartbeatStale,
			Says: "since it started",
		},
		"the kubelet's age is not known": {
			Change: func(f *doctor.Facts) { f.Kubelet.Process.Value.Age = 0 },
			Status: report.StatusOK,
		},
		"another machine's, and the kubelet unseen": {
			Change: given.All(given.OtherBootID, given.KubeletUnseen),
			Status: report.StatusBlocked, Reason: report.Undetermined,
			Says: "another machine",
		},
	})
}
