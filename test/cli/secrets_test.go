package cli

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// escapes clear a screen, set a title, start a false line and reverse the text.
// client-go can write only the first few into a kubeconfig.
const (
	writable = "\x1b[2J\x1b]0;x\a\r\n[+]forged ok\u202e"
	escapes  = writable + "\u009b\x7f"
)

// A leak is a node whose secrets are about to go down one error path.
type leak struct {
	*fixture.Node
	server *standin.Server
	token  string // short and plain, so that no pattern catches it by its shape
	pair   testca.Pair
}

func (l leak) key() string { return base64.StdEncoding.EncodeToString(l.pair.Key) }

// user writes a kubeconfig whose user is the given YAML.
func (l leak) user(yaml string) {
	head, _, _ := bytes.Cut(l.Render(l.User), []byte("users:"))
	l.Write(fixture.Kubeconfig, fmt.Appendf(head, "users:\n- name: default-auth\n  user:\n    %s\n", yaml))
}

// answer makes the server reply with the token and the escapes in place of %s.
func (l leak) answer(code int, body string) {
	l.Use(clientcmdapi.AuthInfo{Token: l.token})
	l.server.Fail(func(w http.ResponseWriter, _ *http.Request) {
		text, _ := json.Marshal(l.token + escapes)
		w.Header().Set("Warning", `299 - "`+l.token+`"`)
		w.Header().Set("Location", "/"+l.token)
		w.WriteHeader(code)
		_, _ = w.Write([]byte(strings.ReplaceAll(body, "%s", string(text))))
	})
}

func (l leak) plugin(stdout, stderr string, status int) {
	l.UsePlugin(fmt.Sprintf("cat %s; cat %s >&2; exit %d", l.Write("/stdout", []byte(stdout)), l.Write("/stderr", []byte(stderr)), status))
}

var leaks = map[string]struct {
	reason probe.Reason
	spoil  func(leak)
}{
	"YAML syntax":          {probe.KubeconfigInvalid, func(l leak) { l.user(`token: "` + l.token) }},
	"YAML alias":           {probe.KubeconfigInvalid, func(l leak) { l.user("token: *" + l.token) }},
	"YAML tag":             {probe.KubeconfigInvalid, func(l leak) { l.user("token: !!int " + l.token) }},
	"YAML key":             {probe.KubeconfigInvalid, func(l leak) { l.user("? [" + l.token + "]\n    : x") }},
	"wrong type":           {probe.KubeconfigInvalid, func(l leak) { l.user("token: [" + l.token + "]") }},
	"duplicate user":       {probe.KubeconfigInvalid, func(l leak) { l.user("token: " + l.token + "\n- name: default-auth\n  user: {token: " + l.token + "}") }},
	"broken base64":        {probe.KubeconfigInvalid, func(l leak) { l.user("client-key-data: " + l.key() + "!") }},
	"key as a path":        {probe.KubeconfigInvalid, func(l leak) { l.user("client-certificate: /c\n    client-key: " + l.key()) }},
	"token as a path":      {probe.NoCredentials, func(l leak) { l.user("tokenFile: " + l.token) }},
	"long token as a path": {probe.NoCredentials, func(l leak) { l.user("tokenFile: " + strings.Repeat(l.token, 30) + "/" + l.token) }},
	"token as kind":        {probe.KubeconfigInvalid, func(l leak) { l.Write(fixture.Kubeconfig, []byte("kind: "+l.token)) }},
	"token as a file":      {probe.KubeconfigInvalid, func(l leak) { l.Write(fixture.Kubeconfig, []byte(l.token)) }},
	"key as a file":        {probe.KubeconfigInvalid, func(l leak) { l.Write(fixture.Kubeconfig, l.pair.Key) }},
	"token of 2 lines":     {probe.KubeconfigInvalid, func(l leak) { l.Use(clientcmdapi.AuthInfo{Token: l.token + writable}) }},
	"two methods":          {probe.KubeconfigInvalid, func(l leak) { l.Use(clientcmdapi.AuthInfo{Token: l.token, Username: "me", Password: l.token}) }},
	"context's name":       {probe.KubeconfigInvalid, func(l leak) { l.Write(fixture.Kubeconfig, fmt.Appendf(nil, "current-context: %q", escapes)) }},
	"bad server": {probe.KubeconfigInvalid, func(l leak) {
		l.Server.Server = "https://me:" + l.token + "@" + writable
		l.WriteKubeconfig()
	}},
	"bad proxy": {probe.KubeconfigInvalid, func(l leak) {
		l.Server.ProxyURL = "ftp://me:" + l.token + "@127.0.0.1"
		l.WriteKubeconfig()
	}},
	"password in the server's URL": {probe.ServerUnreachable, func(l leak) {
		l.server.Stop()
		l.Server.Server = strings.Replace(l.URL, "//", "//me:"+l.token+"@", 1) + "/?t=" + l.token
		l.WriteKubeconfig()
	}},
	"key as the CA": {probe.CAInvalid, func(l leak) {
		l.Server.CertificateAuthorityData = l.pair.Key
		l.WriteKubeconfig()
	}},
	"server's name": {probe.ServerUntrusted, func(l leak) {
		l.Server.TLSServerName = writable
		l.WriteKubeconfig()
	}},
	"key alone":   {probe.CertificateInvalid, func(l leak) { l.Write(fixture.Link, l.pair.Key) }},
	"key cut off": {probe.CertificateInvalid, func(l leak) { l.Write(fixture.Link, l.pair.PEM()[:len(l.pair.PEM())-40]) }},
	"key in the type": {probe.CertificateInvalid, func(l leak) {
		l.Write(fixture.Link, []byte("-----BEGIN "+l.token+"-----\nAAAA\n-----END "+l.token+"-----\n"))
	}},
	"wrong key":       {probe.KeyMismatch, func(l leak) { l.Write(fixture.Link, append(l.Good().Cert, l.pair.Key...)) }},
	"link's target":   {probe.SymlinkBroken, func(l leak) { l.Symlink("/"+escapes+"\xff", fixture.Link) }},
	"subject":         {probe.IdentityMismatch, func(l leak) { l.Install(l.CA.Issue(testca.Spec{Name: escapes, Groups: []string{escapes}})) }},
	"issuer":          {probe.Unauthorized, func(l leak) { l.Install(testca.New(escapes).Issue(testca.Node(escapes))) }},
	"expired subject": {probe.CertificateExpired, func(l leak) { l.Install(l.CA.Issue(testca.Node(escapes).Valid(-2*time.Hour, -time.Hour))) }},
	"401":             {probe.Unauthorized, func(l leak) { l.answer(401, `{"message":%s}`) }},
	"403":             {probe.IdentityUnverified, func(l leak) { l.answer(403, `{"status":"Failure","message":%s}`) }},
	"500":             {probe.ServerError, func(l leak) { l.answer(500, `{"message":%s}`) }},
	"502 page":        {probe.ServerError, func(l leak) { l.answer(502, `<html>%s`) }},
	"redirect":        {probe.ServerError, func(l leak) { l.answer(307, `%s`) }},
	"wrong kind":      {probe.ServerError, func(l leak) { l.answer(200, `{"kind":%s}`) }},
	"user's name": {probe.IdentityMismatch, func(l leak) {
		l.answer(201, `{"kind":"SelfSubjectReview","status":{"userInfo":{"username":%s,"groups":[%s]}}}`)
	}},
	"not HTTP": {probe.ServerError, func(l leak) {
		l.Use(clientcmdapi.AuthInfo{Token: l.token})
		l.server.Fail(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write([]byte(l.token + escapes + "\r\n\r\n"))
			_ = conn.Close()
		})
	}},
	"bootstrap is forbidden": {probe.CertificateMissing, func(l leak) {
		user := l.User
		l.answer(403, `{"status":"Failure","message":%s}`)
		l.Use(user)
		l.Remove(fixture.Link)
		l.WriteBootstrap(l.token)
	}},
	"signing request": {probe.CertificateMissing, func(l leak) {
		l.Remove(fixture.Link)
		l.WriteBootstrap(l.BootstrapToken)
		l.server.Change(func(s *standin.State) {
			s.SigningRequests = []standin.SigningRequest{{Name: escapes, Node: fixture.NodeName, Requester: l.BootstrapToken + escapes}}
		})
	}},
	"plugin prints a bare token": {probe.CredentialPluginFailed, func(l leak) { l.plugin(l.token, "", 0) }},
	"plugin fails after a token": {probe.CredentialPluginFailed, func(l leak) { l.plugin(`{"token": "`+l.token+`"}`, escapes+" "+l.token, 1) }},
	"plugin's earlier lines":     {probe.CredentialPluginFailed, func(l leak) { l.plugin("", l.token+"\nfailed", 1) }},
	"plugin logs a header":       {probe.CredentialPluginFailed, func(l leak) { l.plugin("", "Authorization: Bearer "+l.token, 1) }},
	"plugin logs a URL":          {probe.CredentialPluginFailed, func(l leak) { l.plugin("", "no route to http://me:"+l.token+"@proxy", 1) }},
	"plugin logs a key":          {probe.CredentialPluginFailed, func(l leak) { l.plugin("", fmt.Sprintf("%q", l.pair.Key), 1) }},
	"plugin logs an encoded key": {probe.CredentialPluginFailed, func(l leak) { l.plugin("", "key "+l.key(), 1) }},
	"plugin logs its settings": {probe.CredentialPluginFailed, func(l leak) {
		l.UsePlugin(`echo "bad $API_SECRET" >&2; exit 1`)
		l.User.Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "API_SECRET", Value: l.token}}
		l.WriteKubeconfig()
	}},
	"plugin gives a key alone": {probe.CredentialPluginFailed, func(l leak) {
		l.plugin(fmt.Sprintf(`{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":{"clientKeyData":%q}}`, l.pair.Key), "", 0)
	}},
	"plugin's token comes back": {probe.ServerError, func(l leak) {
		l.answer(500, `{"message":%s}`)
		l.UsePlugin(fixture.PrintToken(l.token))
	}},
}

func TestNoSecretOrEscapeReachesAnyOutput(t *testing.T) {
	t.Parallel()
	for name, tc := range leaks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, server := fixture.StandIn(t)
			l := leak{n, server, "t" + strings.ToLower(rand.Text()[:11]), n.Join()}
			tc.spoil(l)

			flags := []string{"--kubeconfig", n.Path(fixture.Kubeconfig), "--cert-dir", n.Path(fixture.CertDir), "--node-name=node-1", "--log-level=debug"}
			start := func(args ...string) *program.Process {
				return program.Command(t, binary, append(args, flags...)...).Go()
			}
			sidecar := program.Serve(t, binary, flags...)
			runs := []*program.Process{
				start("check"), start("check", "--output=json"), start("check", "--output=line"),
				start("wait", "--timeout=100ms", "--output=json", "--log-format=json"), sidecar.Process,
			}
			sidecar.Becomes(tc.reason)
			outputs := []string{sidecar.Answers("/readyz", 503), sidecar.Answers("/status", 200), sidecar.Answers("/metrics", 200)}
			sidecar.Signal(syscall.SIGTERM)
			for i, p := range runs {
				p.Exits([]int{1, 1, 1, 124, 0}[i])
				outputs = append(outputs, p.Out.String(), p.Log.String())
			}
			output := strings.Join(outputs, "")

			keyLine := strings.Split(string(l.pair.Key), "\n")[1]
			for _, secret := range []string{l.token, n.BootstrapToken, keyLine[16:32], l.key()[64:84], "\n[+]forged", `\u001b`} {
				if strings.Contains(output, secret) {
					t.Errorf("found %q", secret)
				}
			}
			if i := strings.IndexFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) || r == unicode.ReplacementChar }); i >= 0 {
				t.Errorf("found a control character: %q", output[i:min(i+20, len(output))])
			}
		})
	}
}
