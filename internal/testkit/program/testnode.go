package program

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// A testNode is one case's node, and how the program is run on it.
type testNode struct {
	*fixture.Node
	t     *testing.T
	flags []string
	env   []string
	user  *syscall.Credential
	// clientsetKubeconfig is the kubeconfig for the clientset, if that cannot use the node's.
	clientsetKubeconfig string
	// stricter is set where the clientset authenticates, but the program is meant to fail.
	stricter bool
	// noReview is set where a real server's admission refuses the clientset's review.
	noReview bool
	// clientAuth says whether a front end asks for a certificate.
	clientAuth tls.ClientAuthType
}

// RunCases checks each known state of a node against c, and requires a full clientset
// to agree with the verdict.
func RunCases(t *testing.T, binary string, c fixture.Cluster) {
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			n := newTestNode(t, c, tc)
			before := n.contents()
			check := n.command(binary, "check", "--output=json")
			report := check.Go().Report()
			tc.verify(t, report)
			check.Exits(map[bool]int{true: 0, false: 1}[tc.reason == probe.Ready])
			if n.contents() != before {
				t.Error("the node's files have changed")
			}

			if n.noReview {
				return
			}
			who, err := fixture.WhoAmI(t.Context(), cmp.Or(n.clientsetKubeconfig, n.Path(n.Kubeconfig)))
			if (err == nil) != (report.Ready || n.stricter) || (report.Ready && who != report.Identity.Username) {
				t.Errorf("a clientset disagrees: it is %q, with the error %v", who, err)
			}
		})
	}
}

func newTestNode(t *testing.T, c fixture.Cluster, tc nodeCase) *testNode {
	n := &testNode{Node: fixture.NewNode(t, c), t: t}
	n.flags = []string{"--host-root", n.Root}
	n.Join()
	tc.change(n)
	return n
}

func (n *testNode) command(binary string, args ...string) *Process {
	p := Command(n.t, binary, append(args, n.flags...)...)
	p.Env, p.SysProcAttr = append(p.Env, n.env...), &syscall.SysProcAttr{Credential: n.user}
	return p
}

func (tc nodeCase) verify(t *testing.T, r probe.Report) {
	t.Helper()
	if r.Reason != tc.reason || r.Ready != (tc.reason == probe.Ready) {
		t.Errorf("the reason is %s and ready is %t, want %s", r.Reason, r.Ready, tc.reason)
	}
	if r.Ready == (r.Hint != "") || r.Ready == r.VerifiedAt.IsZero() {
		t.Error("want a hint exactly when not ready, and verifiedAt exactly when ready")
	}
	var warnings probe.Reason
	texts := []string{r.Message, r.Hint}
	for _, w := range r.Warnings {
		warnings += w.Reason
		texts = append(texts, w.Hint)
		if w.Message == "" || w.Hint == "" {
			t.Errorf("%s lacks a message or a hint", w.Reason)
		}
	}
	if warnings != tc.warning {
		t.Errorf("the warnings are %q, want %q", warnings, tc.warning)
	}
	text := strings.Join(texts, "\n")
	fixture.Contains(t, text, tc.shows...)
	for _, part := range tc.hides {
		if strings.Contains(text, part) {
			t.Errorf("do not want %q in:\n%s", part, text)
		}
	}
}

// contents lists every entry with its mode, size and time.
func (n *testNode) contents() (list string) {
	fixture.Must(n.t, filepath.WalkDir(n.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			list += fmt.Sprintln(path, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return list
}

// onHost names the files by their own paths, without a host root.
func (n *testNode) onHost() {
	n.flags = []string{"--kubeconfig", n.Path(n.Kubeconfig), "--cert-dir", n.Path(fixture.CertDir)}
}

func (n *testNode) withoutPKI() *testNode {
	n.Remove(fixture.CertDir)
	return n
}

func (n *testNode) setServer(server string) {
	n.Server.Server = server
	n.WriteKubeconfig()
}

// inPod empties the kubeconfig, and offers every fallback that client-go knows.
func (n *testNode) inPod() {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	n.Write(account+"/token", []byte(n.Token))
	n.Write(account+"/ca.crt", n.CA.Cert)
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(n.URL, "https://"))
	working := n.Write("/.kube/config", n.Render(n.User))
	n.env = []string{
		"KUBERNETES_SERVICE_HOST=" + host,
		"KUBERNETES_SERVICE_PORT=" + port,
		"KUBERNETES_MASTER=" + n.URL,
		"KUBECONFIG=" + working,
		"HOME=" + n.Root,
	}
	n.Write(fixture.Kubeconfig, nil)
}

// unprivileged runs the program as a user who may not read the kubeconfig.
func (n *testNode) unprivileged() {
	if os.Geteuid() != 0 {
		fixture.Must(n.t, os.Chmod(n.Path(fixture.Kubeconfig), 0o200))
		return
	}
	fixture.Must(n.t, os.Chmod(filepath.Dir(n.Root), 0o755))
	fixture.Must(n.t, os.Chmod(n.Root, 0o755))
	n.user, n.stricter = &syscall.Credential{Uid: 65534, Gid: 65534}, true
}

func (n *testNode) tunnel() string { return Tunnel(n.t, n.URL) }

// Tunnel returns the URL of a proxy that connects every caller to server.
func Tunnel(tb testing.TB, server string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := new(net.Dialer).DialContext(r.Context(), "tcp", strings.TrimPrefix(server, "https://"))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		caller, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
		relay := func(to, from net.Conn) {
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}
		go relay(caller, upstream)
		relay(upstream, caller)
	}))
	tb.Cleanup(proxy.Close)
	return proxy.URL
}

// forward passes requests on to the server, with its own certificate or with none.
func (n *testNode) forward(own *testca.Pair) http.Handler {
	upstream, err := url.Parse(n.URL)
	fixture.Must(n.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(n.CA.Leaf)
	if own != nil {
		config.Certificates = []tls.Certificate{own.TLS()}
	}
	handler := httputil.NewSingleHostReverseProxy(upstream)
	handler.Transport = &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	return handler
}

func withToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer "+token)
		next.ServeHTTP(w, r)
	})
}

func onlyHTTP2(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}

// frontEnd returns the URL of a server that terminates TLS with a certificate of the cluster's.
func (n *testNode) frontEnd(handler http.Handler) string {
	proxy := httptest.NewUnstartedServer(handler)
	proxy.EnableHTTP2 = true
	serving := n.CA.Issue(testca.Spec{Name: "proxy", Hosts: []string{"127.0.0.1"}})
	proxy.TLS = &tls.Config{Certificates: []tls.Certificate{serving.TLS()}, ClientAuth: n.clientAuth}
	proxy.StartTLS()
	n.t.Cleanup(proxy.Close)
	return proxy.URL
}

// FreeAddress returns a loopback address at which nothing listens.
func FreeAddress() string {
	server := standin.Start()
	server.Stop()
	return strings.TrimPrefix(server.URL, "https://")
}
