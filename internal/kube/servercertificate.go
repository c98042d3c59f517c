package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// ServerCertificate returns the first to expire of the certificates that the server has shown to this client, or nil.
func (c *Client) ServerCertificate() *x509.Certificate { return c.serverCertificate }

// FirstToExpire returns a, unless b expires sooner. Each may be nil.
func FirstToExpire(a, b *x509.Certificate) *x509.Certificate {
	if a == nil || (b != nil && b.NotAfter.Before(a.NotAfter)) {
		return b
	}
	return a
}

// certificateShown returns the server's certificate from the outcome of a request. Of those that did not verify, it
// returns only one that has expired.
func certificateShown(response *http.Response, err error) *x509.Certificate {
	if response != nil && response.TLS != nil {
		return response.TLS.PeerCertificates[0]
	}
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	if invalid.Reason == x509.Expired && !invalid.Cert.IsCA {
		return invalid.Cert
	}
	return nil
}

// SampleServerCertificates returns the certificate of each connection that shows one. It makes enough connections to
// meet each backend of a load balancer, and sends no request and no credential over them.
func SampleServerCertificates(ctx context.Context, config *rest.Config) []*x509.Certificate {
	shown := make([]*x509.Certificate, maxTries)
	var handshakes sync.WaitGroup
	for i := range shown {
		handshakes.Go(func() { shown[i] = shakeHands(ctx, config) })
	}
	handshakes.Wait()
	return slices.DeleteFunc(shown, func(cert *x509.Certificate) bool { return cert == nil })
}

func shakeHands(ctx context.Context, config *rest.Config) *x509.Certificate {
	c, err := NewClient(WithoutCredentials(config))
	if err != nil || c.base.Scheme != "https" {
		return nil
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	// The last handshake is the server's, and an earlier one a proxy's.
	var last tls.ConnectionState
	trace := &httptrace.ClientTrace{TLSHandshakeDone: func(state tls.ConnectionState, _ error) { last = state }}
	address := net.JoinHostPort(c.base.Hostname(), cmp.Or(c.base.Port(), "443"))
	if _, err := c.transport.NewClientConn(httptrace.WithClientTrace(ctx, trace), "https", address); err != nil {
		return certificateShown(nil, err)
	}
	return last.PeerCertificates[0]
}
