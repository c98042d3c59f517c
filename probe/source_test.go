package probe

import (
	"cmp"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestOptionsBeatTheKubeletWhichBeatsTheKnownLocations(t *testing.T) {
	t.Parallel()
	const k3s = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
	own := kubelet.Flags{Kubeconfig: "/own", CertDir: "/own-pki", Bootstrap: "/own-bootstrap"}
	absent := kubelet.Flags{Kubeconfig: "/absent", CertDir: "/own-pki"}
	joining := kubelet.Flags{Kubeconfig: "/absent", CertDir: "/own-pki", Bootstrap: "/own-bootstrap"}
	for name, tc := range map[string]struct {
		opts    Options
		kubelet *kubelet.Kubelet
		known   string
		want    [4]string // the source, the kubeconfig, the pki directory and the bootstrap kubeconfig
	}{
		"no kubelet":             {want: [4]string{"location", fixture.Kubeconfig, fixture.CertDir, fixture.Bootstrap}},
		"a standalone kubelet":   {kubelet: &kubelet.Kubelet{}, want: [4]string{"location", fixture.Kubeconfig, fixture.CertDir, fixture.Bootstrap}},
		"a kubelet":              {kubelet: &kubelet.Kubelet{Flags: own}, want: [4]string{"kubelet", "/own", "/own-pki", "/own-bootstrap"}},
		"its file is missing":    {kubelet: &kubelet.Kubelet{Flags: absent}, want: [4]string{"kubelet", "/absent", "/own-pki", ""}},
		"left over on k3s":       {kubelet: &kubelet.Kubelet{Flags: absent}, known: k3s, want: [4]string{"location", k3s, "", ""}},
		"crash-looping on k3s":   {kubelet: &kubelet.Kubelet{State: kubelet.Running, Flags: absent}, known: k3s, want: [4]string{"location", k3s, "", ""}},
		"joining beside k3s":     {kubelet: &kubelet.Kubelet{State: kubelet.Running, Flags: joining}, known: k3s, want: [4]string{"kubelet", "/absent", "/own-pki", "/own-bootstrap"}},
		"it has no bootstrap":    {kubelet: &kubelet.Kubelet{Flags: kubelet.Flags{Kubeconfig: fixture.Kubeconfig}}, want: [4]string{"kubelet", fixture.Kubeconfig, fixture.CertDir, ""}},
		"its own file by flag":   {opts: Options{Kubeconfig: "/./own"}, kubelet: &kubelet.Kubelet{Flags: own}, want: [4]string{"flag", "/own", "/own-pki", "/own-bootstrap"}},
		"another file by flag":   {opts: Options{Kubeconfig: fixture.Kubeconfig}, kubelet: &kubelet.Kubelet{Flags: own}, want: [4]string{"flag", fixture.Kubeconfig, fixture.CertDir, fixture.Bootstrap}},
		"only --cert-dir is set": {opts: Options{CertDir: "/pki"}, kubelet: &kubelet.Kubelet{Flags: own}, want: [4]string{"kubelet", "/own", "/pki", "/own-bootstrap"}},
	} {
		n, _ := fixture.StandIn(t)
		text := n.Render(clientcmdapi.AuthInfo{Token: n.Token})
		for _, path := range []string{"/own", "/own-bootstrap", fixture.Bootstrap, cmp.Or(tc.known, fixture.Kubeconfig)} {
			n.Write(path, text)
		}
		tc.opts.HostRoot = n.Root
		f := (&source{opts: &tc.opts, kubelet: tc.kubelet}).read()
		tc.want[2] = cmp.Or(tc.want[2], string(distro.At(f.Path).CertDir))
		if got := [4]string{f.kubeconfigSource(), string(f.Path), string(f.CertDir), string(f.Bootstrap)}; got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWatchMovesToAKubeletThatStartsLater(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	r := watching(t, Options{HostRoot: n.Root})
	r.becomes(Ready)
	r.loop.kubelets <- &kubelet.Kubelet{PID: 7, Flags: kubelet.Flags{Kubeconfig: "/own"}}
	r.becomes(KubeconfigMissing)
	n.Write("/own", n.Render(n.User))
	if report := r.becomes(Ready); report.Kubeconfig != "/own" || report.KubeconfigSource != "kubelet" {
		t.Errorf("got %+v", report)
	}
}
