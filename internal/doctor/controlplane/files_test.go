package controlplane

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// podText returns a manifest whose pod sees the host's /srv/certs as /certs.
func podText(name, flags string) []byte {
	return fmt.Appendf(nil, `metadata: {name: %[1]s, labels: {tier: control-plane}}
spec:
  containers:
    - {name: %[1]s, command: [%[1]s, %[2]s], volumeMounts: [{name: v, mountPath: /certs/}]}
  volumes: [{name: v, hostPath: {path: /srv/certs}}]
`, name, flags)
}

func newNode(t *testing.T) (*fixture.Node, func() *Files) {
	n, _ := fixture.StandIn(t)
	return n, func() *Files { return ReadManifests(host.Machine{Root: n.Root}, ManifestDir, "/kubelets-ca.crt") }
}

func TestOtherStaticPodsMakeNoControlPlane(t *testing.T) {
	n, read := newNode(t)
	n.Write(ManifestDir+"/haproxy.yaml", podText("haproxy", "-f"))
	n.Write(ManifestDir+"/etcd.yaml", podText(Etcd, "--name=a"))
	n.Write(ManifestDir+"/.kube-apiserver.yaml.swp", podText(APIServer, "-v"))
	if c := read(); c != nil {
		t.Errorf("got %+v", c)
	}
}

func TestCertificatesAreThoseThatThePodsName(t *testing.T) {
	n, read := newNode(t)
	issue := func(name string) []byte { return n.CA.Issue(testca.Spec{Name: name}).Cert }
	n.Write(ManifestDir+"/server.json", podText(APIServer, "--service-account-key-file=/certs/sa.pub, "+
		"--tls-cert-file, /certs/apiserver.crt, --client-ca-file=/certs/ca.crt, --etcd-certfile=/certs/own.crt, "+
		"--proxy-client-cert-file=/certs/front-proxy-client.crt, --kubelet-client-certificate=/certs/gone.crt"))
	n.Write(ManifestDir+"/kube-scheduler.yaml", podText(Scheduler, "--kubeconfig=/certs/s.conf"))
	n.Write("/srv/certs/s.conf", fmt.Appendf(nil, `{current-context: c,
		contexts: [{name: c, context: {user: u, cluster: k}}],
  users: [{name: u, user: {client-certificate: s.crt}}],
  clusters: [{name: k, cluster: {certificate-authority-data: %s}}]}`, base64.StdEncoding.EncodeToString(n.CA.Cert)))
	for _, name := range []string{"apiserver", "own", "front-proxy-client", "s", "unused"} {
		n.Write("/srv/certs/"+name+".crt", issue(name))
	}
	n.Write("/srv/certs/ca.crt", n.CA.Cert)
	n.Write("/srv/certs/ca.key", nil)

	c := read()
	var got []string
	for _, cert := range c.Certificates {
		got = append(got, strings.TrimSpace(fmt.Sprintln(cert.File, cert.Renewable, cert.MissingKey)))
	}
	const want = `/srv/certs/apiserver.crt true
/srv/certs/own.crt false
/srv/certs/front-proxy-client.crt false /srv/certs/front-proxy-ca.key
/srv/certs/ca.crt false
/srv/certs/s.crt false`
	if strings.Join(got, "\n") != want || c.CertDir != "/srv/certs" || !c.HasCAKey {
		t.Errorf("got %q in %s", got, c.CertDir)
	}
	fixture.Contains(t, fmt.Sprint(c.Unread), "/srv/certs/gone.crt")
}

func TestCertificateForKubeletsNeedsOneOfTwoCAs(t *testing.T) {
	n, read := newNode(t)
	ofKubelets := testca.New("kubelets")
	n.Write(ManifestDir+"/kube-apiserver.yaml",
		podText(APIServer, "--kubelet-client-certificate=/certs/client.crt, --client-ca-file=/certs/ca.crt"))
	n.Write("/srv/certs/ca.crt", n.CA.Cert)
	n.Write("/kubelets-ca.crt", ofKubelets.Cert)
	for issuer, want := range map[*testca.CA]string{n.CA: "", ofKubelets: "", testca.New("other"): "/kubelets-ca.crt"} {
		n.Write("/srv/certs/client.crt", issuer.Issue(testca.Spec{Name: "client"}).Cert)
		if got := read().Certificates[0].RejectedBy; got != want {
			t.Errorf("one from %s is rejected by %q", issuer.Leaf.Subject, got)
		}
	}
}

func TestRenewableNamesAreKubeadms(t *testing.T) {
	c := Files{CertDir: "/srv/certs", Certificates: []Certificate{
		{File: "/srv/certs/apiserver.crt", Renewable: true},
		{File: "/srv/certs/front-proxy-client.crt"},
		{File: "/srv/certs/etcd/peer.crt", Renewable: true},
		{File: AdminKubeconfig, InKubeconfig: true, Renewable: true},
		{File: AdminKubeconfig, InKubeconfig: true, Renewable: true}, // This one is its CA.
	}}
	if got := strings.Join(c.RenewableNames(), " "); got != "apiserver etcd-peer admin.conf" {
		t.Errorf("got %s", got)
	}
}

func TestManifestsThatAreMissingBrokenOrCopied(t *testing.T) {
	n, read := newNode(t)
	n.Write(ManifestDir+"/kube-apiserver.yaml", podText(APIServer, "-v"))
	n.Write(ManifestDir+"/kube-apiserver.yaml.bak", podText(APIServer, "-v"))
	n.Write(ManifestDir+"/kube-scheduler.yaml", []byte("spec: ["))
	c := read()
	if c.Pod(Etcd).Name != "" || !c.Pod(ControllerManager).IsMissing() {
		t.Errorf("only etcd may have no manifest, got %+v", c.Pods)
	}
	if got := c.Pod(APIServer).Copy; got != ManifestDir+"/kube-apiserver.yaml.bak" {
		t.Errorf("the copy is %q", got)
	}
	if err := c.Pod(Scheduler).Err; !errors.Is(err, ErrBadManifest) {
		t.Errorf("got %v", err)
	}
}
