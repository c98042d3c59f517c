package probe

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

const (
	nodePrefix     = "system:node:"
	nodesGroup     = "system:nodes"
	anonymousUser  = "system:anonymous"
	anonymousGroup = "system:unauthenticated"
	maxGroups      = 32

	// The server evaluates both reviews and stores neither.
	selfReviewPath   = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
	selfReview       = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`
	accessReviewPath = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
	accessReview     = `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","spec":{"nonResourceAttributes":{"path":"/version","verb":"get"}}}`
)

type selfSubjectReview struct {
	Status struct {
		UserInfo struct {
			Username string
			Groups   []string
			Extra    map[string][]string
		}
	}
}

// identify proves that the server accepts config's credential, which c holds.
// The identity is empty where the server does not tell it.
func (c *client) identify(ctx context.Context, config *rest.Config) (Identity, *fault) {
	r, failed := c.call(ctx, selfReviewPath, nil, selfReview)
	switch {
	case failed != nil:
		return Identity{}, failed
	case r.anonymous():
		return Identity{}, c.anonymous()
	case !r.ok():
		if failed := c.compareAccess(ctx, config); failed != nil {
			return Identity{}, failed
		}
		return claimed(config), nil
	}
	review, failed := decode[selfSubjectReview](c, r, "SelfSubjectReview")
	if failed != nil {
		return Identity{}, failed
	}
	user := review.Status.UserInfo
	who := Identity{Username: user.Username}
	// A node's name is judged and passed on, so it must stay whole even if some
	// password is a part of it.
	if len(validation.IsDNS1123Subdomain(nodeOf(user.Username))) > 0 {
		who.Username = c.secrets.name(user.Username)
	}
	for i, group := range user.Groups {
		if i < maxGroups || group == nodesGroup {
			who.Groups = append(who.Groups, c.secrets.name(group))
		}
	}
	switch {
	case user.Username == "":
		return who, c.nonsense("answered with a SelfSubjectReview that names no one")
	case user.Username == anonymousUser || slices.Contains(user.Groups, anonymousGroup):
		return who, c.anonymous()
	}
	for _, id := range user.Extra["authentication.kubernetes.io/credential-id"] {
		hash, ok := strings.CutPrefix(id, "X509SHA256=")
		if chain := chainOf(config.CertData); ok && (chain == nil || !strings.EqualFold(hash, fingerprint(chain[0].Raw))) {
			return who, &fault{
				reason:  IdentityMismatch,
				message: fmt.Sprintf("%s saw a certificate of %s that is not the credential that was sent", c, who.Username),
				hint:    "a proxy ends TLS and shows its own certificate: make it pass TLS through, or point the kubeconfig at the API server itself",
			}
		}
	}
	return who, nil
}

func (c *client) anonymous() *fault {
	return &fault{reason: Anonymous, message: fmt.Sprintf("%s saw no credential and took the caller for %s", c, anonymousUser)}
}

// compareAccess is the proof for a server without SelfSubjectReview: a request
// that is accepted with the credential, and refused without it.
func (c *client) compareAccess(ctx context.Context, config *rest.Config) *fault {
	unverified := func(why string) *fault {
		return &fault{reason: IdentityUnverified, message: fmt.Sprintf("%s gives no SelfSubjectReview, and %s", c, why)}
	}
	r, failed := c.call(ctx, accessReviewPath, nil, accessReview)
	switch {
	case failed != nil:
		return failed
	case r.anonymous():
		return c.anonymous()
	case !r.ok():
		failed = unverified("answers a SelfSubjectAccessReview with " + c.status(r))
		failed.serverSide = true
		return failed
	}
	if _, failed := decode[struct{}](c, r, "SelfSubjectAccessReview"); failed != nil {
		return failed
	}

	stranger, failed := newClient(withoutCredentials(config))
	if failed != nil {
		return failed
	}
	defer stranger.close()
	switch r, failed = stranger.call(ctx, accessReviewPath, nil, accessReview); {
	case failed.is(Unauthorized) || failed == nil && r.code == http.StatusForbidden:
		return nil
	case failed != nil:
		return failed
	}
	return unverified("does not refuse a SelfSubjectAccessReview from a caller without credentials")
}

func chainOf(certPEM []byte) []*x509.Certificate {
	var chain []*x509.Certificate
	for block, rest := pem.Decode(certPEM); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			chain = append(chain, cert)
		}
	}
	return chain
}

// claimed returns who a server that accepts config must take the caller for,
// if that follows from config alone.
func claimed(config *rest.Config) Identity {
	if as := config.Impersonate; as.UserName != "" {
		return Identity{as.UserName, as.Groups}
	}
	if chain := chainOf(config.CertData); chain != nil && config.BearerToken == "" {
		return Identity{chain[0].Subject.CommonName, chain[0].Subject.Organization}
	}
	return Identity{}
}

func nodeOf(username string) string {
	if name, ok := strings.CutPrefix(username, nodePrefix); ok {
		return name
	}
	return ""
}

// claimedNode is the node's name as far as the options and the files tell it.
func (f files) claimedNode() string {
	if f.opts.NodeName == "" && f.Client != nil && f.Client.Leaf != nil {
		return nodeOf(f.Client.Leaf.Subject.CommonName)
	}
	return f.opts.NodeName
}

// checkName holds an accepted identity against the options.
func (f files) checkName(who Identity) *fault {
	want := f.opts.NodeName
	needed := want != "" || f.opts.RequireNode || f.opts.RequireHeartbeat
	switch {
	case needed && who.Username == "":
		return &fault{
			reason:  IdentityUnverified,
			message: fmt.Sprintf("%s accepts the credential but has no SelfSubjectReview to say whose it is", f.server()),
			hint:    "on this server, leave out --node-name and --require=node,heartbeat",
		}
	case want != "" && who.Username != nodePrefix+want:
		return &fault{reason: IdentityMismatch, message: fmt.Sprintf("the credential belongs to %s, not to %s", who.Username, nodePrefix+want)}
	case needed && nodeOf(who.Username) == "":
		return &fault{
			reason:  IdentityUnverified,
			message: fmt.Sprintf("the credential belongs to %s, which names no node", who.Username),
			hint:    "--require=node and heartbeat need the credential of a user system:node:NAME",
		}
	}
	return nil
}

// offlineMismatch fails a certificate that names another node.
func (f files) offlineMismatch() *fault {
	if f.Err != nil {
		return nil
	}
	if who := claimed(f.Config); who.Username != "" {
		return f.checkName(who)
	}
	return nil
}

// chainsToCA only sharpens a hint: the kubeconfig's CA vouches for the
// server, and a cluster may sign its clients with another.
func chainsToCA(config *rest.Config, chain []*x509.Certificate) bool {
	options := x509.VerifyOptions{
		Roots:         x509.NewCertPool(),
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	options.Roots.AppendCertsFromPEM(config.CAData)
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	return !unknown
}
