package kube

import (
	"context"
	"net/http"
)

// The proofs in this file are for a server that gives no SelfSubjectReview. Each
// is a request that is granted with the credential, and denied without it.

// declined reports whether the server, or something before it, forbids or lacks this one path.
func (r reply) declined() bool {
	return r.code == http.StatusForbidden || r.code == http.StatusNotFound
}

// failedInAdmission reports whether an admission webhook or policy may have
// failed a review: by its answer, by an error, or by taking too long.
func (r reply) failedInAdmission() bool {
	switch r.code {
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return r.isStatus || r.timedOut
	}
	return r.timedOut || r.deniedInAdmission()
}

// deniedInAdmission reports whether the failure is a webhook's or a policy's own. They choose its code, which then
// says nothing about the credential.
func (r reply) deniedInAdmission() bool {
	return r.message.Contains("admission webhook") || r.message.Contains("AdmissionPolicy")
}

func (c *Client) proveWithoutReview(ctx context.Context) error {
	if proved, err := c.proveByAccessReview(ctx); proved || err != nil {
		return err
	}
	return c.proveByDiscovery(ctx)
}

// proveByAccessReview asks whether the caller may request a certificate, as a
// node may. Some clusters answer that question for anyone, so the answer counts too.
// It returns false and no error if the replies prove nothing.
func (c *Client) proveByAccessReview(ctx context.Context) (proved bool, _ error) {
	question := mayCreateCSRs(ctx, "")
	r, err := c.call(ctx, question)
	switch {
	case r.anonymous():
		return false, c.anonymous()
	case r.declined() || r.failedInAdmission():
		return false, nil
	case err != nil:
		return false, err
	}
	allowed, err := c.allowed(r)
	if err != nil {
		return false, err
	}

	r, err = c.callWithoutCredentials(ctx, question)
	switch {
	case r.failedInAdmission():
		return false, nil
	case KindOf(err) == Rejected, r.anonymous():
		return true, nil
	case r.declined():
		return false, nil
	case err != nil:
		return false, err
	}
	anyoneAllowed, err := c.allowed(r)
	return err == nil && allowed && !anyoneAllowed, err
}

func (c *Client) allowed(r reply) (bool, error) {
	answer, err := decode[struct{ Status struct{ Allowed bool } }](c, r, "SelfSubjectAccessReview")
	return answer.Status.Allowed, err
}

// proveByDiscovery uses a GET, which admission never sees.
func (c *Client) proveByDiscovery(ctx context.Context) error {
	discovery := request{path: "/api"}
	r, err := c.call(ctx, discovery)
	switch {
	case err != nil:
		return err
	case r.anonymous():
		return c.anonymous()
	case r.code == http.StatusForbidden:
		return c.fail(ProofForbidden, "gives no SelfSubjectReview, and answers GET /api with "+c.status(r))
	case !r.ok():
		return c.notAnAPIServer(r)
	}
	if _, err := decode[struct{}](c, r, "APIVersions"); err != nil {
		return err
	}

	r, err = c.callWithoutCredentials(ctx, discovery)
	switch {
	case KindOf(err) == Rejected, r.code == http.StatusForbidden:
		return nil
	case err != nil:
		return err
	}
	return c.fail(ProofInconclusive,
		"gives no SelfSubjectReview, and answers a client without credentials just as it answers this one")
}

func (c *Client) callWithoutCredentials(ctx context.Context, req request) (reply, error) {
	stranger, err := NewClient(WithoutCredentials(c.config))
	if err != nil {
		return reply{}, err
	}
	defer stranger.Close()
	stranger.alertIsRejection = true
	return stranger.call(ctx, req)
}
