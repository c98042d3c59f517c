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

const (
	// kubeconfigEscapes are control characters that client-go can write into a kubeconfig. On a terminal they clear
	// the screen, set the title, start a false line and reverse the text.
	kubeconfigEscapes = "\x1b[2J\x1b]0;x\a\r\n[+]forged ok\u202e"
	// escapes also has the control characters that client-go cannot write.
	escapes = kubeconfigEscapes + "\u009b\x7f"
)

// A secretNode is a joined node, with a token and a private key that must appear in no output.
type secretNode struct {
	*fixture.Node
	server *standin.Server
	// The token is short and plain, so that the program cannot recognize it as a secret by its shape.
	token string
	pair  testca.Pair
}

func (n secretNode) encodedKey() string { return base64.StdEncoding.EncodeToString(n.pair.Key) }

// writeUser writes a kubeconfig whose user is the given YAML.
func (n secretNode) writeUser(yaml string) {
	head, _, _ := bytes.Cut(n.Render(n.User), []byte("users:"))
	n.Write(fixture.Kubeconfig, fmt.Appendf(head, "users:\n- name: default-auth\n  user:\n    %s\n", yaml))
}

// replyWithToken makes the node use its token, and makes the server repeat that token in its reply: in two headers,
// and with the escapes in place of each %s in body.
func (n secretNode) replyWithToken(code int, body string) {
	n.Use(clientcmdapi.AuthInfo{Token: n.token})
	n.server.Fail(func(w http.ResponseWriter, _ *http.Request) {
		text, _ := json.Marshal(n.token + escapes)
		w.Header().Set("Warning", `299 - "`+n.token+`"`)
		w.Header().Set("Location", "/"+n.token)
		w.WriteHeader(code)
		_, _ = w.Write([]byte(strings.ReplaceAll(body, "%s", string(text))))
	})
}

// usePluginOutput gives the node an exec plugin that prints the two texts and exits with status.
func (n secretNode) usePluginOutput(stdout, stderr string, status int) {
	stdoutFile := n.Write("/stdout", []byte(stdout))
	stderrFile := n.Write("/stderr", []byte(stderr))
	n.UsePlugin(fmt.Sprintf("cat %s; cat %s >&2; exit %d", stdoutFile, stderrFile, status))
}

// faultsWithSecrets are faults whose error message could repeat a secret or a control character.
var faultsWithSecrets = map[string]struct {
	reason     probe.Reason
	causeFault func(secretNode)
}{
	"secret in a plugin's command": {probe.CredentialPluginFailed, func(n secretNode) {
		n.UsePlugin("")
		n.User.Exec.Command = "/no/such/login --client-secret=" + n.token
		n.WriteKubeconfig()
	}},
	"proxy's password in a plugin's error": {probe.CredentialPluginFailed, func(n secretNode) {
		proxy := "http://me:" + n.token + "/x@proxy:3128"
		n.usePluginOutput("", fmt.Sprintf("parse %q: invalid port %q", proxy, ":"+n.token), 1)
		n.User.Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "HTTPS_PROXY", Value: proxy}}
		n.WriteKubeconfig()
	}},
	"YAML syntax": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser(`token: "` + n.token)
	}},
	"YAML alias": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("token: *" + n.token)
	}},
	"YAML tag": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("token: !!int " + n.token)
	}},
	"YAML key": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("? [" + n.token + "]\n    : x")
	}},
	"wrong type": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("token: [" + n.token + "]")
	}},
	"duplicate user": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("token: " + n.token + "\n- name: default-auth\n  user: {token: " + n.token + "}")
	}},
	"broken base64": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("client-key-data: " + n.encodedKey() + "!")
	}},
	"key as a path": {probe.KubeconfigInvalid, func(n secretNode) {
		n.writeUser("client-certificate: /c\n    client-key: " + n.encodedKey())
	}},
	"token as a path": {probe.NoCredentials, func(n secretNode) {
		n.writeUser("tokenFile: " + n.token)
	}},
	"long token as a path": {probe.NoCredentials, func(n secretNode) {
		n.writeUser("tokenFile: " + strings.Repeat(n.token, 30) + "/" + n.token)
	}},
	"token as kind": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Write(fixture.Kubeconfig, []byte("kind: "+n.token))
	}},
	"token as a file": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Write(fixture.Kubeconfig, []byte(n.token))
	}},
	"key as a file": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Write(fixture.Kubeconfig, n.pair.Key)
	}},
	"token of 2 lines": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Use(clientcmdapi.AuthInfo{Token: n.token + kubeconfigEscapes})
	}},
	"two methods": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Use(clientcmdapi.AuthInfo{Token: n.token, Username: "me", Password: n.token})
	}},
	"context's name": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Write(fixture.Kubeconfig, fmt.Appendf(nil, "current-context: %q", escapes))
	}},
	"bad server": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Server.Server = "https://me:" + n.token + "@" + kubeconfigEscapes
		n.WriteKubeconfig()
	}},
	"bad proxy": {probe.KubeconfigInvalid, func(n secretNode) {
		n.Server.ProxyURL = "ftp://me:" + n.token + "@127.0.0.1"
		n.WriteKubeconfig()
	}},
	"password in the server's URL": {probe.ServerUnreachable, func(n secretNode) {
		n.server.Stop()
		n.Server.Server = strings.Replace(n.URL, "//", "//me:"+n.token+"@", 1) + "/?t=" + n.token
		n.WriteKubeconfig()
	}},
	"key as the CA": {probe.CAInvalid, func(n secretNode) {
		n.Server.CertificateAuthorityData = n.pair.Key
		n.WriteKubeconfig()
	}},
	"server's name": {probe.ServerUntrusted, func(n secretNode) {
		n.Server.TLSServerName = kubeconfigEscapes
		n.WriteKubeconfig()
	}},
	"key alone": {probe.CertificateInvalid, func(n secretNode) {
		n.Write(fixture.Link, n.pair.Key)
	}},
	"key cut off": {probe.CertificateInvalid, func(n secretNode) {
		n.Write(fixture.Link, n.pair.PEM()[:len(n.pair.PEM())-40])
	}},
	"key in the type": {probe.CertificateInvalid, func(n secretNode) {
		n.Write(fixture.Link, []byte("-----BEGIN "+n.token+"-----\nAAAA\n-----END "+n.token+"-----\n"))
	}},
	"wrong key": {probe.KeyMismatch, func(n secretNode) {
		n.Write(fixture.Link, append(n.Good().Cert, n.pair.Key...))
	}},
	"link's target": {probe.SymlinkBroken, func(n secretNode) {
		n.Symlink("/"+escapes+"\xff", fixture.Link)
	}},
	"subject": {probe.IdentityMismatch, func(n secretNode) {
		n.Install(n.CA.Issue(testca.Spec{Name: escapes, Groups: []string{escapes}}))
	}},
	"issuer": {probe.Unauthorized, func(n secretNode) {
		n.Install(testca.New(escapes).Issue(testca.Node(escapes)))
	}},
	"expired subject": {probe.CertificateExpired, func(n secretNode) {
		n.Install(n.CA.Issue(testca.Node(escapes).Valid(-2*time.Hour, -time.Hour)))
	}},
	"401": {probe.Unauthorized, func(n secretNode) {
		n.replyWithToken(401, `{"message":%s}`)
	}},
	"403": {probe.IdentityUnverified, func(n secretNode) {
		n.replyWithToken(403, `{"status":"Failure","message":%s}`)
	}},
	"500": {probe.ServerError, func(n secretNode) {
		n.replyWithToken(500, `{"message":%s}`)
	}},
	"502 page": {probe.ServerError, func(n secretNode) {
		n.replyWithToken(502, `<html>%s`)
	}},
	"redirect": {probe.ServerError, func(n secretNode) {
		n.replyWithToken(307, `%s`)
	}},
	"wrong kind": {probe.ServerError, func(n secretNode) {
		n.replyWithToken(200, `{"kind":%s}`)
	}},
	"user's name": {probe.IdentityMismatch, func(n secretNode) {
		n.replyWithToken(201, `{"kind":"SelfSubjectReview","status":{"userInfo":{"username":%s,"groups":[%s]}}}`)
	}},
	"not HTTP": {probe.ServerError, func(n secretNode) {
		n.Use(clientcmdapi.AuthInfo{Token: n.token})
		n.server.Fail(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write([]byte(n.token + escapes + "\r\n\r\n"))
			_ = conn.Close()
		})
	}},
	"bootstrap is forbidden": {probe.CertificateMissing, func(n secretNode) {
		user := n.User
		n.replyWithToken(403, `{"status":"Failure","message":%s}`)
		n.Use(user)
		n.Remove(fixture.Link)
		n.WriteBootstrap(n.token)
	}},
	"signing request": {probe.CertificateMissing, func(n secretNode) {
		n.Remove(fixture.Link)
		n.WriteBootstrap(n.BootstrapToken)
		n.server.Change(func(s *standin.State) {
			s.SigningRequests = []standin.SigningRequest{
				{Name: escapes, Node: fixture.NodeName, Requester: n.BootstrapToken + escapes},
			}
		})
	}},
	"plugin prints a bare token": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput(n.token, "", 0)
	}},
	"plugin fails after a token": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput(`{"token": "`+n.token+`"}`, escapes+" "+n.token, 1)
	}},
	"plugin's earlier lines": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput("", n.token+"\nfailed", 1)
	}},
	"plugin logs a header": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput("", "Authorization: Bearer "+n.token, 1)
	}},
	"plugin logs a URL": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput("", "no route to http://me:"+n.token+"@proxy", 1)
	}},
	"plugin logs a key": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput("", fmt.Sprintf("%q", n.pair.Key), 1)
	}},
	"plugin logs an encoded key": {probe.CredentialPluginFailed, func(n secretNode) {
		n.usePluginOutput("", "key "+n.encodedKey(), 1)
	}},
	"plugin logs its settings": {probe.CredentialPluginFailed, func(n secretNode) {
		n.UsePlugin(`echo "bad $API_SECRET" >&2; exit 1`)
		n.User.Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "API_SECRET", Value: n.token}}
		n.WriteKubeconfig()
	}},
	"plugin gives a key alone": {probe.CredentialPluginFailed, func(n secretNode) {
		const credential = `{"apiVersion":"client.authentication.k8s.io/v1beta1","kind":"ExecCredential","status":%s}`
		status := fmt.Sprintf(`{"clientKeyData":%q}`, n.pair.Key)
		n.usePluginOutput(fmt.Sprintf(credential, status), "", 0)
	}},
	"plugin's token comes back": {probe.ServerError, func(n secretNode) {
		n.replyWithToken(500, `{"message":%s}`)
		n.UsePlugin(fixture.PrintToken(n.token))
	}},
}

func TestNoSecretOrEscapeReachesAnyOutput(t *testing.T) {
	t.Parallel()
	for name, tc := range faultsWithSecrets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, server := fixture.StandIn(t)
			token := "t" + strings.ToLower(rand.Text()[:11])
			n := secretNode{Node: node, server: server, token: token, pair: node.Join()}
			tc.causeFault(n)

			flags := []string{
				"--kubeconfig", n.Path(fixture.Kubeconfig),
				"--cert-dir", n.Path(fixture.CertDir),
				"--node-name=node-1",
				"--log-level=debug",
			}
			start := func(args ...string) *program.Process {
				return program.Command(t, binary, append(args, flags...)...).Go()
			}
			sidecar := program.Serve(t, binary, flags...)
			runs := []*program.Process{
				start("check"), start("check", "--output=json"), start("check", "--output=line"),
				start("wait", "--timeout=100ms", "--output=json", "--log-format=json"), sidecar.Process,
			}
			sidecar.Becomes(tc.reason)
			outputs := []string{
				sidecar.Answers("/readyz", 503),
				sidecar.Answers("/status", 200),
				sidecar.Answers("/metrics", 200),
			}
			sidecar.Signal(syscall.SIGTERM)
			for i, p := range runs {
				p.Exits([]int{1, 1, 1, 124, 0}[i])
				outputs = append(outputs, p.Out.String(), p.Log.String())
			}
			output := strings.Join(outputs, "")

			keyLine := strings.Split(string(n.pair.Key), "\n")[1]
			secrets := []string{n.token, n.BootstrapToken, keyLine[16:32], n.encodedKey()[64:84]}
			for _, unwanted := range append(secrets, "\n[+]forged", `\u001b`) {
				if strings.Contains(output, unwanted) {
					t.Errorf("found %q", unwanted)
				}
			}
			if i := strings.IndexFunc(output, isUnprintable); i >= 0 {
				t.Errorf("found a control character: %q", output[i:min(i+20, len(output))])
			}
		})
	}
}

// isUnprintable reports whether r is a control character other than a newline, or stands for invalid UTF-8.
func isUnprintable(r rune) bool {
	return (r != '\n' && !unicode.IsPrint(r)) || r == unicode.ReplacementChar
}
