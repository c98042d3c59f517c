package kubeconfig

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

type validated struct {
	leaf *x509.Certificate
	err  error
}

// keyPair reads and validates a certificate and its key.
func (p *pass) keyPair(role string, cert, key source) *KeyPair {
	pair := &KeyPair{CertPath: cert.path, KeyPath: key.path}
	file, err := p.read(cert)
	pair.CertPEM, pair.hops = file.Data, file.Hops
	if len(file.Hops) > 1 {
		pair.Target = file.Hops[len(file.Hops)-1]
	}
	unread := func(err error, what string) *KeyPair {
		pair.CertPath, pair.KeyPath = redact.Unmatched(cert.path), redact.Unmatched(key.path)
		pair.Err = ifAbsent(err, ErrCertificateMissing, what)
		return pair
	}
	if err != nil {
		return unread(err, "the certificate")
	}
	// One file is read once, or a rotation could fall between the two reads.
	if key.path == "" || key.path != cert.path {
		if file, err = p.read(key); err != nil {
			return unread(err, "the key")
		}
	}
	pair.KeyPEM = file.Data

	input := sumOf([]byte(cert.String()), []byte(key.String()), pair.CertPEM, pair.KeyPEM)
	v := p.loader.pairs.get(role, input, func() validated { return validate(cert, key, pair.CertPEM, pair.KeyPEM) })
	pair.Leaf, pair.Err = v.leaf, v.err
	return pair
}

// validate leaves the verdict to crypto/tls, as client-go does, and only
// explains a failure.
func validate(cert, key source, certPEM, keyPEM []byte) validated {
	if pair, err := tls.X509KeyPair(certPEM, keyPEM); err == nil {
		return validated{leaf: pair.Leaf}
	}
	broken := func(s source, problem string) validated {
		return validated{err: &fault{kind: ErrCertificateInvalid, message: fmt.Sprintf("%s %s", s, problem)}}
	}
	certs, keys := blocks(certPEM, "CERTIFICATE"), blocks(keyPEM, "PRIVATE KEY")
	// A block that cannot be decoded is passed over, and the CA's certificate may come after it.
	if len(certs) == 0 || len(certs) < bytes.Count(certPEM, []byte("-----BEGIN CERTIFICATE-----")) {
		return broken(cert, explainPEM(certPEM, "certificate"))
	}
	leaf, err := x509.ParseCertificate(certs[0].Bytes)
	if err != nil {
		return broken(cert, "holds a certificate that cannot be parsed")
	}
	switch {
	case len(keys) == 0:
		return broken(key, explainPEM(keyPEM, "private key"))
	case strings.HasPrefix(keys[0].Type, "ENCRYPTED") || keys[0].Headers["DEK-Info"] != "":
		return broken(key, "holds a key that is encrypted with a passphrase")
	case leaf.PublicKeyAlgorithm == x509.UnknownPublicKeyAlgorithm && !isKey(keys[0].Bytes) && isPKCS8(keys[0].Bytes):
		message := fmt.Sprintf("this build cannot use that kind of key: %s is not RSA, ECDSA or Ed25519", key)
		return validated{err: &fault{kind: ErrKeyUnsupported, message: message}}
	case !isKey(keys[0].Bytes):
		return broken(key, "holds a key that cannot be parsed as PKCS #1, PKCS #8 or SEC 1")
	}
	message := fmt.Sprintf("the key in %s does not belong to the certificate in %s", key, cert)
	if len(certs) > 1 || len(keys) > 1 {
		message += "; only the first key and the first certificate count, so check their order"
	}
	return validated{err: &fault{kind: ErrKeyMismatch, message: message}}
}

func blocks(data []byte, typeSuffix string) (found []*pem.Block) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, typeSuffix) && block.Type != "TRUSTED CERTIFICATE" {
			found = append(found, block)
		}
	}
	return found
}

func isKey(der []byte) bool {
	_, pkcs1 := x509.ParsePKCS1PrivateKey(der)
	_, pkcs8 := x509.ParsePKCS8PrivateKey(der)
	_, sec1 := x509.ParseECPrivateKey(der)
	return pkcs1 == nil || pkcs8 == nil || sec1 == nil
}

// isPKCS8 reports whether der has the form of a private key, whatever its algorithm.
func isPKCS8(der []byte) bool {
	var info struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	_, err := asn1.Unmarshal(der, &info)
	return err == nil
}

// explainPEM says why data yields no usable block of what is wanted.
func explainPEM(data []byte, what string) string {
	switch text := strings.TrimSpace(string(data)); {
	case text == "":
		return "is empty"
	case strings.Trim(text, "\x00") == "":
		return "holds only zero bytes, as after a power cut"
	case strings.HasPrefix(text, "LS0tLS1"):
		return "is PEM that has been encoded in base64 twice"
	case !strings.Contains(text, "-----BEGIN"):
		return "is not PEM: it has no BEGIN line"
	case strings.Count(text, "-----BEGIN") > strings.Count(text, "-----END"):
		return fmt.Sprintf("is truncated before the end of its %s", what)
	case strings.Contains(text, strings.ToUpper(what)+"-----"):
		return fmt.Sprintf("holds a %s that is not plain PEM: check its line breaks, indentation and encoding", what)
	}
	return "holds no " + what
}
