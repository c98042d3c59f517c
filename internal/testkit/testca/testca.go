// Package testca issues throwaway certificates for tests and the demo.
// It panics on failure, which only a broken source of randomness can cause.
package testca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"
)

// Pair is a certificate and its private key.
type Pair struct {
	Cert, Key []byte // PEM
	Leaf      *x509.Certificate
	Signer    crypto.Signer
}

// PEM returns the certificate followed by the key, as the kubelet stores them.
func (p Pair) PEM() []byte { return slices.Concat(p.Cert, p.Key) }

// TLS returns the pair in the form that crypto/tls takes.
func (p Pair) TLS() tls.Certificate { return must(tls.X509KeyPair(p.Cert, p.Key)) }

// Spec describes a certificate.
type Spec struct {
	Name   string
	Groups []string
	// Hosts, names or addresses, make it a serving certificate.
	Hosts []string
	// The dates default to an hour ago and a year from now.
	NotBefore, NotAfter time.Time
	// Key defaults to a new P-256 key.
	Key crypto.Signer
}

// Node describes the client certificate of the named node.
func Node(name string) Spec {
	return Spec{Name: "system:node:" + name, Groups: []string{"system:nodes"}}
}

// Valid returns s with dates at the given distances from now.
func (s Spec) Valid(from, until time.Duration) Spec {
	now := time.Now()
	s.NotBefore, s.NotAfter = now.Add(from), now.Add(until)
	return s
}

// CA is a certificate authority.
type CA struct{ Pair }

// New returns a self-signed authority.
func New(name string) *CA { return &CA{sign(Spec{Name: name}, nil, true)} }

// Intermediate returns an authority signed by ca.
func (ca *CA) Intermediate(name string) *CA { return &CA{sign(Spec{Name: name}, ca, true)} }

// Issue signs a certificate.
func (ca *CA) Issue(spec Spec) Pair { return sign(spec, ca, false) }

// IntermediateUntil is Intermediate for one that expires after the given time.
func (ca *CA) IntermediateUntil(name string, until time.Duration) *CA {
	return &CA{sign(Spec{Name: name}.Valid(-time.Hour, until), ca, true)}
}

func sign(spec Spec, issuer *CA, isCA bool) Pair {
	if spec.Key == nil {
		spec.Key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	if spec.NotAfter.IsZero() {
		spec = spec.Valid(-time.Hour, 365*24*time.Hour)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: spec.Name, Organization: spec.Groups},
		NotBefore:             spec.NotBefore,
		NotAfter:              spec.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  isCA,
	}
	switch {
	case isCA:
		template.KeyUsage |= x509.KeyUsageCertSign
	case len(spec.Hosts) > 0:
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	default:
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	for _, host := range spec.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	parent, signer := template, spec.Key
	if issuer != nil {
		parent, signer = issuer.Leaf, issuer.Signer
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent, spec.Key.Public(), signer))
	return Pair{
		Cert:   pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:    encodeKey(spec.Key),
		Leaf:   must(x509.ParseCertificate(der)),
		Signer: spec.Key,
	}
}

// encodeKey writes an EC key as the kubelet does, and any other as PKCS #8.
func encodeKey(key crypto.Signer) []byte {
	if ec, ok := key.(*ecdsa.PrivateKey); ok {
		return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(ec))})
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
