package probe

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"slices"
	"time"
)

const maxRequestPages = 5

type signingRequest struct {
	Metadata struct {
		Name              string
		CreationTimestamp time.Time
	}
	Spec struct {
		Request  []byte
		Username string
	}
	Status struct {
		Certificate []byte
		Conditions  []condition
	}
}

type condition struct{ Type string }

type signingRequestList struct {
	Metadata struct{ Continue string }
	Items    []signingRequest
}

func (s signingRequest) subject() string {
	if block, _ := pem.Decode(s.Spec.Request); block != nil {
		if request, err := x509.ParseCertificateRequest(block.Bytes); err == nil {
			return request.Subject.CommonName
		}
	}
	return ""
}

func (s signingRequest) has(kind string) bool {
	return slices.Contains(s.Status.Conditions, condition{kind})
}

func (s signingRequest) pending() bool {
	return !s.has("Approved") && !s.has("Denied") && !s.has("Failed")
}

// listRequests returns the requests for subject, by f's credential.
func (f files) listRequests(ctx context.Context, subject string) (matches []signingRequest, complete bool, _ *fault) {
	config, failed := f.resolvePlugin(ctx)
	if failed != nil {
		return nil, false, failed
	}
	c, failed := newClient(config)
	if failed != nil {
		return nil, false, failed
	}
	defer c.close()
	query := url.Values{"fieldSelector": {"spec.signerName=kubernetes.io/kube-apiserver-client-kubelet"}, "limit": {"500"}}
	for range maxRequestPages {
		r, failed := c.call(ctx, "/apis/certificates.k8s.io/v1/certificatesigningrequests", query, "")
		switch {
		case failed != nil:
			return nil, false, failed
		case r.anonymous():
			return nil, false, c.anonymous()
		case !r.ok():
			return nil, false, c.nonsense("does not list signing requests: " + c.status(r))
		}
		page, failed := decode[signingRequestList](c, r, "CertificateSigningRequestList")
		if failed != nil {
			return nil, false, failed
		}
		for _, request := range page.Items {
			if request.subject() == subject {
				request.Metadata.Name, request.Spec.Username = c.secrets.name(request.Metadata.Name), c.secrets.name(request.Spec.Username)
				matches = append(matches, request)
			}
		}
		if page.Metadata.Continue == "" {
			return matches, true, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
	return matches, false, nil
}
