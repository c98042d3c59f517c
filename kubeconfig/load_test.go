package kubeconfig_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func load(n *fixture.Node) *kubeconfig.Snapshot { return (&kubeconfig.Loader{HostRoot: n.Root}).Load() }

func TestBrokenKubeconfigIsChosenOverALaterGoodOne(t *testing.T) {
	n, _ := fixture.StandIn(t)
	n.Kubeconfig = "/var/lib/kubelet/kubeconfig"
	n.Join()
	n.Write(fixture.Kubeconfig, nil)
	if s := load(n); s.Path != fixture.Kubeconfig || !errors.Is(s.Err, kubeconfig.ErrInvalid) || len(s.Others) != 1 {
		t.Errorf("an empty file: %+v", s)
	}
	n.Symlink("/gone", fixture.Kubeconfig)
	if s := load(n); s.Path != fixture.Kubeconfig || !errors.Is(s.Err, kubeconfig.ErrBrokenLink) {
		t.Errorf("a broken link: %+v", s)
	}
	n.Remove("/etc/kubernetes")
	n.Symlink("/not/mounted", "/etc/kubernetes")
	if s := load(n); s.Path != fixture.Kubeconfig || !errors.Is(s.Err, kubeconfig.ErrBrokenLink) {
		t.Errorf("a broken link to its directory: %+v", s)
	}
}

func TestNoNamedFileCanBlockALoad(t *testing.T) {
	n, _ := fixture.StandIn(t)
	pair := n.Join()
	fifo, pem := n.Path("/fifo"), n.Path(fixture.Link)
	fixture.Must(t, unix.Mkfifo(fifo, 0o600))
	for _, user := range []clientcmdapi.AuthInfo{
		{ClientCertificate: fifo, ClientKey: pem},
		{ClientCertificateData: pair.Cert, ClientKey: fifo},
		{TokenFile: fifo},
	} {
		n.Use(user)
		if s := load(n); !errors.Is(s.Err, kubeconfig.ErrNotAFile) && !errors.Is(s.Client.Err, host.ErrNotAFile) {
			t.Errorf("%v: %+v", user, s)
		}
	}
	n.Server.CertificateAuthority, n.Server.CertificateAuthorityData = fifo, nil
	n.WriteKubeconfig()
	if s := load(n); !errors.Is(s.Err, kubeconfig.ErrNotAFile) {
		t.Errorf("the CA: %v", s.Err)
	}
}

func TestPathsInTheKubeconfigStayInsideTheRoot(t *testing.T) {
	n, _ := fixture.StandIn(t)
	outside, _ := fixture.StandIn(t)
	outside.Join()
	n.Use(outside.User)
	s := load(n)
	hasCertificate := len(s.Config.CertData) > 0 || s.Config.CertFile != ""
	if !errors.Is(s.Client.Err, kubeconfig.ErrCertificateMissing) || hasCertificate {
		t.Errorf("got %+v", s.Client)
	}
}

func TestSameGoesByContents(t *testing.T) {
	n, _ := fixture.StandIn(t)
	n.Server.CertificateAuthority, n.Server.CertificateAuthorityData = n.Write("/ca.crt", n.CA.Cert), nil
	n.User.TokenFile = n.Write("/token", []byte("one"))
	pair := n.Join()
	last := load(n)
	n.Write("/copy.pem", pair.PEM())
	n.Symlink("/copy.pem", fixture.Link)
	if s := load(n); !s.Same(last) || s.Client.Target != "/copy.pem" || !slices.Contains(s.Visited, n.Path("/copy.pem")) {
		t.Errorf("the same bytes elsewhere: %+v", s)
	}
	for path, data := range map[string][]byte{
		"/ca.crt":          n.ClientCA.Cert,
		"/token":           []byte("two"),
		"/copy.pem":        n.Good().PEM(),
		fixture.Kubeconfig: append(n.Render(n.User), '\n'),
	} {
		n.Write(path, data)
		s := load(n)
		if s.Same(last) {
			t.Errorf("a change of %s went unnoticed", path)
		}
		last = s
	}
}

func TestSpareAmongTenThousandOldCertificates(t *testing.T) {
	n, _ := fixture.StandIn(t)
	n.Join()
	name := func(i int) string { return fmt.Sprintf("%s/kubelet-client-2001-%05d.pem", fixture.CertDir, i) }
	old := n.Write("/old.pem", n.Good().PEM())
	for i := range 10_000 {
		fixture.Must(t, os.Link(old, n.Path(name(i))))
	}
	healthy := load(n)
	n.Write(fixture.Link, nil)
	broken := load(n)
	if healthy.Client.Err != nil || broken.Spare == nil || string(broken.Spare.CertPath) != n.Path(name(9999)) {
		t.Errorf("the error is %v, and the spare %+v", healthy.Client.Err, broken.Spare)
	}
	if extra := len(broken.Visited) - len(healthy.Visited); extra > 8 || len(healthy.Visited) > 50 {
		t.Errorf("%d paths, and %d more when broken", len(healthy.Visited), extra)
	}
}

func TestEveryFileErrorCanBeMatched(t *testing.T) {
	for kind, spoil := range map[error]func(*fixture.Node){
		kubeconfig.ErrNotAFile:   func(n *fixture.Node) { n.Symlink("/etc", fixture.Link) },
		kubeconfig.ErrTooLarge:   func(n *fixture.Node) { n.Write(fixture.Link, make([]byte, 5<<20)) },
		kubeconfig.ErrBrokenLink: func(n *fixture.Node) { n.Symlink("/gone", fixture.Link) },
		kubeconfig.ErrUnreadable: func(n *fixture.Node) { n.Symlink(strings.Repeat("x", 300), fixture.Link) },
	} {
		n, _ := fixture.StandIn(t)
		n.Join()
		spoil(n)
		if err := load(n).Client.Err; !errors.Is(err, kind) {
			t.Errorf("%v is not %v", err, kind)
		}
	}
}
