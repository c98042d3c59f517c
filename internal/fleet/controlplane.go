package fleet

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about what can be seen of the control plane from outside: its certificate and its leaders' Leases.

const (
	leaderLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"
	// electionTime is how long a Lease may stay expired while the next leader takes over, or the only one restarts.
	electionTime = 30 * time.Second

	doctorOnEach = "on each control plane, run: sudo kubelet-ready doctor"
)

// leaderRoles has each program that elects a leader, by the name of its Lease, and what the cluster lacks without one.
var leaderRoles = []struct{ name, consequence string }{
	{"kube-scheduler", "no new pod is scheduled"},
	{"kube-controller-manager", "no pod is replaced and no CSR is signed"},
}

// readLeaders fills in the leaders' Leases. A cluster without leader election has none.
func (c *client) readLeaders(ctx context.Context, s *cluster) error {
	s.leaders = map[string]heartbeat{}
	for _, role := range leaderRoles {
		var object leaseObject
		err := getObject(ctx, c, request{path: leaderLeasesPath + role.name}, kube.MaxObject, &object)
		switch {
		case err == nil:
			s.leaders[role.name] = object.heartbeat(s.now)
		case !hasStatus(err, http.StatusNotFound):
			return err
		}
	}
	return nil
}

// missingLeaders returns the fault of a cluster in which a leader's Lease has expired, or nil.
func (s *cluster) missingLeaders() *report.Finding {
	var messages []string
	for _, role := range leaderRoles {
		if lease, found := s.leaders[role.name]; found && s.now.Sub(lease.at) > lease.duration+electionTime {
			messages = append(messages, fmt.Sprintf("%s has no leader, so %s: its Lease was last renewed %s",
				role.name, role.consequence, report.Ago(lease.at, s.now)))
		}
	}
	if messages == nil {
		return nil
	}
	return &report.Finding{Reason: report.ControlPlaneDown, Message: strings.Join(messages, "; "), Steps: []report.Step{
		report.OnControlPlane(doctorOnEach, ""),
		report.OnControlPlane("if it works, and runs with --leader-elect=false, delete its old Lease in kube-system", ""),
	}}
}

// expiryToWarnOf leaves out a certificate whose expiry is already the report's error. It goes by this machine's clock,
// as kubectl will when it rejects the certificate.
func (s *cluster) expiryToWarnOf() *report.Finding {
	cert, now := s.serverCertificate, time.Now()
	if s.listErr != nil || !kube.ExpiresSoon(cert, now) {
		return nil
	}
	return &report.Finding{
		Reason: report.ExpiresSoon,
		Message: fmt.Sprintf("the certificate of an API server %s, at %s; the others of its control plane usually "+
			"expire with it", report.Expiry(cert.NotAfter, now), report.Stamp(cert.NotAfter)),
		Steps: []report.Step{report.OnControlPlane(doctorOnEach, "")},
	}
}
