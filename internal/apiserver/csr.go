package apiserver

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

// The signers of a kubelet's client and serving certificates.
const (
	ClientSigner  = "kubernetes.io/kube-apiserver-client-kubelet"
	ServingSigner = "kubernetes.io/kubelet-serving"
)

const maxRequestPages = 5

// SigningRequest is a CertificateSigningRequest.
type SigningRequest struct {
	Name, Requester string
	// Created is in whole seconds.
	Created                          time.Time
	Approved, Denied, Failed, Signed bool
	// Why is what was said of a denial or a failure.
	Why redact.Text
}

// Pending reports whether no one has decided on s.
func (s SigningRequest) Pending() bool { return !s.Approved && !s.Denied && !s.Failed }

// Newest returns the newest of one or more requests, and how many of them are pending. Of two that were made in the
// same second, the pending one is the newer, since a kubelet asks again only after a decision.
func Newest(requests []SigningRequest) (newest SigningRequest, pending int) {
	newest = requests[0]
	for _, request := range requests {
		if request.Pending() {
			pending++
		}
		if request.Created.After(newest.Created) || (request.Created.Equal(newest.Created) && request.Pending()) {
			newest = request
		}
	}
	return newest, pending
}

type signingRequestList struct {
	Metadata struct{ Continue string }
	Items    []SigningRequestObject
}

// SigningRequestObject is a CertificateSigningRequest as the server sends it.
type SigningRequestObject struct {
	Metadata struct {
		Name              string
		CreationTimestamp time.Time
	}
	Spec struct {
		Request              []byte
		Username, SignerName string
	}
	Status struct {
		Certificate []byte
		Conditions  []struct{ Type, Reason, Message string }
	}
}

// SigningRequests lists the requests to signer whose subject is the given user.
func (c *Client) SigningRequests(ctx context.Context, signer, subject string) ([]SigningRequest, error) {
	var matches []SigningRequest
	query := url.Values{"fieldSelector": {"spec.signerName=" + signer}, "limit": {"500"}}
	for range maxRequestPages {
		page, err := c.signingRequestPage(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Items {
			if object.Subject() == subject {
				matches = append(matches, object.Request(c.secrets))
			}
		}
		if page.Metadata.Continue == "" {
			return matches, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
	// A part of the list is of no use: a later page may hold a newer request, or an impostor's.
	return nil, &Error{Kind: TooMany, message: "the cluster has too many signing requests to read them all"}
}

// MayNotCreateRequests reports whether the server says that the caller may not create a signing request or, if one is
// named, that subresource of it.
func (c *Client) MayNotCreateRequests(ctx context.Context, subresource string) bool {
	r, err := c.call(ctx, mayRequestCertificates(ctx, subresource))
	if err != nil || !r.ok() {
		return false
	}
	allowed, err := c.allowed(r)
	return err == nil && !allowed
}

func mayRequestCertificates(ctx context.Context, subresource string) request {
	return review(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		`{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","spec":{"resourceAttributes":`+
			`{"group":"certificates.k8s.io","resource":"certificatesigningrequests",`+
			`"subresource":"`+subresource+`","verb":"create"}}}`)
}

func (c *Client) signingRequestPage(ctx context.Context, query url.Values) (page signingRequestList, _ error) {
	r, err := c.call(ctx, request{path: "/apis/certificates.k8s.io/v1/certificatesigningrequests", query: query})
	switch {
	case err != nil:
		return page, err
	case r.anonymous():
		return page, c.anonymous()
	case !r.ok():
		return page, c.fail(Forbidden, "does not list signing requests: "+c.status(r))
	}
	return decode[signingRequestList](c, r, "CertificateSigningRequestList")
}

// Request returns what the object says, without the secrets.
func (object SigningRequestObject) Request(secrets redact.Secrets) SigningRequest {
	s := SigningRequest{
		Name:      secrets.Name(object.Metadata.Name),
		Requester: secrets.Name(object.Spec.Username),
		Created:   object.Metadata.CreationTimestamp,
		Signed:    len(object.Status.Certificate) > 0,
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type != "Approved" {
			s.Why = redact.Quote(cmp.Or(condition.Message, condition.Reason, "no reason was given")).Without(secrets)
		}
		switch condition.Type {
		case "Approved":
			s.Approved = true
		case "Denied":
			s.Denied = true
		case "Failed":
			s.Failed = true
		}
	}
	return s
}

// Subject returns the user name that the request claims, or "".
func (object SigningRequestObject) Subject() string {
	block, _ := pem.Decode(object.Spec.Request)
	if block == nil {
		return ""
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return ""
	}
	return parsed.Subject.CommonName
}
