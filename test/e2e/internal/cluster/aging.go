//go:build e2e

package cluster

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
)

// AgeControlPlane lets time pass for all that kubeadm renews: each of those certificates then ends at end.
func AgeControlPlane(tb testing.TB, end time.Time) {
	tb.Helper()
	ageControlPlane(tb, "", end)
}

func ageControlPlane(tb testing.TB, root string, end time.Time) {
	tb.Helper()
	for _, pattern := range []string{"/*.crt", "/etcd/*.crt"} {
		paths, _ := filepath.Glob(root + pkiDir + pattern)
		for _, path := range paths {
			if certPEM := readFile(tb, path); !parseCertificate(tb, certPEM).IsCA {
				WriteFile(tb, path, aged(tb, root, certPEM, end))
			}
		}
	}
	for _, name := range []string{"admin", "super-admin", "controller-manager", "scheduler"} {
		path := root + "/etc/kubernetes/" + name + ".conf"
		config, err := clientcmd.LoadFromFile(path)
		if name == "super-admin" && os.IsNotExist(err) {
			continue // Only the first control plane has that one.
		}
		check(tb, err)
		for _, user := range config.AuthInfos {
			user.ClientCertificateData = aged(tb, root, user.ClientCertificateData, end)
		}
		check(tb, clientcmd.WriteToFile(*config, path))
	}
}

// AgeFile makes the certificate in a file end at end. A key that follows it stays.
func AgeFile(tb testing.TB, path string, end time.Time) {
	tb.Helper()
	WriteFile(tb, path, Aged(tb, readFile(tb, path), end))
}

// Aged signs the first certificate in certPEM again, with the same key and lifetime, so that it ends at end. It stays
// as it is if the machine lacks its CA's key.
func Aged(tb testing.TB, certPEM []byte, end time.Time) []byte {
	tb.Helper()
	return aged(tb, "", certPEM, end)
}

func aged(tb testing.TB, root string, certPEM []byte, end time.Time) []byte {
	tb.Helper()
	cert := parseCertificate(tb, certPEM)
	cert.NotBefore, cert.NotAfter = end.Add(-cert.NotAfter.Sub(cert.NotBefore)), end
	for _, name := range []string{"/ca", "/front-proxy-ca", "/etcd/ca"} {
		ca, err := tls.LoadX509KeyPair(root+pkiDir+name+".crt", root+pkiDir+name+".key")
		if err != nil || !bytes.Equal(ca.Leaf.RawSubject, cert.RawIssuer) {
			continue
		}
		der, err := x509.CreateCertificate(rand.Reader, cert, ca.Leaf, cert.PublicKey, ca.PrivateKey)
		check(tb, err)
		_, rest := pem.Decode(certPEM)
		return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), rest...)
	}
	return certPEM
}

func parseCertificate(tb testing.TB, certPEM []byte) *x509.Certificate {
	tb.Helper()
	certs, err := certutil.ParseCertsPEM(certPEM)
	check(tb, err)
	return certs[0]
}

func readFile(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	check(tb, err)
	return data
}
