package apiserver

import (
	"context"
	"net/http"
)

var accessReview = request{
	path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
	body: `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","spec":{"nonResourceAttributes":{"path":"/version","verb":"get"}}}`,
}

// proveByComparison is the proof for a server without SelfSubjectReview: a
// request that succeeds with the credential, and is rejected without it.
func (c *Client) proveByComparison(ctx context.Context) error {
	r, err := c.call(ctx, accessReview)
	switch {
	case err != nil:
		return err
	case r.anonymous():
		return c.anonymous()
	case !r.ok():
		return c.fail(ProofForbidden, "gives no SelfSubjectReview, and answers a SelfSubjectAccessReview with "+c.status(r))
	}
	if _, err := decode[struct{}](c, r, "SelfSubjectAccessReview"); err != nil {
		return err
	}

	stranger, err := New(WithoutCredentials(c.config))
	if err != nil {
		return err
	}
	defer stranger.Close()
	r, err = stranger.call(ctx, accessReview)
	switch {
	case KindOf(err) == Rejected, err == nil && r.code == http.StatusForbidden:
		return nil
	case err != nil:
		return err
	}
	return c.fail(ProofInconclusive, "gives no SelfSubjectReview, and does not reject a SelfSubjectAccessReview from a caller without credentials")
}
