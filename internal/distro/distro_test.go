package distro_test

import (
	"os/exec"
	"path"
	"reflect"
	"slices"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

const journal = "journalctl -n 50 --no-pager -u "

func TestEveryRowIsFoundAndComplete(t *testing.T) {
	for _, row := range distro.Known {
		t.Run(string(row.Kubeconfig), func(t *testing.T) {
			d := distro.At(row.Kubeconfig)
			if d.Name != row.Name || d.Kubeconfig != row.Kubeconfig || (row.Restart != "" && d.Restart != row.Restart) {
				t.Errorf("At returns %+v", d)
			}
			for _, p := range append([]host.Path{d.Kubeconfig, d.CertDir}, d.Bootstrap...) {
				if !path.IsAbs(string(p)) || path.Clean(string(p)) != string(p) {
					t.Errorf("%q is not a clean, absolute path", p)
				}
			}
			needsCommand := d.Renewal == distro.ByCommand || d.Renewal == distro.ByJoinToken || d.Renewal == distro.ByRejoin
			if needsCommand != (d.Renew != "") {
				t.Errorf("renewal %d has the command %q", d.Renewal, d.Renew)
			}
			if d.IssuesCertificates() && len(d.Bootstrap) > 0 {
				t.Error("it issues the certificates itself, yet has a bootstrap kubeconfig")
			}
			for _, p := range d.Bootstrap {
				if !slices.Contains(distro.At("").Bootstrap, p) {
					t.Errorf("%s is not searched when there is no kubeconfig", p)
				}
			}
			for _, command := range []string{d.Restart, d.Log, d.Renew} {
				// With -n, the shell parses the command and does not run it.
				if output, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", command).CombinedOutput(); err != nil {
					t.Errorf("a shell cannot parse %q: %v: %s", command, err, output)
				}
			}
		})
	}
}

func TestUnknownPathGetsAPlainKubeletService(t *testing.T) {
	want := distro.Distribution{
		CertDir:   "/var/lib/kubelet/pki",
		Bootstrap: []host.Path{"/opt/node/bootstrap-kubelet.conf"},
		Restart:   "systemctl restart kubelet",
		Log:       journal + "kubelet",
	}
	if got := distro.At("/opt/node/config"); !reflect.DeepEqual(got, want) || !got.UsesKubeletService() {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUnitDecidesTheDistributionAndTheCommands(t *testing.T) {
	const kubeadm, rke2Log = "/etc/kubernetes/kubelet.conf", "tail -n 50 /var/lib/rancher/rke2/agent/logs/kubelet.log"
	for _, c := range []struct {
		unit, name, log string
		certDir         host.Path
	}{
		{"kubelet", "kubeadm", journal + "kubelet", distro.CertDir},
		{"my-kubelet", "kubeadm", journal + "my-kubelet", distro.CertDir},
		{"k0sworker", "k0s", journal + "k0sworker", "/var/lib/k0s/kubelet/pki"},
		{"rke2-agent", "RKE2", rke2Log, distro.CertDir},
	} {
		d := distro.InUnit(c.unit+".service", kubeadm)
		if d.Name != c.name || d.Log != c.log || d.CertDir != c.certDir || d.Restart != "systemctl restart "+c.unit {
			t.Errorf("%s: got %+v", c.unit, d)
		}
		if got := d.UsesKubeletService(); got != (c.unit == "kubelet") {
			t.Errorf("%s: UsesKubeletService is %t", c.unit, got)
		}
	}
}

func TestOnlyAKubeletsServiceRunsTheKubelet(t *testing.T) {
	for unit, want := range map[string]bool{
		"kubelet.service": true, "snap.kubelet.daemon.service": true, "rke2-server.service": true,
		"containerd.service": false, "getty@kubelet.service": false, "kubelet@1.service": false, "": false,
	} {
		if got := distro.RunsKubelet(unit); got != want {
			t.Errorf("%q: got %t", unit, got)
		}
	}
}
