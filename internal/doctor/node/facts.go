// Package node is the subject of doctor that is about the cluster's view of this machine: its Node, its Lease and its
// serving certificate.
package node

import (
	"context"
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Facts is what is known of those, beside what the server has told the kubelet's credential.
type Facts struct {
	Kubelet *kubelet.Facts

	// BootID and MachineID tell this machine from another that has reported as its Node.
	BootID, MachineID check.Fact[string]
	// ServingCSRs is read only where the kubelet lacks a serving certificate that it needs.
	ServingCSRs check.Fact[[]kube.CSR]
}

// ReadFiles reads the facts that are in files.
func (f *Facts) ReadFiles() {
	f.BootID, f.MachineID = check.Read(host.Local.BootID()), check.Read(host.Local.MachineID())
}

// AskServer reads the facts that only the API server has.
func (f *Facts) AskServer(ctx context.Context) {
	e := f.Kubelet.Credential
	if e.Authenticated() && e.Files.ServingFault(time.Now()).Is(report.ServingCertificateNotReady) {
		f.ServingCSRs = check.Read(listServingCSRs(ctx, e))
	}
}

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check {
	return []check.Check{
		{Name: report.NodeCheck, Run: f.checkNode},
		{Name: report.HeartbeatCheck, Run: f.checkHeartbeat, Needs: report.NodeCheck},
		{Name: report.NodeReadyCheck, Run: f.checkNodeReady, Needs: report.HeartbeatCheck},
		{
			Name: report.ServingCertificateCheck, Run: f.checkServingCertificate, Needs: report.NodeReadyCheck,
			Applies: f.needsServingCertificate,
		},
		{Run: f.warnOfOtherMachine},
		{Run: f.warnOfCloud},
	}
}

func (f *Facts) warnOfCloud() report.Result {
	r := report.Pass("")
	if e := f.Kubelet.Credential; e.Authenticated() {
		if found := e.Node().NeverInitialized(e.Answer.NodeName(), e.Now.Add(-e.Clock().Skew)); found != nil {
			r.Warnings = append(r.Warnings, *found)
		}
	}
	return r
}

// Notes returns what keeps pods away from the node on purpose.
func (f *Facts) Notes() []string {
	if e := f.Kubelet.Credential; e.Authenticated() {
		return e.Node().Notes(e.Answer.NodeName())
	}
	return nil
}

// DescribeWorking returns the message for a node on which no check has failed.
func (f *Facts) DescribeWorking() string {
	e := f.Kubelet.Credential
	if !e.Node().Ready || !f.Kubelet.HeartbeatIsLive() {
		return "every check passes that --skip has not left out"
	}
	return fmt.Sprintf("the node %s is Ready, and its heartbeat reaches %s", e.Answer.NodeName(), e.Files.Server())
}
