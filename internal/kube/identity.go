package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

// The names that Kubernetes gives a kubelet.
const (
	NodePrefix = "system:node:"
	NodesGroup = "system:nodes"
)

const (
	anonymousUser  = "system:anonymous"
	anonymousGroup = "system:unauthenticated"
	maxGroups      = 32
	maxReviewTime  = 3 * time.Second
)

// review returns a request that the server evaluates and does not store. It
// passes through admission, so it tells the server to give up on a webhook that
// hangs while there is still time for another proof.
func review(ctx context.Context, path, body string) request {
	timeout := maxReviewTime
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/3)
	}
	timeout = timeout.Truncate(time.Millisecond)
	return request{path: path, body: body, timeout: timeout, query: url.Values{"timeout": {timeout.String()}}}
}

// Identity is who a server takes the caller for.
type Identity struct {
	Username string
	Groups   []string
}

// NodeName returns the NAME of a user system:node:NAME. It returns "" for any
// other user, and for a NAME that no Node can have.
func NodeName(username string) string {
	if name, ok := strings.CutPrefix(username, NodePrefix); ok && len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	return ""
}

// Claimed returns who a server that accepts config must take the caller for,
// if that follows from config alone.
func Claimed(config *rest.Config) Identity {
	if as := config.Impersonate; as.UserName != "" {
		return Identity{as.UserName, as.Groups}
	}
	if leaf := Leaf(config.CertData); leaf != nil && config.BearerToken == "" {
		return Identity{leaf.Subject.CommonName, leaf.Subject.Organization}
	}
	return Identity{}
}

// Identify proves that the server accepts the credential. The identity is empty
// where the server does not tell it, and may be set beside an error.
func (c *Client) Identify(ctx context.Context) (Identity, error) {
	who, err := c.prove(ctx)
	if !c.sendsCertificateAlone() || (err != nil && KindOf(err) != Rejected) {
		return who, err
	}
	switch {
	case !c.certificateShown.Load():
		// Whatever the server has said, it was not about the certificate.
		return Identity{}, c.fail(Anonymous, "never asked for the certificate, so it was not shown")
	case err == nil && c.reviewLackedHash:
		return who, c.requireCredential(ctx, who)
	}
	return who, err
}

func (c *Client) sendsCertificateAlone() bool {
	return len(c.config.CertData) > 0 && c.config.BearerToken == "" && c.config.Username == "" && c.base.User == nil
}

// requireCredential is for a review that does not say which certificate it saw. It may be about the token of a front
// end that lends one identity to every caller, and so does that without the certificate too.
func (c *Client) requireCredential(ctx context.Context, who Identity) error {
	r, err := c.callWithoutCredentials(ctx, selfReview(ctx))
	// A proxy that demands a certificate may refuse with a status of its own, such as 400.
	busy := r.code == http.StatusRequestTimeout || r.code == http.StatusTooManyRequests
	if KindOf(err) == Rejected || r.deniedInAdmission() || (r.code/100 == 4 && !busy) {
		return nil
	}
	if err != nil {
		return err // The question is still open.
	}
	switch stranger, err := c.readReview(r); {
	case KindOf(err) == BadAnswer:
		return err
	case stranger.Username == who.Username:
		return c.fail(Anonymous, fmt.Sprintf("ignores the certificate, and treats any client as %s", who.Username))
	}
	return nil
}

func selfReview(ctx context.Context) request {
	return review(ctx, "/apis/authentication.k8s.io/v1/selfsubjectreviews",
		`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`)
}

// prove uses the best proof that the server allows.
func (c *Client) prove(ctx context.Context) (Identity, error) {
	r, err := c.call(ctx, selfReview(ctx))
	switch {
	case r.anonymous():
		return Identity{}, c.anonymous()
	case r.failedInAdmission():
		err = c.proveByDiscovery(ctx)
	case r.declined():
		err = c.proveWithoutReview(ctx)
	case err == nil:
		return c.readReview(r)
	}
	if err != nil {
		return Identity{}, err
	}
	return Claimed(c.config), nil
}

// Username asks for a path that no role grants, since the server names the
// caller when it forbids that. It returns "" if that does not work.
func (c *Client) Username(ctx context.Context) string {
	r, _ := c.call(ctx, request{path: "/kubelet-ready/whoami"})
	var status struct{ Message string }
	_ = json.Unmarshal(r.body, &status) // Any other body names no one.
	_, rest, _ := strings.Cut(status.Message, "User ")
	quoted, _ := strconv.QuotedPrefix(rest)
	name, _ := strconv.Unquote(quoted)
	if r.code != http.StatusForbidden || r.anonymous() {
		return ""
	}
	return c.safeUsername(name)
}

// hashPrefix begins the credential ID of a certificate.
const hashPrefix = "X509SHA256="

type userInfo struct {
	Username string
	Groups   []string
	Extra    struct {
		CredentialIDs []string `json:"authentication.kubernetes.io/credential-id"`
	}
}

func (c *Client) readReview(r reply) (Identity, error) {
	review, err := decode[struct{ Status struct{ UserInfo userInfo } }](c, r, "SelfSubjectReview")
	if err != nil {
		return Identity{}, err
	}
	user := review.Status.UserInfo
	isHash := func(credentialID string) bool { return strings.HasPrefix(credentialID, hashPrefix) }
	c.reviewLackedHash = !slices.ContainsFunc(user.Extra.CredentialIDs, isHash)
	who := Identity{Username: c.safeUsername(user.Username)}
	for i, group := range user.Groups {
		if i < maxGroups || group == NodesGroup {
			who.Groups = append(who.Groups, c.secrets.Name(group))
		}
	}
	switch {
	case user.Username == "":
		return who, c.fail(BadAnswer, "answered with a SelfSubjectReview that names no one")
	case user.Username == anonymousUser || slices.Contains(user.Groups, anonymousGroup):
		return who, c.anonymous()
	case slices.ContainsFunc(user.Extra.CredentialIDs, c.isOtherCertificate):
		what := fmt.Sprintf("saw a certificate of %s that is not the credential that was sent", who.Username)
		return who, c.fail(OtherCertificate, what)
	}
	return who, nil
}

// safeUsername leaves a node's name whole even if some password is a part of
// it, since that name is compared and passed on.
func (c *Client) safeUsername(username string) string {
	if NodeName(username) != "" {
		return username
	}
	return c.secrets.Name(username)
}

func (c *Client) isOtherCertificate(credentialID string) bool {
	hash, isCertificate := strings.CutPrefix(credentialID, hashPrefix)
	if !isCertificate {
		return false
	}
	leaf := Leaf(c.config.CertData)
	return leaf == nil || !strings.EqualFold(hash, Fingerprint(leaf))
}

func (c *Client) anonymous() *Error {
	return c.fail(Anonymous, "saw no credential and treated the client as "+anonymousUser)
}
