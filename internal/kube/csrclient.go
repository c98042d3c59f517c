package kube

import (
	"context"
	"net/url"
)

const maxCSRPages = 5

type csrList struct {
	Metadata struct{ Continue string }
	Items    []CSRObject
}

// CSRs lists the CSRs to signer whose subject is the given user.
func (c *Client) CSRs(ctx context.Context, signer, subject string) ([]CSR, error) {
	var matches []CSR
	query := url.Values{"fieldSelector": {"spec.signerName=" + signer}, "limit": {"500"}}
	for range maxCSRPages {
		page, err := c.csrPage(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Items {
			if object.Subject() == subject {
				matches = append(matches, object.CSR(c.secrets))
			}
		}
		if page.Metadata.Continue == "" {
			return matches, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
	// A part of the list is of no use: a later page may hold a newer request, or an impostor's.
	return nil, &Error{Kind: TooMany, message: "the cluster has too many CSRs to read them all"}
}

// MayNotCreateCSRs reports whether the server says that the caller may not create a CSR or, if one is
// named, that subresource of it.
func (c *Client) MayNotCreateCSRs(ctx context.Context, subresource string) bool {
	r, err := c.call(ctx, mayCreateCSRs(ctx, subresource))
	if err != nil || !r.ok() {
		return false
	}
	allowed, err := c.allowed(r)
	return err == nil && !allowed
}

func mayCreateCSRs(ctx context.Context, subresource string) request {
	return review(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		`{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","spec":{"resourceAttributes":`+
			`{"group":"certificates.k8s.io","resource":"certificatesigningrequests",`+
			`"subresource":"`+subresource+`","verb":"create"}}}`)
}

func (c *Client) csrPage(ctx context.Context, query url.Values) (page csrList, _ error) {
	r, err := c.call(ctx, request{path: "/apis/certificates.k8s.io/v1/certificatesigningrequests", query: query})
	switch {
	case err != nil:
		return page, err
	case r.anonymous():
		return page, c.anonymous()
	case !r.ok():
		return page, c.fail(Forbidden, "does not list CSRs: "+c.status(r))
	}
	return decode[csrList](c, r, "CertificateSigningRequestList")
}
