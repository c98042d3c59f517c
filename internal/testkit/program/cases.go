package program

import (
	"crypto/tls"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

const (
	day       = 24 * time.Hour
	olderPEM  = fixture.CertDir + "/kubelet-client-2020-01-01-00-00-00.pem"
	k3sAgent  = "/var/lib/rancher/k3s/agent"
	elsewhere = "/var/lib/kubelet/kubeconfig"
)

// A nodeCase changes one thing about a healthy kubeadm node, and says what the program must then report.
type nodeCase struct {
	name    string
	change  func(*testNode)
	reason  probe.Reason
	warning probe.Reason
	shows   []string // in the message or a hint
	hides   []string
}

var cases = []nodeCase{
	{name: "healthy", reason: probe.Ready, change: (*testNode).onHost},
	{
		name:   "healthy through the host root",
		reason: probe.Ready,
		change: func(n *testNode) {
			pem := n.Write(olderPEM, n.Good().PEM())
			user := clientcmdapi.AuthInfo{ClientCertificate: pem, ClientKey: pem}
			n.clientsetKubeconfig = n.Write("/oracle.conf", n.Render(user))
			n.Symlink(olderPEM, fixture.Link)
			n.Use(clientcmdapi.AuthInfo{ClientCertificate: fixture.Link, ClientKey: fixture.Link})
			n.Remove(n.Root)
		},
	},
	{
		name:   "no kubeconfig",
		reason: probe.KubeconfigMissing,
		shows:  []string{fixture.Kubeconfig},
		hides:  []string{k3sAgent},
		change: func(n *testNode) { n.Remove(fixture.Kubeconfig) },
	},
	{
		name:   "empty kubeconfig",
		reason: probe.KubeconfigInvalid,
		shows:  []string{"is empty"},
		change: func(n *testNode) { n.Write(fixture.Kubeconfig, nil) },
	},
	{
		name:   "empty kubeconfig with working credentials all around",
		reason: probe.KubeconfigInvalid,
		change: (*testNode).inPod,
	},
	{
		name:   "http server",
		reason: probe.KubeconfigInvalid,
		shows:  []string{"no credential would be sent"},
		change: func(n *testNode) { n.setServer(strings.Replace(n.URL, "https", "http", 1)) },
	},
	{
		name:   "server without a scheme",
		reason: probe.KubeconfigInvalid,
		shows:  []string{"no credential would be sent"},
		change: func(n *testNode) { n.setServer(strings.TrimPrefix(n.URL, "https://")) },
	},
	{
		name:   "server without a host",
		reason: probe.KubeconfigInvalid,
		shows:  []string{"with no host"},
		change: func(n *testNode) { n.setServer("https://:6443") },
	},
	{
		name:   "IPv6 server without brackets",
		reason: probe.KubeconfigInvalid,
		shows:  []string{"needs brackets"},
		change: func(n *testNode) { n.setServer("https://::1:6443") },
	},
	{
		name:   "server with an impossible port",
		reason: probe.KubeconfigInvalid,
		shows:  []string{"port"},
		change: func(n *testNode) { n.setServer("https://127.0.0.1:66443") },
	},
	{
		name:   "directory for a kubeconfig",
		reason: probe.NotAFile,
		shows:  []string{"mount made before the file existed"},
		change: func(n *testNode) {
			n.Remove(fixture.Kubeconfig)
			fixture.Must(n.t, os.Mkdir(n.Path(fixture.Kubeconfig), 0o755))
		},
	},
	{name: "no credentials", reason: probe.NoCredentials, change: func(n *testNode) { n.Use(clientcmdapi.AuthInfo{}) }},
	{
		name:   "CA file missing",
		reason: probe.CAInvalid,
		shows:  []string{"ca.crt"},
		change: func(n *testNode) {
			n.Server.CertificateAuthorityData, n.Server.CertificateAuthority = nil, "pki/ca.crt"
			n.WriteKubeconfig()
		},
	},
	{
		name:   "CA file empty",
		reason: probe.CAInvalid,
		shows:  []string{"is empty"},
		change: func(n *testNode) {
			n.Server.CertificateAuthorityData, n.Server.CertificateAuthority = nil, n.Write("/ca.crt", nil)
			n.WriteKubeconfig()
		},
	},
	{
		name:   "link not written yet",
		reason: probe.CertificateMissing,
		hides:  []string{"ln -s"},
		change: func(n *testNode) {
			n.Remove(fixture.Link)
			n.WriteBootstrap(n.BootstrapToken)
		},
	},
	{
		name:   "link lost, and no way to a new certificate",
		reason: probe.CertificateMissing,
		shows:  []string{"ln -sfn"},
		change: func(n *testNode) { n.Remove(fixture.Link) },
	},
	{
		name:   "link to an expired file beside a good one",
		reason: probe.CertificateExpired,
		shows:  []string{"ln -sfn"},
		change: func(n *testNode) { n.Symlink(n.Write(olderPEM, n.Dated(-2*day, -day).PEM()), fixture.Link) },
	},
	{
		name:   "wrong client-key beside a good link",
		reason: probe.CertificateMissing,
		shows:  []string{"no.key", "point the kubeconfig at the symlink"},
		hides:  []string{"ln -s"},
		change: func(n *testNode) {
			n.Use(clientcmdapi.AuthInfo{ClientCertificate: n.Path(fixture.Link), ClientKey: "no.key"})
		},
	},
	{
		name:   "directory for a CA",
		reason: probe.NotAFile,
		hides:  []string{"mv "},
		change: func(n *testNode) {
			n.Server.CertificateAuthorityData, n.Server.CertificateAuthority = nil, "."
			n.WriteKubeconfig()
		},
	},
	{
		name:   "wrong host root",
		reason: probe.KubeconfigMissing,
		shows:  []string{"host root", "/typo does not exist"},
		change: func(n *testNode) { n.flags, n.stricter = []string{"--host-root", n.Path("/typo")}, true },
	},
	{
		name:   "pki directory missing",
		reason: probe.CertificateMissing,
		shows:  []string{"in a container", "mount", "kubeadm token create"},
		change: func(n *testNode) { n.Remove(fixture.CertDir) },
	},
	{
		name:   "link's target gone",
		reason: probe.SymlinkBroken,
		shows:  []string{"/gone.pem"},
		hides:  []string{"beside"},
		change: func(n *testNode) { n.Symlink("/gone.pem", fixture.Link) },
	},
	{
		name:   "link's target outside the mount",
		reason: probe.SymlinkBroken,
		shows:  []string{"/unmounted" + olderPEM, "--host-root"},
		change: func(n *testNode) {
			n.Write(olderPEM, n.Good().PEM())
			n.Symlink("/unmounted"+olderPEM, fixture.Link)
		},
	},
	{
		name:   "empty pem",
		reason: probe.CertificateInvalid,
		shows:  []string{"is empty"},
		hides:  []string{"still valid"},
		change: func(n *testNode) { n.Write(fixture.Link, nil) },
	},
	{
		name:   "empty pem beside an older one",
		reason: probe.CertificateInvalid,
		shows:  []string{olderPEM + " is still valid", "ln -sfn"},
		change: func(n *testNode) {
			n.Write(fixture.Link, nil)
			n.Write(olderPEM, n.Good().PEM())
		},
	},
	{
		name:   "empty pem beside an expired one",
		reason: probe.CertificateInvalid,
		hides:  []string{olderPEM},
		change: func(n *testNode) {
			n.Write(fixture.Link, nil)
			n.Write(olderPEM, n.Dated(-2*day, -day).PEM())
		},
	},
	{
		name:   "empty pem beside an administrator's",
		reason: probe.CertificateInvalid,
		hides:  []string{olderPEM},
		change: func(n *testNode) {
			n.Write(fixture.Link, nil)
			n.Write(olderPEM, n.CA.Issue(testca.Spec{Name: "admin"}).PEM())
		},
	},
	{
		name:   "another certificate's key",
		reason: probe.KeyMismatch,
		shows:  []string{"/client.crt", "/client.key"},
		change: func(n *testNode) {
			n.Use(clientcmdapi.AuthInfo{
				ClientCertificate: n.Write("/client.crt", n.Good().Cert),
				ClientKey:         n.Write("/client.key", n.Good().Key),
			})
		},
	},
	{
		name:   "not root",
		reason: probe.PermissionDenied,
		shows:  []string{"uid ", "owner ", "mode 0"},
		change: (*testNode).unprivileged,
	},
	{
		name:   "expired",
		reason: probe.CertificateExpired,
		shows:  []string{"expired at 20", "kubeadm token create"},
		hides:  []string{"clock", ".bak"},
		change: func(n *testNode) { n.withoutPKI().Install(n.Dated(-2*day, -day)) },
	},
	{
		name:   "expired, with a bootstrap kubeconfig",
		reason: probe.CertificateExpired,
		shows:  []string{fixture.Bootstrap, "restart"},
		hides:  []string{"no bootstrap"},
		change: func(n *testNode) {
			n.Install(n.Dated(-2*day, -day))
			n.WriteBootstrap(n.BootstrapToken)
		},
	},
	{
		name:   "not yet valid",
		reason: probe.CertificateNotYetValid,
		shows:  []string{"clock"},
		change: func(n *testNode) { n.Install(n.Dated(2*time.Hour, day)) },
	},
	{
		name:   "earlier cluster's CA",
		reason: probe.Unauthorized,
		shows:  []string{"does not chain to the kubeconfig's CA"},
		change: func(n *testNode) { n.Install(n.Foreign()) },
	},
	{
		name:   "intermediate missing",
		reason: probe.Unauthorized,
		change: func(n *testNode) { n.Install(n.CA.Intermediate("middle").Issue(testca.Node(fixture.NodeName))) },
	},
	{
		name:   "intermediate included",
		reason: probe.Ready,
		change: func(n *testNode) {
			middle := n.CA.Intermediate("middle")
			pair := middle.Issue(testca.Node(fixture.NodeName))
			pair.Cert = slices.Concat(pair.Cert, middle.Cert)
			n.Install(pair)
		},
	},
	{
		name:   "separate client CA",
		reason: probe.Ready,
		change: func(n *testNode) { n.Install(n.ClientCA.Issue(testca.Node(fixture.NodeName))) },
	},
	{
		name:   "server's CA changed",
		reason: probe.ServerUntrusted,
		change: func(n *testNode) {
			n.Server.CertificateAuthorityData = testca.New("kubernetes").Cert
			n.WriteKubeconfig()
		},
	},
	{
		name:   "a balancer terminates TLS with another issuer",
		reason: probe.ServerUntrusted,
		shows:  []string{"terminates TLS"},
		hides:  []string{"join"},
		change: func(n *testNode) {
			n.CA = testca.New("Example Corp")
			n.setServer(n.frontEnd(http.NotFoundHandler()))
		},
	},
	{
		name:   "only the embedded CA is old",
		reason: probe.ServerUntrusted,
		shows:  []string{"/etc/kubernetes/pki/ca.crt"},
		hides:  []string{"join"},
		change: func(n *testNode) {
			n.Write("/etc/kubernetes/pki/ca.crt", n.CA.Cert)
			n.Server.CertificateAuthorityData = testca.New("kubernetes").Cert
			n.WriteKubeconfig()
		},
	},
	{
		name:   "name not in the server's certificate",
		reason: probe.ServerUntrusted,
		shows:  []string{"api.example", "localhost"},
		change: func(n *testNode) {
			n.Server.TLSServerName = "api.example"
			n.WriteKubeconfig()
		},
	},
	{
		name:   "tls-server-name",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.Server.TLSServerName = "localhost"
			n.WriteKubeconfig()
		},
	},
	{
		name:   "nothing listens",
		reason: probe.ServerUnreachable,
		shows:  []string{"its own load balancer", "refused"},
		change: func(n *testNode) { n.setServer("https://" + FreeAddress()) },
	},
	{
		name:   "nothing listens at the proxy",
		reason: probe.ServerUnreachable,
		shows:  []string{"through the proxy http://127."},
		hides:  []string{"hunter2"},
		change: func(n *testNode) {
			n.Server.ProxyURL = "http://me:hunter2@" + FreeAddress()
			n.WriteKubeconfig()
		},
	},
	{
		name:   "proxy-url",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.Server.ProxyURL, n.Server.TLSServerName = n.tunnel(), "localhost"
			n.setServer("https://" + FreeAddress())
		},
	},
	{
		name:   "proxy's password is part of the node's name",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.Server.ProxyURL = strings.Replace(n.tunnel(), "//", "//squid:kubernetes@", 1)
			n.WriteKubeconfig()
			n.Install(n.CA.Issue(testca.Node("kubernetes-1")))
			n.flags = append(n.flags, "--node-name=kubernetes-1")
		},
	},
	{
		name:   "a front end that speaks only HTTP/2",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.withoutPKI().User = clientcmdapi.AuthInfo{Token: n.Token}
			n.setServer(n.frontEnd(onlyHTTP2(n.forward(nil))))
		},
	},
	{
		name:   "a front end with no route",
		reason: probe.ServerError,
		shows:  []string{"404", "load balancer"},
		hides:  []string{"basic-user"},
		change: func(n *testNode) { n.setServer(n.frontEnd(http.NotFoundHandler())) },
	},
	{
		name:   "a proxy terminates TLS",
		reason: probe.Anonymous,
		change: func(n *testNode) { n.setServer(n.frontEnd(n.forward(nil))) },
	},
	{
		name:   "a proxy terminates TLS and shows its own certificate",
		reason: probe.IdentityMismatch,
		change: func(n *testNode) {
			own := n.Good()
			n.setServer(n.frontEnd(n.forward(&own)))
			n.stricter = true
		},
	},
	{
		name:   "a proxy asks for no certificate, and lends its token",
		reason: probe.Anonymous,
		shows:  []string{"never asked for the certificate"},
		change: func(n *testNode) {
			n.Install(n.Foreign())
			n.setServer(n.frontEnd(withToken(n.Token, n.forward(nil))))
			n.stricter = true
		},
	},
	{
		name:   "a proxy ignores the certificate, and lends a token of the same name",
		reason: probe.Anonymous,
		shows:  []string{"treats any client as"},
		change: func(n *testNode) {
			n.Install(n.Foreign())
			n.clientAuth = tls.RequestClientCert
			n.setServer(n.frontEnd(withToken(n.Token, n.forward(nil))))
			n.stricter = true
		},
	},
	{
		name:   "a key of a kind that this build does not know",
		reason: probe.KeyUnsupported,
		shows:  []string{"this build cannot use that kind of key"},
		hides:  []string{"mv ", "ln ", "token", "restart"},
		change: func(n *testNode) { n.Write(fixture.Link, n.CA.IssueMLDSA(testca.Node(fixture.NodeName))) },
	},
	{
		name:    "an administrator's is rejected, beside a bootstrap kubeconfig",
		reason:  probe.Unauthorized,
		warning: probe.NotRotating,
		shows:   []string{"leave the kubelet alone"},
		hides:   []string{"mv ", "restart", "edit-kubeconfig"},
		change: func(n *testNode) {
			n.WriteBootstrap(n.BootstrapToken)
			n.Kubeconfig = "/etc/kubernetes/admin.conf"
			n.Embed(testca.New("kubernetes").Issue(testca.Spec{Name: "admin"}))
			n.flags = append(n.flags, "--kubeconfig", n.Kubeconfig)
		},
	},
	{
		name:   "expired on Canonical Kubernetes",
		reason: probe.CertificateExpired,
		shows:  []string{"k8s refresh-certs"},
		hides:  []string{"kubeadm"},
		change: func(n *testNode) {
			n.Write("/var/snap/k8s/common/args/kubelet", nil)
			n.withoutPKI().Embed(n.Dated(-2*day, -day))
		},
	},
	{
		name:   "another node's certificate",
		reason: probe.IdentityMismatch,
		shows:  []string{"system:node:node-1", "system:node:node-2"},
		change: func(n *testNode) { n.flags, n.stricter = append(n.flags, "--node-name=node-2"), true },
	},
	{
		name:   "embedded, no pki directory",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.Embed(n.Good())
			n.Remove(fixture.CertDir)
		},
	},
	{
		name:   "an administrator's has expired, link fine",
		reason: probe.CertificateExpired,
		hides:  []string{"point the kubeconfig"},
		change: func(n *testNode) { n.Embed(n.CA.Issue(testca.Spec{Name: "admin"}.Valid(-2*day, -day))) },
	},
	{
		name:   "embedded expired, link fine",
		reason: probe.CertificateExpired,
		shows:  []string{"point the kubeconfig at the symlink", fixture.Link},
		change: func(n *testNode) { n.Embed(n.Dated(-2*day, -day)) },
	},
	{
		name:    "embedded fine, link another",
		reason:  probe.Ready,
		warning: probe.NotRotating,
		change:  func(n *testNode) { n.Embed(n.Good()) },
	},
	{
		name:    "embedded for years, link for two days",
		reason:  probe.Ready,
		warning: probe.NotRotating,
		hides:   []string{"edit-kubeconfig"},
		change: func(n *testNode) {
			n.Embed(n.Dated(-day, 3650*day))
			n.Install(n.Dated(-day, 2*day))
		},
	},
	{
		name:    "embedded fine, link from an earlier cluster",
		reason:  probe.Ready,
		warning: probe.StoreCertificateRejected,
		change: func(n *testNode) {
			n.Embed(n.Good())
			n.Install(n.Foreign())
		},
	},
	{
		name:    "embedded fine, link empty",
		reason:  probe.Ready,
		warning: probe.StoreCertificateRejected,
		change: func(n *testNode) {
			n.Embed(n.Good())
			n.Write(fixture.Link, nil)
		},
	},
	{
		name:    "dated file named, not the link",
		reason:  probe.Ready,
		warning: probe.NotRotating,
		change: func(n *testNode) {
			target, err := os.Readlink(n.Path(fixture.Link))
			fixture.Must(n.t, err)
			n.Use(clientcmdapi.AuthInfo{ClientCertificate: target, ClientKey: target})
		},
	},
	{
		name:   "link named through another link",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.Symlink(n.Path(fixture.Link), "/etc/kubernetes/client.pem")
			n.Use(clientcmdapi.AuthInfo{ClientCertificate: "client.pem", ClientKey: "client.pem"})
		},
	},
	{
		name:    "regular file for the link",
		reason:  probe.Ready,
		warning: probe.NotRotating,
		change: func(n *testNode) {
			n.Remove(fixture.Link)
			n.Write(fixture.Link, n.Good().PEM())
		},
	},
	{
		name:    "administrator's certificate",
		reason:  probe.Ready,
		warning: probe.NotANode,
		change: func(n *testNode) {
			n.Install(n.CA.Issue(testca.Spec{Name: "admin", Groups: []string{"system:masters"}}))
		},
	},
	{
		name:    "node without a name",
		reason:  probe.Ready,
		warning: probe.NotANode,
		change: func(n *testNode) {
			n.Install(n.CA.Issue(testca.Node("")))
			n.noReview = true
		},
	},
	{
		name:    "node's name in upper case",
		reason:  probe.Ready,
		warning: probe.NotANode,
		change:  func(n *testNode) { n.Install(n.CA.Issue(testca.Node("Lab-Box"))) },
	},
	{
		name:   "node's name in upper case, and required",
		reason: probe.NotANode,
		hides:  []string{"copied"},
		change: func(n *testNode) {
			n.Install(n.CA.Issue(testca.Node("Lab-Box")))
			n.flags, n.stricter = append(n.flags, "--node-name=Lab-Box"), true
		},
	},
	{
		name:    "350 of 365 days used",
		reason:  probe.Ready,
		warning: probe.RenewalOverdue,
		change:  func(n *testNode) { n.Install(n.Dated(-350*day, 15*day)) },
	},
	{
		name:   "320 of 365 days used",
		reason: probe.Ready,
		change: func(n *testNode) { n.Install(n.Dated(-320*day, 45*day)) },
	},
	{
		name:    "insecure-skip-tls-verify",
		reason:  probe.Ready,
		warning: probe.InsecureServer,
		change: func(n *testNode) {
			n.Server.CertificateAuthorityData, n.Server.InsecureSkipTLSVerify = nil, true
			n.WriteKubeconfig()
		},
	},
	{
		name:    "two kubeconfigs",
		reason:  probe.Ready,
		warning: probe.SeveralKubeconfigs,
		change:  func(n *testNode) { n.Write(elsewhere, n.Render(n.User)) },
	},
	{
		name:   "one kubeconfig under two names",
		reason: probe.Ready,
		change: func(n *testNode) { n.Symlink(fixture.Kubeconfig, elsewhere) },
	},
	{
		name:   "token",
		reason: probe.Ready,
		change: func(n *testNode) { n.withoutPKI().Use(clientcmdapi.AuthInfo{Token: n.Token}) },
	},
	{
		name:   "token file beats token",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.withoutPKI().Use(clientcmdapi.AuthInfo{Token: "stale", TokenFile: n.Write("/token", []byte(n.Token+"\r\n"))})
		},
	},
	{
		name:   "token beside a missing token file",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.withoutPKI().Use(clientcmdapi.AuthInfo{Token: n.Token, TokenFile: n.Path("/token")})
		},
	},
	{
		name:   "token file missing",
		reason: probe.NoCredentials,
		shows:  []string{"/token"},
		change: func(n *testNode) { n.withoutPKI().Use(clientcmdapi.AuthInfo{TokenFile: n.Path("/token")}) },
	},
	{
		name:   "password",
		reason: probe.Anonymous,
		change: func(n *testNode) { n.withoutPKI().Use(clientcmdapi.AuthInfo{Username: "me", Password: "hunter2"}) },
	},
	{
		name:   "impersonation that is not allowed",
		reason: probe.IdentityUnverified,
		change: func(n *testNode) {
			n.User.Impersonate = "admin"
			n.WriteKubeconfig()
		},
	},
	{
		name:   "plugin",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.withoutPKI().UsePlugin(fixture.PrintToken(n.Token))
			n.onHost()
		},
	},
	{
		name:   "plugin's token rejected",
		reason: probe.Unauthorized,
		change: func(n *testNode) {
			n.withoutPKI().UsePlugin(fixture.PrintToken("stale"))
			n.onHost()
		},
	},
	{
		name:   "plugin under a host root",
		reason: probe.CredentialPluginFailed,
		shows:  []string{"on the host", "--offline"},
		change: func(n *testNode) {
			n.withoutPKI().UsePlugin(fixture.PrintToken(n.Token))
			n.stricter = true
		},
	},
	{
		name:   "certificate beside a plugin",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.UsePlugin("exit 1")
			n.User.ClientCertificate, n.User.ClientKey = n.Path(fixture.Link), n.Path(fixture.Link)
			n.WriteKubeconfig()
		},
	},
	{
		name:   "k3s",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.withoutPKI().Remove(fixture.Kubeconfig)
			pair := n.ClientCA.Issue(testca.Node(fixture.NodeName))
			n.Kubeconfig = k3sAgent + "/kubelet.kubeconfig"
			n.Server.CertificateAuthorityData = nil
			n.Server.CertificateAuthority = n.Write(k3sAgent+"/server-ca.crt", n.CA.Cert)
			n.Use(clientcmdapi.AuthInfo{
				ClientCertificate: n.Write(k3sAgent+"/client-kubelet.crt", slices.Concat(pair.Cert, n.ClientCA.Cert)),
				ClientKey:         n.Write(k3sAgent+"/client-kubelet.key", pair.Key),
			})
		},
	},
	{
		name:   "OpenShift",
		reason: probe.Ready,
		change: func(n *testNode) {
			n.Write(fixture.Kubeconfig, []byte("kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\n"))
			n.Kubeconfig = elsewhere
			n.WriteKubeconfig()
		},
	},
}
