package program

import (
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

// A nodeCase changes one thing about a healthy kubeadm node.
type nodeCase struct {
	name    string
	change  func(*scene)
	reason  probe.Reason
	warning probe.Reason
	shows   []string // in the message or the hint
	hides   []string
}

var cases = []nodeCase{
	{name: "healthy", reason: probe.Ready, change: (*scene).onHost},
	{name: "healthy through the host root", reason: probe.Ready, change: func(s *scene) {
		pem := s.Write(olderPEM, s.Good().PEM())
		s.oracle = s.Write("/oracle.conf", s.Render(clientcmdapi.AuthInfo{ClientCertificate: pem, ClientKey: pem}))
		s.Symlink(olderPEM, fixture.Link)
		s.Use(clientcmdapi.AuthInfo{ClientCertificate: fixture.Link, ClientKey: fixture.Link})
		s.Remove(s.Root)
	}},
	{name: "no kubeconfig", reason: probe.KubeconfigMissing, shows: []string{fixture.Kubeconfig}, hides: []string{k3sAgent},
		change: func(s *scene) { s.Remove(fixture.Kubeconfig) }},
	{name: "empty kubeconfig", reason: probe.KubeconfigInvalid, shows: []string{"is empty"},
		change: func(s *scene) { s.Write(fixture.Kubeconfig, nil) }},
	{name: "empty kubeconfig with working credentials all around", reason: probe.KubeconfigInvalid, change: (*scene).inPod},
	{name: "http server", reason: probe.KubeconfigInvalid, shows: []string{"no credential would be sent"},
		change: func(s *scene) { s.dial(strings.Replace(s.URL, "https", "http", 1)) }},
	{name: "server without a scheme", reason: probe.KubeconfigInvalid, shows: []string{"no credential would be sent"},
		change: func(s *scene) { s.dial(strings.TrimPrefix(s.URL, "https://")) }},
	{name: "server without a host", reason: probe.KubeconfigInvalid, shows: []string{"with no host"}, change: func(s *scene) { s.dial("https://:6443") }},
	{name: "IPv6 server without brackets", reason: probe.KubeconfigInvalid, shows: []string{"needs brackets"}, change: func(s *scene) { s.dial("https://::1:6443") }},
	{name: "server with an impossible port", reason: probe.KubeconfigInvalid, shows: []string{"port"}, change: func(s *scene) { s.dial("https://127.0.0.1:66443") }},
	{name: "directory for a kubeconfig", reason: probe.NotAFile, shows: []string{"mount made before the file existed"}, change: func(s *scene) {
		s.Remove(fixture.Kubeconfig)
		fixture.Must(s.t, os.Mkdir(s.Path(fixture.Kubeconfig), 0o755))
	}},
	{name: "no credentials", reason: probe.NoCredentials, change: func(s *scene) { s.Use(clientcmdapi.AuthInfo{}) }},
	{name: "CA file missing", reason: probe.CAInvalid, shows: []string{"ca.crt"}, change: func(s *scene) {
		s.Server.CertificateAuthorityData, s.Server.CertificateAuthority = nil, "pki/ca.crt"
		s.WriteKubeconfig()
	}},
	{name: "CA file empty", reason: probe.CAInvalid, shows: []string{"is empty"}, change: func(s *scene) {
		s.Server.CertificateAuthorityData, s.Server.CertificateAuthority = nil, s.Write("/ca.crt", nil)
		s.WriteKubeconfig()
	}},
	{name: "link not written yet", reason: probe.CertificateMissing, hides: []string{"ln -s"}, change: func(s *scene) {
		s.Remove(fixture.Link)
		s.WriteBootstrap(s.BootstrapToken)
	}},
	{name: "link lost, and no way to a new certificate", reason: probe.CertificateMissing, shows: []string{"ln -sfn"}, change: func(s *scene) { s.Remove(fixture.Link) }},
	{name: "link to an expired file beside a good one", reason: probe.CertificateExpired, shows: []string{"ln -sfn"},
		change: func(s *scene) { s.Symlink(s.Write(olderPEM, s.Dated(-2*day, -day).PEM()), fixture.Link) }},
	{name: "wrong client-key beside a good link", reason: probe.CertificateMissing, shows: []string{"no.key", "point the kubeconfig at the link"}, hides: []string{"ln -s"},
		change: func(s *scene) {
			s.Use(clientcmdapi.AuthInfo{ClientCertificate: s.Path(fixture.Link), ClientKey: "no.key"})
		}},
	{name: "directory for a CA", reason: probe.NotAFile, hides: []string{"mv "}, change: func(s *scene) {
		s.Server.CertificateAuthorityData, s.Server.CertificateAuthority = nil, "."
		s.WriteKubeconfig()
	}},
	{name: "wrong host root", reason: probe.KubeconfigMissing, shows: []string{"host root", "/typo does not exist"},
		change: func(s *scene) { s.flags, s.stricter = []string{"--host-root", s.Path("/typo")}, true }},
	{name: "pki directory missing", reason: probe.CertificateMissing, shows: []string{"in a container", "mount", "kubeadm token create"},
		change: func(s *scene) { s.Remove(fixture.CertDir) }},
	{name: "link's target gone", reason: probe.SymlinkBroken, shows: []string{"/gone.pem"}, hides: []string{"beside"},
		change: func(s *scene) { s.Symlink("/gone.pem", fixture.Link) }},
	{name: "link's target outside the mount", reason: probe.SymlinkBroken, shows: []string{"/unmounted" + olderPEM, "--host-root"}, change: func(s *scene) {
		s.Write(olderPEM, s.Good().PEM())
		s.Symlink("/unmounted"+olderPEM, fixture.Link)
	}},
	{name: "empty pem", reason: probe.CertificateInvalid, shows: []string{"is empty"}, hides: []string{"still valid"},
		change: func(s *scene) { s.Write(fixture.Link, nil) }},
	{name: "empty pem beside an older one", reason: probe.CertificateInvalid, shows: []string{olderPEM + " is still valid", "ln -sfn"}, change: func(s *scene) {
		s.Write(fixture.Link, nil)
		s.Write(olderPEM, s.Good().PEM())
	}},
	{name: "empty pem beside an expired one", reason: probe.CertificateInvalid, hides: []string{olderPEM}, change: func(s *scene) {
		s.Write(fixture.Link, nil)
		s.Write(olderPEM, s.Dated(-2*day, -day).PEM())
	}},
	{name: "empty pem beside an administrator's", reason: probe.CertificateInvalid, hides: []string{olderPEM}, change: func(s *scene) {
		s.Write(fixture.Link, nil)
		s.Write(olderPEM, s.CA.Issue(testca.Spec{Name: "admin"}).PEM())
	}},
	{name: "another certificate's key", reason: probe.KeyMismatch, shows: []string{"/client.crt", "/client.key"}, change: func(s *scene) {
		s.Use(clientcmdapi.AuthInfo{ClientCertificate: s.Write("/client.crt", s.Good().Cert), ClientKey: s.Write("/client.key", s.Good().Key)})
	}},
	{name: "not root", reason: probe.PermissionDenied, shows: []string{"uid ", "owner ", "mode 0"}, change: (*scene).unprivileged},
	{name: "expired", reason: probe.CertificateExpired, shows: []string{"expired at 20", "kubeadm token create"}, hides: []string{"clock", "mv "},
		change: func(s *scene) { s.withoutPKI().Install(s.Dated(-2*day, -day)) }},
	{name: "expired, with a bootstrap kubeconfig", reason: probe.CertificateExpired, shows: []string{fixture.Bootstrap, "restart"}, hides: []string{"no bootstrap"}, change: func(s *scene) {
		s.Install(s.Dated(-2*day, -day))
		s.WriteBootstrap(s.BootstrapToken)
	}},
	{name: "not yet valid", reason: probe.CertificateNotYetValid, shows: []string{"clock"},
		change: func(s *scene) { s.Install(s.Dated(2*time.Hour, day)) }},
	{name: "earlier cluster's CA", reason: probe.Unauthorized, shows: []string{"does not chain to the kubeconfig's CA"},
		change: func(s *scene) { s.Install(s.Foreign()) }},
	{name: "intermediate missing", reason: probe.Unauthorized,
		change: func(s *scene) { s.Install(s.CA.Intermediate("middle").Issue(testca.Node(fixture.NodeName))) }},
	{name: "intermediate included", reason: probe.Ready, change: func(s *scene) {
		middle := s.CA.Intermediate("middle")
		pair := middle.Issue(testca.Node(fixture.NodeName))
		pair.Cert = slices.Concat(pair.Cert, middle.Cert)
		s.Install(pair)
	}},
	{name: "separate client CA", reason: probe.Ready, change: func(s *scene) { s.Install(s.ClientCA.Issue(testca.Node(fixture.NodeName))) }},
	{name: "server's CA changed", reason: probe.ServerUntrusted, change: func(s *scene) {
		s.Server.CertificateAuthorityData = testca.New("kubernetes").Cert
		s.WriteKubeconfig()
	}},
	{name: "a balancer ends TLS with another issuer", reason: probe.ServerUntrusted, shows: []string{"ends TLS"}, hides: []string{"join"}, change: func(s *scene) {
		s.CA = testca.New("Example Corp")
		s.dial(s.frontEnd(http.NotFoundHandler()))
	}},
	{name: "only the embedded CA is old", reason: probe.ServerUntrusted, shows: []string{"/etc/kubernetes/pki/ca.crt"}, hides: []string{"join"}, change: func(s *scene) {
		s.Write("/etc/kubernetes/pki/ca.crt", s.CA.Cert)
		s.Server.CertificateAuthorityData = testca.New("kubernetes").Cert
		s.WriteKubeconfig()
	}},
	{name: "name not in the server's certificate", reason: probe.ServerUntrusted, shows: []string{"api.example", "localhost"}, change: func(s *scene) {
		s.Server.TLSServerName = "api.example"
		s.WriteKubeconfig()
	}},
	{name: "tls-server-name", reason: probe.Ready, change: func(s *scene) {
		s.Server.TLSServerName = "localhost"
		s.WriteKubeconfig()
	}},
	{name: "nothing listens", reason: probe.ServerUnreachable, shows: []string{"its own load balancer", "refused"},
		change: func(s *scene) { s.dial("https://" + FreeAddress()) }},
	{name: "nothing listens at the proxy", reason: probe.ServerUnreachable, shows: []string{"through the proxy http://127."}, hides: []string{"hunter2"}, change: func(s *scene) {
		s.Server.ProxyURL = "http://me:hunter2@" + FreeAddress()
		s.WriteKubeconfig()
	}},
	{name: "proxy-url", reason: probe.Ready, change: func(s *scene) {
		s.Server.ProxyURL, s.Server.TLSServerName = s.tunnel(), "localhost"
		s.dial("https://" + FreeAddress())
	}},
	{name: "proxy's password is part of the node's name", reason: probe.Ready, change: func(s *scene) {
		s.Server.ProxyURL = strings.Replace(s.tunnel(), "//", "//squid:kubernetes@", 1)
		s.WriteKubeconfig()
		s.Install(s.CA.Issue(testca.Node("kubernetes-1")))
		s.flags = append(s.flags, "--node-name=kubernetes-1")
	}},
	{name: "a front end that speaks only HTTP/2", reason: probe.Ready, change: func(s *scene) {
		s.withoutPKI().User = clientcmdapi.AuthInfo{Token: s.Token}
		s.dial(s.frontEnd(onlyHTTP2(s.forward(nil))))
	}},
	{name: "a front end with no route", reason: probe.ServerError, shows: []string{"404", "load balancer"}, hides: []string{"basic-user"},
		change: func(s *scene) { s.dial(s.frontEnd(http.NotFoundHandler())) }},
	{name: "a proxy ends TLS", reason: probe.Anonymous, change: func(s *scene) { s.dial(s.frontEnd(s.forward(nil))) }},
	{name: "a proxy ends TLS and shows its own certificate", reason: probe.IdentityMismatch, change: func(s *scene) {
		own := s.Good()
		s.dial(s.frontEnd(s.forward(&own)))
		s.stricter = true
	}},
	{name: "another node's certificate", reason: probe.IdentityMismatch, shows: []string{"system:node:node-1", "system:node:node-2"},
		change: func(s *scene) { s.flags, s.stricter = append(s.flags, "--node-name=node-2"), true }},
	{name: "embedded, no pki directory", reason: probe.Ready, change: func(s *scene) {
		s.Embed(s.Good())
		s.Remove(fixture.CertDir)
	}},
	{name: "an administrator's has expired, link fine", reason: probe.CertificateExpired, hides: []string{"point the kubeconfig"},
		change: func(s *scene) { s.Embed(s.CA.Issue(testca.Spec{Name: "admin"}.Valid(-2*day, -day))) }},
	{name: "embedded expired, link fine", reason: probe.CertificateExpired, shows: []string{"point the kubeconfig at the link", fixture.Link},
		change: func(s *scene) { s.Embed(s.Dated(-2*day, -day)) }},
	{name: "embedded fine, link another", reason: probe.Ready, warning: probe.NotRotating, change: func(s *scene) { s.Embed(s.Good()) }},
	{name: "embedded fine, link from an earlier cluster", reason: probe.Ready, warning: probe.StoreCertificateRejected, change: func(s *scene) {
		s.Embed(s.Good())
		s.Install(s.Foreign())
	}},
	{name: "embedded fine, link empty", reason: probe.Ready, warning: probe.StoreCertificateRejected, change: func(s *scene) {
		s.Embed(s.Good())
		s.Write(fixture.Link, nil)
	}},
	{name: "dated file named, not the link", reason: probe.Ready, warning: probe.NotRotating, change: func(s *scene) {
		target, err := os.Readlink(s.Path(fixture.Link))
		fixture.Must(s.t, err)
		s.Use(clientcmdapi.AuthInfo{ClientCertificate: target, ClientKey: target})
	}},
	{name: "link named through another link", reason: probe.Ready, change: func(s *scene) {
		s.Symlink(s.Path(fixture.Link), "/etc/kubernetes/client.pem")
		s.Use(clientcmdapi.AuthInfo{ClientCertificate: "client.pem", ClientKey: "client.pem"})
	}},
	{name: "regular file for the link", reason: probe.Ready, warning: probe.NotRotating, change: func(s *scene) {
		s.Remove(fixture.Link)
		s.Write(fixture.Link, s.Good().PEM())
	}},
	{name: "administrator's certificate", reason: probe.Ready, warning: probe.NotANode,
		change: func(s *scene) { s.Install(s.CA.Issue(testca.Spec{Name: "admin", Groups: []string{"system:masters"}})) }},
	{name: "node without a name", reason: probe.Ready, warning: probe.NotANode, change: func(s *scene) {
		s.Install(s.CA.Issue(testca.Node("")))
		s.noReview = true
	}},
	{name: "node's name in upper case", reason: probe.Ready, warning: probe.NotANode, change: func(s *scene) { s.Install(s.CA.Issue(testca.Node("Lab-Box"))) }},
	{name: "node's name in upper case, and required", reason: probe.NotANode, hides: []string{"copied"}, change: func(s *scene) {
		s.Install(s.CA.Issue(testca.Node("Lab-Box")))
		s.flags, s.stricter = append(s.flags, "--node-name=Lab-Box"), true
	}},
	{name: "350 of 365 days used", reason: probe.Ready, warning: probe.RenewalOverdue, change: func(s *scene) { s.Install(s.Dated(-350*day, 15*day)) }},
	{name: "320 of 365 days used", reason: probe.Ready, change: func(s *scene) { s.Install(s.Dated(-320*day, 45*day)) }},
	{name: "insecure-skip-tls-verify", reason: probe.Ready, warning: probe.InsecureServer, change: func(s *scene) {
		s.Server.CertificateAuthorityData, s.Server.InsecureSkipTLSVerify = nil, true
		s.WriteKubeconfig()
	}},
	{name: "two kubeconfigs", reason: probe.Ready, warning: probe.SeveralKubeconfigs, change: func(s *scene) { s.Write(elsewhere, s.Render(s.User)) }},
	{name: "one kubeconfig under two names", reason: probe.Ready, change: func(s *scene) { s.Symlink(fixture.Kubeconfig, elsewhere) }},
	{name: "token", reason: probe.Ready, change: func(s *scene) { s.withoutPKI().Use(clientcmdapi.AuthInfo{Token: s.Token}) }},
	{name: "token file beats token", reason: probe.Ready, change: func(s *scene) {
		s.withoutPKI().Use(clientcmdapi.AuthInfo{Token: "stale", TokenFile: s.Write("/token", []byte(s.Token+"\r\n"))})
	}},
	{name: "token beside a missing token file", reason: probe.Ready,
		change: func(s *scene) { s.withoutPKI().Use(clientcmdapi.AuthInfo{Token: s.Token, TokenFile: s.Path("/token")}) }},
	{name: "token file missing", reason: probe.NoCredentials, shows: []string{"/token"},
		change: func(s *scene) { s.withoutPKI().Use(clientcmdapi.AuthInfo{TokenFile: s.Path("/token")}) }},
	{name: "password", reason: probe.Anonymous, change: func(s *scene) { s.withoutPKI().Use(clientcmdapi.AuthInfo{Username: "me", Password: "hunter2"}) }},
	{name: "impersonation that is not allowed", reason: probe.IdentityUnverified, change: func(s *scene) {
		s.User.Impersonate = "admin"
		s.WriteKubeconfig()
	}},
	{name: "plugin", reason: probe.Ready, change: func(s *scene) {
		s.withoutPKI().UsePlugin(fixture.PrintToken(s.Token))
		s.onHost()
	}},
	{name: "plugin's token rejected", reason: probe.Unauthorized, change: func(s *scene) {
		s.withoutPKI().UsePlugin(fixture.PrintToken("stale"))
		s.onHost()
	}},
	{name: "plugin under a host root", reason: probe.CredentialPluginFailed, shows: []string{"on the host", "--offline"}, change: func(s *scene) {
		s.withoutPKI().UsePlugin(fixture.PrintToken(s.Token))
		s.stricter = true
	}},
	{name: "certificate beside a plugin", reason: probe.Ready, change: func(s *scene) {
		s.UsePlugin("exit 1")
		s.User.ClientCertificate, s.User.ClientKey = s.Path(fixture.Link), s.Path(fixture.Link)
		s.WriteKubeconfig()
	}},
	{name: "k3s", reason: probe.Ready, change: func(s *scene) {
		s.withoutPKI().Remove(fixture.Kubeconfig)
		pair := s.ClientCA.Issue(testca.Node(fixture.NodeName))
		s.Kubeconfig = k3sAgent + "/kubelet.kubeconfig"
		s.Server.CertificateAuthorityData, s.Server.CertificateAuthority = nil, s.Write(k3sAgent+"/server-ca.crt", s.CA.Cert)
		s.Use(clientcmdapi.AuthInfo{
			ClientCertificate: s.Write(k3sAgent+"/client-kubelet.crt", slices.Concat(pair.Cert, s.ClientCA.Cert)),
			ClientKey:         s.Write(k3sAgent+"/client-kubelet.key", pair.Key),
		})
	}},
	{name: "OpenShift", reason: probe.Ready, change: func(s *scene) {
		s.Write(fixture.Kubeconfig, []byte("kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\n"))
		s.Kubeconfig = elsewhere
		s.WriteKubeconfig()
	}},
}
