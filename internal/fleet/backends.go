package fleet

import (
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// This file meets each API server behind a load balancer, which chooses one for each connection. Only their
// certificates tell them apart.

// sampleTime keeps a backend that hangs from holding the command up.
const sampleTime = time.Second

// A backend is a connection to one of the API servers.
type backend struct {
	http        *http.Client
	certificate *x509.Certificate
}

// meetBackends notes each server's certificate, and keeps a connection to each if there are several.
func (c *client) meetBackends(ctx context.Context) {
	handshakes, cancel := context.WithTimeout(ctx, sampleTime)
	defer cancel()
	shown := kube.SampleServerCertificates(handshakes, c.config)
	for _, cert := range shown {
		c.noteServerCertificate(cert)
	}
	if len(slices.CompactFunc(slices.Clone(shown), (*x509.Certificate).Equal)) < 2 {
		return
	}
	requests, cancel := context.WithTimeout(ctx, 2*sampleTime)
	defer cancel()
	met := make([]*backend, len(shown))
	var connecting sync.WaitGroup
	for i := range met {
		connecting.Go(func() { met[i] = c.connectToBackend(requests) })
	}
	connecting.Wait()
	for _, b := range met {
		if b != nil && !slices.ContainsFunc(c.backends, func(o *backend) bool { return o.certificate.Equal(b.certificate) }) {
			c.backends = append(c.backends, b)
		}
	}
}

// connectToBackend returns nil for a server that cannot read a Node, since its failures would be blamed on kubelets.
func (c *client) connectToBackend(ctx context.Context) *backend {
	config := rest.CopyConfig(c.config)
	config.Dial = new(net.Dialer).DialContext // Without a dialer of its own, it would share client-go's one transport.
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil
	}
	b := &backend{http: &http.Client{Transport: transport, CheckRedirect: c.http.CheckRedirect}}
	keepCertificate := func(r *http.Response) error {
		b.certificate = r.TLS.PeerCertificates[0]
		return nil
	}
	if c.do(ctx, request{path: nodesPath, query: url.Values{"limit": {"1"}}, via: b, read: keepCertificate}) != nil {
		return nil
	}
	return b
}

// nameOf returns a name or an address in that backend's certificate which no other's has.
func (c *client) nameOf(b *backend) string {
	names := slices.Clone(b.certificate.DNSNames)
	for _, address := range b.certificate.IPAddresses {
		names = append(names, address.String())
	}
	for _, name := range names {
		isShared := func(other *backend) bool { return other != b && other.certificate.VerifyHostname(name) == nil }
		if !slices.ContainsFunc(c.backends, isShared) {
			return word(name)
		}
	}
	return "one without a name of its own"
}

func (c *client) noteServerCertificate(cert *x509.Certificate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serverCertificate = kube.FirstToExpire(c.serverCertificate, cert)
}
