package node_test

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestServingCertificate(t *testing.T) {
	required := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Options.RequireServingCertificate = true }
	valid := func(f *doctor.Facts) { f.Kubelet.Credential.Files.Serving = given.CertificateAt("/serving.pem") }
	missing := func(requests ...kube.CSR) func(*doctor.Facts) {
		return given.All(required, func(f *doctor.Facts) {
			f.Kubelet.Credential.Files.Serving = &kubeconfig.KeyPair{Err: kubeconfig.ErrCertificateMissing}
			f.Node.ServingCSRs.Value = requests
		})
	}
	denied := kube.CSR{
		Name: "old", State: kube.CSRDenied, Why: redact.Quote("not today"), Created: given.Now.Add(-time.Hour),
	}
	pending := kube.CSR{Name: "new", Created: given.Now}
	unsigned := kube.CSR{Name: "new", State: kube.CSRUnsigned, Created: given.Now}
	given.Run(t, "serving-certificate", map[string]given.Case{
		"not required": {},
		"not read":     {Change: required, Status: report.StatusBlocked},
		"valid":        {Change: given.All(required, valid), Status: report.StatusOK},
		"no request": {
			Change: missing(),
			Status: report.StatusFailed, Reason: report.ServingCertificateNotReady,
			Says: "kubectl get csr",
		},
		"pending": {
			Change: missing(pending),
			Status: report.StatusFailed, Reason: report.ServingCertificateNotReady,
			Says: "new is pending",
		},
		"unsigned": {
			Change: missing(unsigned),
			Status: report.StatusFailed, Reason: report.ServingCertificateNotReady,
			Says: "csrsigning",
		},
		"denied": {
			Change: missing(denied),
			Status: report.StatusFailed, Reason: report.ServingCertificateNotReady,
			Says: "a new CSR",
		},
		"pending after a denial": {
			Change: missing(denied, pending),
			Status: report.StatusFailed, Reason: report.ServingCertificateNotReady,
			Says: `old was denied: "not today"`, Omits: "a new CSR",
		},
	})
}
