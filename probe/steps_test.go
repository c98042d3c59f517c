package probe

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// runSed runs the step that edits the kubeconfig, on the node's files.
func runSed(t *testing.T, n *fixture.Node, r Report) {
	t.Helper()
	for _, step := range r.Steps {
		if strings.HasPrefix(step.Command, "sed ") {
			command := strings.NewReplacer(" /etc/", " "+n.Path("/etc")+"/", "TOKEN", n.BootstrapToken).Replace(step.Command)
			if out, err := exec.CommandContext(t.Context(), "sh", "-ec", command).CombinedOutput(); err != nil {
				t.Fatalf("%s: %s", command, out)
			}
			return
		}
	}
	t.Fatalf("no edit in %+v", r.Steps)
}

func TestEditsWorkOnAnySpellingOfTheKubeconfig(t *testing.T) {
	t.Parallel()
	for name, spell := range map[string]func([]byte) []byte{
		"YAML": func(text []byte) []byte { return text },
		"CRLF": func(text []byte) []byte { return []byte(strings.ReplaceAll(string(text), "\n", "\r\n")) },
		"JSON": func(text []byte) []byte {
			data, _ := yaml.YAMLToJSON(text)
			return data
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, _ := fixture.StandIn(t)
			opts := Options{HostRoot: n.Root}
			repair := func(reason Reason) {
				n.Write(fixture.Kubeconfig, spell(n.Render(n.User)))
				runSed(t, n, checked(t, opts, reason))
			}
			n.Install(n.Foreign())
			repair(Unauthorized)
			r := checked(t, Options{HostRoot: n.Root, Kubeconfig: fixture.Bootstrap}, Ready)
			if r.Identity.Username != "system:bootstrap:abcdef" {
				t.Errorf("the bootstrap kubeconfig is that of %+v", r.Identity)
			}

			n.Install(n.Good())
			n.Embed(n.Expired())
			repair(CertificateExpired)
			checked(t, opts, Ready)

			n.Embed(n.Good())
			n.Write("/etc/kubernetes/pki/ca.crt", n.CA.Cert)
			n.Server.CertificateAuthorityData = testca.New("kubernetes").Cert
			repair(ServerUntrusted)
			checked(t, opts, Ready)
		})
	}
}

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
		"k0s": {"/var/lib/k0s/kubelet.conf", "", "mv /var/lib/k0s/kubelet.conf ", "k0sworker"},
		"a k0s controller": {
			"/var/lib/k0s/kubelet.conf", "k0scontroller.service", "systemctl restart k0scontroller", "k0sworker",
		},
		"k0s with balancing": {k0sCopy, "k0sworker.service", "mv /var/lib/k0s/kubelet.conf ", k0sCopy},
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
