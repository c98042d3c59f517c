package kubeconfig

import (
	"bytes"
	"crypto/tls"
	"errors"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// FuzzParse requires a named kind of error or a config that is safe to use, and
// that no failure to decode quotes the file.
func FuzzParse(f *testing.F) {
	const head = "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n"
	for _, seed := range []string{
		head + "clusters: [{name: c, cluster: {server: 'https://h', certificate-authority: ca}}]\n" +
			"users: [{name: u, user: {client-certificate: /c, client-key: k}}]",
		head + "clusters: [{name: c, cluster: {server: 'https://h', proxy-url: 'socks5://p'}}]\n" +
			"users: [{name: u, user: {token: s3cr3t, tokenFile: t, as: a}}]",
		head + "clusters: [{name: c, cluster: {server: 'https://h'}}]\n" +
			"users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./p}}}]",
		`{"kind":"Config","users":[{"name":"u","user":{"token":["s3cr3t"]}}]}`,
		"a: &a [s3cr3t]\nb: *s3cr3t",
		"kind: KubeletConfiguration",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p := parse("/k", data)
		_, undecodable := clientcmd.Load(data)
		switch c := p.config; {
		case p.problem != nil && !errors.Is(p.problem, ErrInvalid) && !errors.Is(p.problem, ErrNoCredentials):
			t.Errorf("an error of no kind: %v", p.problem)
		case p.problem != nil:
			if undecodable != nil && !p.foreign && strings.Contains(p.problem.Error(), "s3cr3t") {
				t.Errorf("the error quotes the file: %v", p.problem)
			}
		case undecodable != nil:
			t.Errorf("accepted what client-go rejects: %v", undecodable)
		case !rest.IsConfigTransportTLS(*c):
			t.Errorf("accepted the server %q", c.Host)
		case c.CAFile+c.CertFile+c.KeyFile+c.BearerTokenFile != "":
			t.Errorf("client-go would open a file: %v", c)
		case !p.cert.named() && p.tokenFile == "" && c.BearerToken+c.Username == "" && c.ExecProvider == nil:
			t.Error("accepted a user without credentials")
		}
	})
}

// FuzzValidate splices text into a good pem. The verdict must be crypto/tls's,
// with a named kind and no part of the key.
func FuzzValidate(f *testing.F) {
	pair := testca.New("ca").Issue(testca.Node("n"))
	f.Add(uint16(0), uint16(0), "")
	f.Add(uint16(0), uint16(0), "\uFEFF")
	f.Add(uint16(100), uint16(1), "A")
	f.Add(uint16(len(pair.Cert)), uint16(20), "-----BEGIN RSA PRIVATE")
	f.Add(uint16(0), uint16(9999), "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n")
	f.Fuzz(func(t *testing.T, at, cut uint16, insert string) {
		whole := pair.PEM()
		from := min(int(at), len(whole))
		data := bytes.Join([][]byte{whole[:from], whole[min(from+int(cut), len(whole)):]}, []byte(insert))
		v := validate(source{path: "/p"}, source{path: "/p"}, data, data)
		switch _, err := tls.X509KeyPair(data, data); {
		case (err == nil) != (v.err == nil) || (v.leaf == nil) != (v.err != nil):
			t.Errorf("we say %v, crypto/tls says %v", v.err, err)
		case err == nil:
		case !errors.Is(v.err, ErrCertificateInvalid) && !errors.Is(v.err, ErrKeyMismatch):
			t.Errorf("an error of no kind: %v", v.err)
		case strings.Contains(v.err.Error(), string(pair.Key[45:60])):
			t.Errorf("the error quotes the key: %v", v.err)
		}
	})
}
