package apiserver

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"time"
)

// Leaf returns the first certificate in certPEM, or nil.
func Leaf(certPEM []byte) *x509.Certificate {
	for block, rest := pem.Decode(certPEM); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			leaf, _ := x509.ParseCertificate(block.Bytes)
			return leaf
		}
	}
	return nil
}

// NextEnd returns the first NotAfter in certPEM that lies after now. It is zero if there is none.
func NextEnd(certPEM []byte, now time.Time) (end time.Time) {
	for block, rest := pem.Decode(certPEM); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err == nil && cert.NotAfter.After(now) && (end.IsZero() || cert.NotAfter.Before(end)) {
			end = cert.NotAfter
		}
	}
	return end
}

// KeyIDs returns the identifiers of the keys in caPEM, by which a certificate names its issuer.
func KeyIDs(caPEM []byte) (ids []string) {
	for block, rest := pem.Decode(caPEM); block != nil; block, rest = pem.Decode(rest) {
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil && len(ca.SubjectKeyId) > 0 {
			ids = append(ids, string(ca.SubjectKeyId))
		}
	}
	return ids
}

// Fingerprint returns the hash by which an API server identifies a certificate.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// ChainsTo reports whether one of the authorities in caPEM issued the first
// certificate in certPEM, whatever its dates.
func ChainsTo(caPEM, certPEM []byte) bool {
	leaf := Leaf(certPEM)
	if leaf == nil {
		return false
	}
	options := x509.VerifyOptions{
		Roots:         x509.NewCertPool(),
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	options.Roots.AppendCertsFromPEM(caPEM)
	options.Intermediates.AppendCertsFromPEM(certPEM)
	_, err := leaf.Verify(options)
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	return !unknown
}

// IssuedBy reports whether an authority in caPEM has the name of cert's issuer,
// and whether one has signed cert.
func IssuedBy(caPEM []byte, cert *x509.Certificate) (named, signed bool) {
	for block, rest := pem.Decode(caPEM); block != nil; block, rest = pem.Decode(rest) {
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil {
			named = named || bytes.Equal(ca.RawSubject, cert.RawIssuer)
			signed = signed || cert.CheckSignatureFrom(ca) == nil
		}
	}
	return named, signed
}
