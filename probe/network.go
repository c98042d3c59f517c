package probe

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
)

// explain names the cause of a request that got no reply. It leaves out the
// parts of Go's errors that differ between attempts, such as ports and times.
func (c *client) explain(err error, answered bool) *fault {
	operation, _ := errors.AsType[*net.OpError](err)
	if operation == nil || operation.Op != "proxyconnect" {
		if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return c.untrusted(untrusted)
		}
		// A proxy that verifies clients answers with a TLS alert, which has no exported type.
		if operation != nil && operation.Op == "remote error" && strings.Contains(operation.Err.Error(), "certificate") {
			return &fault{reason: Unauthorized, message: fmt.Sprintf("%s refuses the credential in the handshake (%v)", c, operation.Err)}
		}
		if _, garbled := errors.AsType[tls.RecordHeaderError](err); garbled || errors.Is(err, http.ErrSchemeMismatch) {
			return c.nonsense("does not speak TLS")
		}
	}
	if answered {
		return c.nonsense("sent an answer that is unfinished or not HTTP")
	}

	failed := &fault{reason: ServerUnreachable}
	var cause string
	switch lookup, _ := errors.AsType[*net.DNSError](err); {
	case lookup != nil && lookup.IsNotFound:
		cause = "no such host in DNS"
	case lookup != nil:
		cause = "the DNS lookup failed"
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		cause = "no answer in time"
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE):
		cause = "the connection was closed"
	default:
		if errors.Is(err, syscall.ECONNREFUSED) {
			first := cmp.Or(c.proxy(), c.base)
			failed.refusedBy = net.JoinHostPort(first.Hostname(), cmp.Or(first.Port(), first.Scheme))
		}
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		cause = c.secrets.quote(err.Error())
	}
	failed.message = fmt.Sprintf("cannot reach %s: %s", c, cause)
	return failed
}

func (c *client) untrusted(err *tls.CertificateVerificationError) *fault {
	f := &fault{reason: ServerUntrusted}
	leaf := err.UnverifiedCertificates[0]
	name, misnamed := errors.AsType[x509.HostnameError](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	f.serverSide = misnamed || invalid.Cert != nil && invalid.Reason == x509.Expired
	switch {
	case misnamed:
		names := leaf.DNSNames
		for _, ip := range leaf.IPAddresses {
			names = append(names, ip.String())
		}
		f.message = fmt.Sprintf("the certificate of %s is not for %s, but for: %s", c, name.Host, cmp.Or(strings.Join(names, ", "), "no name at all"))
		f.hint = "use one of those names in the kubeconfig's server or tls-server-name, or add this one to the API server's certificate"
	case f.serverSide:
		f.message = fmt.Sprintf("%s is vouched for by %q, which is valid only from %s to %s", c,
			invalid.Cert.Subject.String(), stamp(invalid.Cert.NotBefore), stamp(invalid.Cert.NotAfter))
		f.hint = "check this node's clock; if that is right, renew the certificate on the control plane, and leave this node's alone"
	case c.transport.TLSClientConfig == nil || c.transport.TLSClientConfig.RootCAs == nil:
		f.message = fmt.Sprintf("the certificate of %s, issued by %q, does not chain to the system's roots, and the kubeconfig names no CA", c, leaf.Issuer.String())
	default:
		f.message = fmt.Sprintf("the certificate of %s, issued by %q, does not chain to the kubeconfig's CA", c, leaf.Issuer.String())
	}
	return f
}

// stillRefuses reports whether nothing listens at address yet.
func stillRefuses(ctx context.Context, address string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
