package testca

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"slices"
)

// IssueMLDSA returns the PEM of a certificate and a key that have the form of ML-DSA-65. Go 1.26 cannot make such a
// key, so random bytes of the right lengths stand in for it.
func (ca *CA) IssueMLDSA(spec Spec) []byte {
	algorithm := pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 3, 18}}
	public, seed := make([]byte, 1952), make([]byte, 32)
	_, _ = rand.Read(public)
	_, _ = rand.Read(seed)

	// Both the certificate and its signed part are sequences, in which one field each is replaced.
	const publicKeyField, signatureField = 6, 2
	ordinary := ca.Issue(spec).Leaf
	signed := withField(ordinary.RawTBSCertificate, publicKeyField, must(asn1.Marshal(struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}{algorithm, bits(public)})))
	digest := sha256.Sum256(signed)
	signature := must(ca.Signer.Sign(rand.Reader, digest[:], crypto.SHA256))
	cert := withField(withField(ordinary.Raw, 0, signed), signatureField, must(asn1.Marshal(bits(signature))))

	key := must(asn1.Marshal(struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}{0, algorithm, must(asn1.MarshalWithParams(seed, "tag:0"))}))
	return slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func bits(data []byte) asn1.BitString { return asn1.BitString{Bytes: data, BitLength: 8 * len(data)} }

func withField(sequence []byte, index int, field []byte) []byte {
	var fields []asn1.RawValue
	must(asn1.Unmarshal(sequence, &fields))
	fields[index] = asn1.RawValue{FullBytes: field}
	return must(asn1.Marshal(fields))
}
