package probe

import (
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

func TestAdviceForOtherDistributions(t *testing.T) {
	t.Parallel()
	const k0sCopy = "/run/k0s/nllb/kubeconfig.yaml"
	for name, tc := range map[string]struct {
		path        kubeconfig.Path
		unit        string
		says, omits string
	}{
		"MicroK8s": {
			"/var/snap/microk8s/current/credentials/kubelet.config", "", "microk8s add-node", "refresh-certs",
		},
		"k0s": {"/var/lib/k0s/kubelet.conf", "", "=numbered /var/lib/k0s/kubelet.conf ", "k0sworker"},
		"a k0s controller": {
			"/var/lib/k0s/kubelet.conf", "k0scontroller.service", "systemctl restart k0scontroller", "k0sworker",
		},
		"k0s with balancing":   {k0sCopy, "k0sworker.service", "=numbered /var/lib/k0s/kubelet.conf ", k0sCopy},
		"Canonical Kubernetes": {fixture.Kubeconfig, "snap.k8s.kubelet.service", "k8s refresh-certs", "kubeadm"},
		"RKE1":                 {"/etc/kubernetes/ssl/kubecfg-kube-node.yaml", "", "rke cert rotate", "--require"},
		"RKE2": {
			"/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "rke2-agent.service", "systemctl restart rke2-agent", "mv ",
		},
	} {
		n, _ := fixture.StandIn(t)
		n.Kubeconfig = string(tc.path)
		n.WriteKubeconfig()
		n.Install(n.Foreign())
		s := sourceFor(t, Options{HostRoot: n.Root})
		if tc.unit != "" {
			s.Kubelet = &kubelet.Kubelet{Unit: tc.unit, Flags: kubelet.Flags{Kubeconfig: tc.path}}
		}
		hint := checkSource(t.Context(), s, time.Now).Hint
		if !strings.Contains(hint, tc.says) || strings.Contains(hint, tc.omits) {
			t.Errorf("%s: %s", name, hint)
		}
	}
}

func TestRenewalOnK3sGoesByTheLastYear(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	n, _ := fixture.StandIn(t)
	n.Kubeconfig = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
	n.Install(n.Foreign()) // left by an earlier kubeadm, and never read by k3s
	for left, warnings := range map[time.Duration]int{150 * day: 0, 30 * day: 1} {
		n.Embed(n.Dated(-2000*day, left))
		if r := checked(t, Options{HostRoot: n.Root}, Ready); len(r.Warnings) != warnings || r.CertDir != fixture.CertDir {
			t.Errorf("with %s left: %+v in %s", left, r.Warnings, r.CertDir)
		}
	}
}

func TestOnlyADistributionThatServesLoopbackIsBlamedForIt(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		path   kubeconfig.Path
		unit   string
		blamed bool
	}{
		{"/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "", true},
		{"/etc/kubernetes/ssl/kubecfg-kube-node.yaml", "", false},
		{"/etc/kubernetes/kubeconfig-kubelet", "", false},
		{fixture.Kubeconfig, "my-kubelet.service", false},
	} {
		n, server := fixture.StandIn(t)
		n.Kubeconfig = string(tc.path)
		n.Join()
		server.Stop()
		s := sourceFor(t, Options{HostRoot: n.Root})
		if tc.unit != "" {
			s.Kubelet = &kubelet.Kubelet{Unit: tc.unit, Flags: kubelet.Flags{Kubeconfig: tc.path}}
		}
		hint := checkSource(t.Context(), s, time.Now).Hint
		if strings.Contains(hint, "should serve that address") != tc.blamed || !strings.Contains(hint, "on this node") {
			t.Errorf("%s: %s", tc.path, hint)
		}
	}
}
