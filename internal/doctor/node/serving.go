package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

func (f *Facts) needsServingCertificate() bool {
	return f.Kubelet.Credential.Files.Options.RequireServingCertificate
}

func listServingCSRs(ctx context.Context, e credential.Evidence) ([]kube.CSR, error) {
	ctx, cancel := context.WithTimeout(ctx, credential.ExtrasTimeout)
	defer cancel()
	client, failed := e.Connect(ctx)
	if failed != nil {
		return nil, errors.New(failed.Message)
	}
	defer client.Close()
	return client.CSRs(ctx, kube.ServingSigner, kube.NodePrefix+e.Answer.NodeName())
}

// checkServingCertificate adds to the gate's check how the kubelet's CSRs for that certificate stand.
func (f *Facts) checkServingCertificate() report.Result {
	e := f.Kubelet.Credential
	r, csrs := e.CheckServingCertificate(), f.ServingCSRs.Value
	if err := f.ServingCSRs.Err; err != nil {
		r.Message += "; its CSRs for one cannot be listed: " + err.Error()
	}
	if !r.Failed() || len(csrs) == 0 {
		return r
	}

	newest, pending := kube.NewestCSR(csrs)
	isOpen := newest.State == kube.CSRPending || newest.State == kube.CSRUnsigned
	if isOpen {
		r.Message += fmt.Sprintf("; the CSR %s %s", newest.Name, newest.DescribeState())
	}
	if newest.State == kube.CSRUnsigned {
		r.Steps = []report.Step{newest.NextStep(e.Answer.NodeName(), pending)}
	}
	// A kubelet soon follows a denied CSR with another, which must not hide the denial.
	notDenied := func(csr kube.CSR) bool { return csr.State != kube.CSRDenied && csr.State != kube.CSRFailed }
	if denied := slices.DeleteFunc(slices.Clone(csrs), notDenied); len(denied) > 0 {
		last, _ := kube.NewestCSR(denied)
		r.Message += fmt.Sprintf("; the CSR %s %s", last.Name, last.DescribeState())
		if !isOpen {
			r.Steps = append([]report.Step{report.OnNode("correct what the denial names", "")},
				f.Kubelet.Restart("restart the kubelet, so that it makes a new CSR")...)
		}
	}
	return r
}
