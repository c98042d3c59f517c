package kube

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"iter"
	"slices"
	"strings"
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

// certificates yields those in certPEM that can be parsed.
func certificates(certPEM []byte) iter.Seq[*x509.Certificate] {
	return func(yield func(*x509.Certificate) bool) {
		for block, rest := pem.Decode(certPEM); block != nil; block, rest = pem.Decode(rest) {
			if cert, err := x509.ParseCertificate(block.Bytes); err == nil && !yield(cert) {
				return
			}
		}
	}
}

// NextExpiry returns the first NotAfter in certPEM that lies after now. It is zero if there is none.
func NextExpiry(certPEM []byte, now time.Time) (end time.Time) {
	for cert := range certificates(certPEM) {
		if cert.NotAfter.After(now) && (end.IsZero() || cert.NotAfter.Before(end)) {
			end = cert.NotAfter
		}
	}
	return end
}

// ExpiresSoon reports whether a certificate that nothing renews by itself is near its expiry, or past it. It is false
// for nil. The tenth of its lifetime keeps one that is meant to be short-lived from being a warning all its life.
func ExpiresSoon(cert *x509.Certificate, now time.Time) bool {
	const month = 30 * 24 * time.Hour
	return cert != nil && cert.NotAfter.Sub(now) < min(month, cert.NotAfter.Sub(cert.NotBefore)/10)
}

// KeyIDs returns the identifiers of the keys in caPEM, by which a certificate names its issuer.
func KeyIDs(caPEM []byte) (ids []string) {
	for ca := range certificates(caPEM) {
		if len(ca.SubjectKeyId) > 0 {
			ids = append(ids, string(ca.SubjectKeyId))
		}
	}
	return ids
}

// Authority returns the certificate in caPEM whose expiry matters, or nil if there is none. That is the last to expire
// of those that leaf names as its issuer or, failing that, of all. So an old CA that is kept beside its successor does
// not count once it is out of use. leaf may be nil.
func Authority(caPEM []byte, leaf *x509.Certificate) *x509.Certificate {
	var ofAll, ofIssuers *x509.Certificate
	for ca := range certificates(caPEM) {
		if ofAll == nil || ca.NotAfter.After(ofAll.NotAfter) {
			ofAll = ca
		}
		issued := leaf != nil && bytes.Equal(ca.RawSubject, leaf.RawIssuer) &&
			bytes.Equal(ca.SubjectKeyId, leaf.AuthorityKeyId)
		if issued && (ofIssuers == nil || ca.NotAfter.After(ofIssuers.NotAfter)) {
			ofIssuers = ca
		}
	}
	return cmp.Or(ofIssuers, ofAll)
}

// Succeeds reports whether caPEM holds the CA old, signed again with a later expiry that has not yet come.
func Succeeds(caPEM []byte, old *x509.Certificate, now time.Time) bool {
	next := Authority(caPEM, nil)
	return next != nil && next.NotAfter.After(old.NotAfter) && next.NotAfter.After(now) &&
		bytes.Equal(next.RawSubjectPublicKeyInfo, old.RawSubjectPublicKeyInfo)
}

// Holds reports whether cert is one of those in certPEM.
func Holds(certPEM []byte, cert *x509.Certificate) bool {
	for held := range certificates(certPEM) {
		if held.Equal(cert) {
			return true
		}
	}
	return false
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

// IsAPIServerCertificate reports whether cert has the name that pods use for an API server, which no proxy's
// certificate needs.
func IsAPIServerCertificate(cert *x509.Certificate) bool {
	return slices.Contains(cert.DNSNames, "kubernetes.default.svc")
}

// IssuedBy reports whether an authority in caPEM has the name of cert's issuer, and whether one has signed cert. Names
// are compared as text, since OpenSSL and Go encode the same name in different ways.
func IssuedBy(caPEM []byte, cert *x509.Certificate) (named, signed bool) {
	for ca := range certificates(caPEM) {
		named = named || strings.EqualFold(ca.Subject.String(), cert.Issuer.String())
		signed = signed || cert.CheckSignatureFrom(ca) == nil
	}
	return named, signed
}
