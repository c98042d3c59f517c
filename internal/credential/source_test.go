package credential

import (
	"cmp"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestOptionsBeatTheKubeletWhichBeatsTheKnownLocations(t *testing.T) {
	t.Parallel()
	const (
		k3s       = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
		onKubeadm = fixture.Kubeconfig + " " + fixture.CertDir + " " + fixture.Bootstrap
		onK3s     = k3s + " " + string(distro.CertDir)
	)
	own := kubelet.Flags{Kubeconfig: "/own", CertDir: "/own-pki", Bootstrap: "/own-bootstrap"}
	absent := kubelet.Flags{Kubeconfig: "/absent", CertDir: "/own-pki"}
	joining := kubelet.Flags{Kubeconfig: "/absent", CertDir: "/own-pki", Bootstrap: "/own-bootstrap"}
	stopped := func(flags kubelet.Flags) *kubelet.Kubelet { return &kubelet.Kubelet{Flags: flags} }
	running := func(flags kubelet.Flags) *kubelet.Kubelet {
		return &kubelet.Kubelet{State: kubelet.Running, Flags: flags}
	}
	for name, tc := range map[string]struct {
		opts    Options
		kubelet *kubelet.Kubelet
		known   string
		// want is who chose, the kubeconfig, the pki directory and any bootstrap kubeconfig.
		want string
	}{
		"no kubelet":           {want: "location " + onKubeadm},
		"a standalone kubelet": {kubelet: &kubelet.Kubelet{}, want: "location " + onKubeadm},
		"a kubelet":            {kubelet: stopped(own), want: "kubelet /own /own-pki /own-bootstrap"},
		"its file is missing":  {kubelet: stopped(absent), want: "kubelet /absent /own-pki"},
		"left over on k3s":     {kubelet: stopped(absent), known: k3s, want: "location " + onK3s},
		"crash-looping on k3s": {kubelet: running(absent), known: k3s, want: "location " + onK3s},
		"joining beside k3s":   {kubelet: running(joining), known: k3s, want: "kubelet /absent /own-pki /own-bootstrap"},
		"it has no bootstrap": {
			kubelet: stopped(kubelet.Flags{Kubeconfig: fixture.Kubeconfig}),
			want:    "kubelet " + fixture.Kubeconfig + " " + fixture.CertDir,
		},
		"its own file by flag": {
			opts: Options{Kubeconfig: "/./own"}, kubelet: stopped(own), want: "flag /own /own-pki /own-bootstrap",
		},
		"another file by flag": {
			opts: Options{Kubeconfig: fixture.Kubeconfig}, kubelet: stopped(own), want: "flag " + onKubeadm,
		},
		"only --cert-dir is set": {
			opts: Options{CertDir: "/pki"}, kubelet: stopped(own), want: "kubelet /own /pki /own-bootstrap",
		},
	} {
		n, _ := fixture.StandIn(t)
		text := n.Render(clientcmdapi.AuthInfo{Token: n.Token})
		for _, path := range []string{"/own", "/own-bootstrap", fixture.Bootstrap, cmp.Or(tc.known, fixture.Kubeconfig)} {
			n.Write(path, text)
		}
		tc.opts.HostRoot = n.Root
		f := (&Source{Options: &tc.opts, Kubelet: tc.kubelet}).Read()
		got := strings.Join([]string{f.ChosenBy(), string(f.Path), string(f.CertDir), string(f.Bootstrap)}, " ")
		if strings.TrimSpace(got) != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestReadLastsThroughARotation(t *testing.T) {
	t.Parallel()
	n := joinedNode(t)
	n.Remove(fixture.Link)
	read := make(chan Files)
	go func() {
		read <- (&Source{Options: &Options{HostRoot: n.Root}}).ReadPastGap(t.Context(), fixture.Deadline)
	}()
	time.Sleep(3 * GapPoll) // Without this the test passes too easily, but still passes.
	n.Symlink(n.Write("/new.pem", n.Good().PEM()), fixture.Link)
	if f := <-read; f.Client.Err != nil {
		t.Error(f.Client.Err)
	}
}

func TestGapFilter(t *testing.T) {
	n := joinedNode(t)
	source := &Source{Options: &Options{HostRoot: n.Root}}
	whole := source.Read()
	n.Remove(fixture.Link)
	noCertificate := source.Read()
	n.Remove(fixture.Kubeconfig)
	nothing := source.Read()

	g, start := GapFilter{Limit: RotationGap}, time.Unix(1000, 0)
	for i, tc := range []struct {
		at       time.Duration
		files    Files
		accepted bool
	}{
		{0, nothing, true}, // Nothing is expected yet.
		{0, whole, true},
		{time.Second, noCertificate, false},
		{time.Second + RotationGap - 1, nothing, false},
		{2 * time.Second, whole, true},
		{3 * time.Second, noCertificate, false}, // This is a new gap.
		{3*time.Second + RotationGap, noCertificate, true},
		{4 * time.Second, noCertificate, true},
	} {
		if got := g.Accepts(tc.files, start.Add(tc.at)); got != tc.accepted || g.Holding() == got {
			t.Errorf("read %d: accepted is %t", i, got)
		}
	}
}
