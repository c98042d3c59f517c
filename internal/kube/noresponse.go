package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// explainNoResponse names the cause of a request that got no whole response.
func (c *Client) explainNoResponse(err error, answered bool) *Error {
	operation, _ := errors.AsType[*net.OpError](err)
	if operation != nil && operation.Op == "proxyconnect" {
		return c.unreachable(err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return c.untrusted(untrusted)
	}
	// A proxy that verifies clients answers with a TLS alert, which has no exported type.
	alert := operation != nil && operation.Op == "remote error"
	if alert && (c.alertIsRejection || strings.Contains(operation.Err.Error(), "certificate")) {
		return c.fail(Rejected, fmt.Sprintf("rejects the credential in the handshake (%v)", operation.Err))
	}
	if _, garbled := errors.AsType[tls.RecordHeaderError](err); garbled || errors.Is(err, http.ErrSchemeMismatch) {
		return c.fail(BadAnswer, "does not speak TLS")
	}
	if answered {
		return c.fail(BadAnswer, "sent an answer that is unfinished or not HTTP")
	}
	return c.unreachable(err)
}

// unreachable leaves out the parts of Go's errors that differ between attempts,
// such as ports and times.
func (c *Client) unreachable(err error) *Error {
	var cause string
	closed := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	switch lookup, _ := errors.AsType[*net.DNSError](err); {
	case lookup != nil && lookup.IsNotFound:
		cause = "no such host in DNS"
	case lookup != nil:
		cause = "the DNS lookup failed"
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		cause = "timed out"
	case closed:
		cause = "the connection was closed"
	default:
		cause = c.quote(innermost(err).Error()).String()
	}
	message := fmt.Sprintf("cannot reach %s: %s", c, cause)
	failure := &Error{Kind: Unreachable, Refused: errors.Is(err, syscall.ECONNREFUSED), message: message, cause: err}
	failure.Stage, failure.Closed = Stage(c.stage.Load()), closed
	if proxy := c.proxy(); proxy != nil {
		failure.Proxy = redact.Proxy(proxy)
	}
	return failure
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (c *Client) untrusted(err *tls.CertificateVerificationError) *Error {
	leaf := err.UnverifiedCertificates[0]
	failure := &Error{Kind: UnknownAuthority, Certificate: leaf}
	name, misnamed := errors.AsType[x509.HostnameError](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case misnamed:
		failure.Kind = WrongName
		failure.message = fmt.Sprintf("the certificate of %s is not for %s, but for: %s",
			c, redact.Unmatched(name.Host), namesIn(leaf))
	case invalid.Cert != nil && invalid.Reason == x509.Expired:
		failure.Kind, failure.Certificate = OutOfDate, invalid.Cert
		whose := "its certificate"
		if !invalid.Cert.Equal(leaf) {
			whose = fmt.Sprintf("the certificate of its CA %q", invalid.Cert.Subject.String())
		}
		when := "expired on " + invalid.Cert.NotAfter.Format(time.RFC3339)
		if time.Now().Before(invalid.Cert.NotBefore) {
			when = "is valid only from " + invalid.Cert.NotBefore.Format(time.RFC3339)
		}
		failure.message = fmt.Sprintf("%s cannot be trusted: %s %s", c, whose, when)
	default:
		roots := "the kubeconfig's CA"
		if len(c.config.CAData) == 0 {
			roots = "the system's roots, and the kubeconfig names no CA"
		}
		failure.message = fmt.Sprintf("the certificate of %s, issued by %q, does not chain to %s", c, leaf.Issuer, roots)
	}
	return failure
}

func namesIn(leaf *x509.Certificate) string {
	names := leaf.DNSNames
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	return cmp.Or(strings.Join(names, ", "), "no name at all")
}
