package doctor

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkServingCertificate adds to the gate's check how the kubelet's requests for that certificate stand.
func checkServingCertificate(f *Facts) finding.Result {
	if !f.Credential.Files.Options.RequireServingCertificate {
		return finding.Result{Status: finding.Omitted}
	}
	r, requests := f.Credential.CheckServingCertificate(), f.ServingRequests.Value
	if err := f.ServingRequests.Err; err != nil {
		r.Message += "; its requests for one cannot be listed: " + err.Error()
	}
	if r.Status != finding.Failed || len(requests) == 0 {
		return r
	}
	newest, _ := apiserver.Newest(requests)
	unsigned := newest.Approved && !newest.Signed && !newest.Failed
	if newest.Pending() {
		r.Message += fmt.Sprintf("; the request %s is pending", newest.Name)
	} else if unsigned {
		r.Message += fmt.Sprintf("; the request %s is approved but not signed", newest.Name)
		r.Steps = advice.RequestNotSigned(advice.Facts{})
	}

	// A kubelet soon follows a denied request with another, which must not hide the denial.
	notDenied := func(request apiserver.SigningRequest) bool { return !request.Denied && !request.Failed }
	if denied := slices.DeleteFunc(slices.Clone(requests), notDenied); len(denied) > 0 {
		last, _ := apiserver.Newest(denied)
		r.Message += fmt.Sprintf("; the request %s was denied: %s", last.Name, last.Why)
		if !newest.Pending() && !unsigned {
			r.Steps = append([]finding.Step{finding.OnNode("correct what the denial names", "")},
				f.restart("restart the kubelet, so that it asks again")...)
		}
	}
	return r
}
