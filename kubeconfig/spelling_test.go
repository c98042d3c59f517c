package kubeconfig_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// A spelling is one way to save a file. If client-go rejects it, cause is what
// our message must say.
type spelling struct {
	name, cause string
	save        func(string) string
}

func replace(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
func prefix(text string) func(string) string      { return func(s string) string { return text + s } }
func suffix(text string) func(string) string      { return func(s string) string { return s + text } }
func instead(text string) func(string) string     { return func(string) string { return text } }

func cutAt(text string) func(string) string {
	return func(s string) string {
		head, _, _ := strings.Cut(s, text)
		return head
	}
}

func asUTF16(s string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+s)))
	return string(data)
}

func asJSON(s string) string {
	data, _ := yaml.YAMLToJSON([]byte(s))
	return string(data)
}

// agree requires the loader and a full clientset to give the expected verdict.
func agree(t *testing.T, n *fixture.Node, cause string) {
	t.Helper()
	snapshot := (&kubeconfig.Loader{HostRoot: n.Root}).Load()
	err := snapshot.Err
	if err == nil {
		err = snapshot.Client.Err
	}
	if err == nil {
		_, err = fixture.WhoIs(t.Context(), snapshot.Config)
	}
	_, theirs := fixture.WhoAmI(t.Context(), n.Path(fixture.Kubeconfig))
	if (theirs == nil) != (cause == "") || (err == nil) != (cause == "") {
		t.Fatalf("we say %v, client-go says %v, and the test expects %q", err, theirs, cause)
	}
	if err != nil {
		fixture.Contains(t, err.Error(), cause)
	}
}

func TestKubeconfigSpellings(t *testing.T) {
	n, _ := fixture.StandIn(t)
	n.Join()
	clean, link := string(n.Render(n.User)), n.Path(fixture.Link)
	ca := base64.StdEncoding.EncodeToString(n.CA.Cert)
	for _, s := range []spelling{
		{"CRLF", "", replace("\n", "\r\n")},
		{"CR", "", replace("\n", "\r")},
		{"byte-order mark", "", prefix("\uFEFF")},
		{"UTF-16", "", asUTF16},
		{"no final line end", "", strings.TrimSpace},
		{"trailing spaces and blank lines", "", replace("\n", "  \n\n")},
		{"comments", "", replace("\n", " # ünïcode\n# kind: Other\n")},
		{"document marker", "", prefix("---\n")},
		{"second document", "", suffix("---\nkind: Other\n")},
		{"JSON", "", asJSON},
		{"JSON with a byte-order mark", "", func(s string) string { return "\uFEFF" + asJSON(s) }},
		{"no kind or apiVersion", "", replace("apiVersion: v1\n", "", "kind: Config\n", "")},
		{"unknown field", "", suffix("colour: blue\n")},
		{"quoted path", "", replace(link, `"`+link+`"`)},
		{"relative path", "", replace(link, "../../var/lib/kubelet/pki/./kubelet-client-current.pem")},
		{"anchor", "", replace("client-certificate: ", "client-certificate: &pem ", "client-key: "+link, "client-key: *pem")},
		{"wrapped base64", "", replace(ca, "|\n      "+ca[:64]+"\n      "+ca[64:])},
		{"server with a slash", "", replace(n.URL, n.URL+"/")},
		{"scheme in capitals", "", replace("https://", "HTTPS://")},
		{"a second, broken context", "",
			replace("contexts:\n", "contexts:\n- {name: other, context: {cluster: gone, user: gone}}\n")},

		{"blank", "is empty", instead(" \n\n")},
		{"only comments", "no current-context", instead("# to be filled in\n")},
		{"zeroed", "zero bytes", instead(strings.Repeat("\x00", 4096))},
		{"tabs", "tabs", replace("\n    ", "\n\t")},
		{"Latin-1", "not valid YAML", prefix("# caf\xe9\n")},
		{"terminal colours", "not valid YAML", prefix("\x1b[0m")},
		{"unclosed quote", "line ", replace("server: ", `server: "`)},
		{"JSON truncated", "not valid YAML", func(s string) string { return asJSON(s)[:100] }},
		{"truncated in the CA", "base64", cutAt(ca[101:])},
		{"truncated before the users", `user "default-auth"`, cutAt("users:")},
		{"truncated before the key", "no client-key", cutAt("    client-key")},
		{"base64 folded with spaces", "base64", replace(ca, ca[:64]+" "+ca[64:])},
		{"base64 twice", "base64 twice", replace(ca, base64.StdEncoding.EncodeToString([]byte(ca)))},
		{"all in base64", "not a YAML or JSON mapping", instead(base64.StdEncoding.EncodeToString([]byte(clean)))},
		{"data in place of a path", "where the name of a file belongs", replace("authority-data", "authority")},
		{"path and data", "both client-key and client-key-data", suffix("    client-key-data: AAAA\n")},
		{"CA and insecure", "insecure-skip-tls-verify",
			replace("    server:", "    insecure-skip-tls-verify: true\n    server:")},
		{"quoted boolean", "insecure-skip-tls-verify",
			replace("    server:", "    insecure-skip-tls-verify: 'no'\n    server:")},
		{"misspelt current-context", `current-context "other"`,
			replace("current-context: default-context", "current-context: other")},
		{"misspelt cluster", `cluster "other"`, replace("cluster: default-cluster", "cluster: other")},
		{"two users of one name", `two users named "default-auth"`, suffix("- {name: default-auth, user: {}}\n")},
		{"other apiVersion", "apiVersion", replace("apiVersion: v1", "apiVersion: v2")},
		{"kind in lower case", "kind other than Config", replace("kind: Config", "kind: config")},
		{"kind in capitals", "kind other than Config", replace("kind: Config", "kind: CONFIG")},
		{"another kind", "another kind of document", instead("apiVersion: v1\nkind: Pod\n")},
		{"auth-provider", "auth-provider", suffix("    auth-provider: {name: gcp}\n")},
		{"old plugin", "v1alpha1",
			suffix("    exec: {apiVersion: client.authentication.k8s.io/v1alpha1, command: x, interactiveMode: Never}\n")},
		{"plugin without interactiveMode", "interactiveMode",
			suffix("    exec: {apiVersion: client.authentication.k8s.io/v1, command: x}\n")},
	} {
		t.Run(s.name, func(t *testing.T) {
			n.Write(fixture.Kubeconfig, []byte(s.save(clean)))
			agree(t, n, s.cause)
		})
	}
}

func TestPEMSpellings(t *testing.T) {
	n, _ := fixture.StandIn(t)
	pair := n.Join()
	cert, key := string(pair.Cert), string(pair.Key)
	block := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	pkcs8, err := x509.MarshalPKCS8PrivateKey(pair.Signer)
	fixture.Must(t, err)
	for _, s := range []spelling{
		{"CRLF", "", replace("\n", "\r\n")},
		{"no final line end", "", strings.TrimSpace},
		{"trailing spaces", "", replace("\n", " \n")},
		{"text between the blocks", "", replace("-----BEGIN", "Bag Attributes\n    localKeyID: 01\n-----BEGIN")},
		{"key first", "", instead(key + cert)},
		{"CA last", "", suffix(string(n.CA.Cert))},
		{"EC parameters", "", replace(key, block("EC PARAMETERS", []byte{6, 0})+key)},
		{"PKCS #8", "", replace(key, block("PRIVATE KEY", pkcs8))},
		{"byte-order mark before a comment", "", prefix("\uFEFF# the kubelet's\n")},

		{"byte-order mark", "encoding", prefix("\uFEFF")},
		{"byte-order mark before a chain", "encoding", instead("\uFEFF" + cert + string(n.CA.Cert) + key)},
		{"byte-order mark before the key", "encoding", instead("\uFEFF" + key + cert)},
		{"UTF-16", "not PEM", asUTF16},
		{"CR", "line breaks", replace("\n", "\r")},
		{"line ends escaped", "line breaks", replace("\n", `\n`)},
		{"line ends as spaces", "line breaks", replace("\n", " ")},
		{"joined without a line end", "line break", instead(strings.TrimSpace(cert) + key)},
		{"indented", "indentation", func(s string) string { return "  " + strings.ReplaceAll(s, "\n", "\n  ") }},
		{"DER", "not PEM", instead(string(pair.Leaf.Raw))},
		{"base64", "base64", instead(base64.StdEncoding.EncodeToString(pair.PEM()))},
		{"zeroed", "zero bytes", instead(strings.Repeat("\x00", 1114))},
		{"truncated in the certificate", "truncated before the end of its certificate", instead(cert[:200])},
		{"truncated in the key", "truncated before the end of its private key", instead(cert + key[:100])},
		{"no key", "no private key", instead(cert)},
		{"no certificate", "no certificate", instead(key)},
		{"damaged base64", "not plain PEM", replace(cert, cert[:50]+"!"+cert[51:])},
		{"damaged certificate", "cannot be parsed", replace(cert, block("CERTIFICATE", pair.Leaf.Raw[:100]))},
		{"CA first", "order", prefix(string(n.CA.Cert))},
		{"encrypted key", "passphrase", replace(key, block("ENCRYPTED PRIVATE KEY", []byte("secret")))},
		{"OpenSSH key", "cannot be parsed", replace(key, block("OPENSSH PRIVATE KEY", []byte("secret")))},
		{"trusted certificate", "not plain PEM", replace(" CERTIFICATE", " TRUSTED CERTIFICATE")},
	} {
		t.Run(s.name, func(t *testing.T) {
			n.Write(fixture.Link, []byte(s.save(cert+key)))
			agree(t, n, s.cause)
		})
	}
}

func TestKeyTypes(t *testing.T) {
	n, _ := fixture.StandIn(t)
	n.Join()
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	keys := map[string]crypto.Signer{"RSA": rsaKey, "RSA in PKCS #1": rsaKey, "P-384": p384, "Ed25519": edKey}
	for name, key := range keys {
		t.Run(name, func(t *testing.T) {
			spec := testca.Node(fixture.NodeName)
			spec.Key = key
			pair := n.CA.Issue(spec)
			if strings.HasSuffix(name, "#1") {
				pair.Key = pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)})
			}
			n.Write(fixture.Link, pair.PEM())
			agree(t, n, "")
			n.Write(fixture.Link, slices.Concat(n.Good().Cert, pair.Key))
			agree(t, n, "does not belong")
		})
	}
}

// A reader can catch either file at any length.
func TestEveryPrefixIsRejectedWithAReason(t *testing.T) {
	n, _ := fixture.StandIn(t)
	pair := n.Join()
	loader := kubeconfig.Loader{HostRoot: n.Root}
	for path, whole := range map[string][]byte{fixture.Kubeconfig: n.Render(n.User), fixture.Link: pair.PEM()} {
		for size := range len(bytes.TrimSpace(whole)) {
			n.Write(path, whole[:size])
			if s := loader.Load(); s.Path != fixture.Kubeconfig || (s.Err == nil && s.Client.Err == nil) {
				t.Fatalf("%d bytes of %s: chose %q, with the error %v", size, path, s.Path, s.Err)
			}
		}
		n.Write(path, whole)
	}
}
