package doctor

import (
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestServingCertificate(t *testing.T) {
	required := func(f *Facts) { f.Credential.Files.Options.RequireServingCertificate = true }
	valid := func(f *Facts) { f.Credential.Files.Serving = certificateAt("/serving.pem") }
	missing := func(requests ...apiserver.SigningRequest) func(*Facts) {
		return all(required, func(f *Facts) {
			f.Credential.Files.Serving = &kubeconfig.KeyPair{Err: kubeconfig.ErrCertificateMissing}
			f.ServingRequests.Value = requests
		})
	}
	denied := apiserver.SigningRequest{
		Name: "old", Denied: true, Why: redact.Quote("not today"), Created: now.Add(-time.Hour),
	}
	pending := apiserver.SigningRequest{Name: "new", Created: now}
	unsigned := apiserver.SigningRequest{Name: "new", Approved: true, Created: now}
	testCheck(t, checkServingCertificate, map[string]testCase{
		"not required": {status: finding.Omitted},
		"not read":     {change: required, status: finding.Unknown},
		"valid":        {change: all(required, valid), status: finding.Passed},
		"no request": {
			change: missing(),
			status: finding.Failed, reason: finding.ServingCertificateNotReady,
			says: "kubectl get csr",
		},
		"pending": {
			change: missing(pending),
			status: finding.Failed, reason: finding.ServingCertificateNotReady,
			says: "new is pending",
		},
		"unsigned": {
			change: missing(unsigned),
			status: finding.Failed, reason: finding.ServingCertificateNotReady,
			says: "csrsigning",
		},
		"denied": {
			change: missing(denied),
			status: finding.Failed, reason: finding.ServingCertificateNotReady,
			says: "asks again",
		},
		"pending after a denial": {
			change: missing(denied, pending),
			status: finding.Failed, reason: finding.ServingCertificateNotReady,
			says: "old was denied: not today", omits: "asks again",
		},
	})
}
