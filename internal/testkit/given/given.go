// Package given lets the tests of doctor's checks start from the facts of a healthy node, and change some of them. No
// such test needs a server.
package given

import (
	"crypto/x509"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

// Now is the time of the facts.
var Now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// CertificateAt returns a certificate without a key, which is in date.
func CertificateAt(path kubeconfig.Path) *kubeconfig.KeyPair {
	leaf := &x509.Certificate{NotBefore: Now.Add(-time.Hour), NotAfter: Now.Add(1000 * time.Hour)}
	return &kubeconfig.KeyPair{CertPath: path, Leaf: leaf}
}

// Healthy returns the facts of a kubeadm node that works.
func Healthy() *doctor.Facts {
	link, config := CertificateAt(distro.CertDir.Join(distro.ClientLink)), &rest.Config{Host: "https://api:6443"}
	link.Target = distro.CertDir.Join("kubelet-client-2030-01-01-11-00-00.pem")
	files := credential.Files{
		Snapshot: &kubeconfig.Snapshot{
			Path: "/etc/kubernetes/kubelet.conf", CertDir: distro.CertDir, Config: config, Client: link, Store: link,
		},
		Options: &credential.Options{HostRoot: "/", RequireNode: true, RequireHeartbeat: true, RequireNodeReady: true},
		Sent:    credential.Sent{Config: config, Certificate: link, NodeName: "node-1"},
	}
	answer := &credential.Answer{
		Files:    files,
		Identity: kube.Identity{Username: "system:node:node-1", Groups: []string{kube.NodesGroup}},
		Clock:    credential.Clock{Known: true},
		Node:     credential.NodeState{Known: true, Node: kube.Node{Ready: true, BootID: "ours"}},
		Lease:    credential.LeaseState{Known: true, Renewed: Now.Add(-5 * time.Second)},
	}
	running := kubeletinfo.Kubelet{Unit: "kubelet.service", State: kubeletinfo.Running}
	half := host.FileSystem{Size: 100 << 30, Free: 50 << 30, FreeForRoot: 55 << 30, Inodes: 1000, FreeInodes: 900}

	f := &doctor.Facts{}
	f.Kubelet.Credential, f.Kubelet.HasRotatingCert = credential.Evidence{Files: files, Now: Now, Answer: answer}, true
	f.Kubelet.Process.Value = &kubeletinfo.Details{Kubelet: running, NodeName: "node-1", Age: time.Hour}
	f.Kubelet.Config.Value = &kubeletinfo.Config{RotateCertificates: true}
	f.Node.BootID.Value = "ours"
	f.Disk.Dirs = []disk.Dir{{Path: "/var/lib/kubelet", FileSystem: half, Mount: host.Mount{Point: "/var"}}}
	f.Pods.Runtime = &pods.Runtime{
		Socket: kubeletinfo.DefaultRuntimeSocket, Unit: "containerd.service",
		Version: runtime.Version{Name: "containerd", Version: "v1"},
	}
	return f
}

// Judge runs all checks on facts that a test has changed.
func Judge(f *doctor.Facts) report.Judgement {
	f.Connect()
	return f.Judge()
}

// A Case changes a healthy node, and says what a check must then find.
type Case struct {
	Change func(*doctor.Facts)
	// Status is empty for a check that does not apply.
	Status report.Status
	Reason report.Reason
	// Says and Omits are looked for in all the text of the result, with its steps.
	Says, Omits string
	// NeverHasIt lets the check pass without a fact, since this kind of node never has it.
	NeverHasIt bool
}

// Run runs the check of that name on each case. It also holds the result to the rules of every check.
func Run(t *testing.T, name string, cases map[string]Case) {
	run(t, cases, func(f *doctor.Facts) report.Result {
		checks := f.Checks()
		c := checks[slices.IndexFunc(checks, func(c check.Check) bool { return c.Name == name })]
		if c.Applies != nil && !c.Applies() {
			return report.Result{}
		}
		return c.Run()
	})
}

// RunWarning is Run for a warning, which is taken for a check that fails if any check gives that warning.
func RunWarning(t *testing.T, reason report.Reason, cases map[string]Case) {
	run(t, cases, func(f *doctor.Facts) report.Result {
		isOther := func(warning report.Finding) bool { return warning.Reason != reason }
		return report.Strictly(slices.DeleteFunc(f.Judge().Warnings, isOther))
	})
}

func run(t *testing.T, cases map[string]Case, look func(*doctor.Facts) report.Result) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			f := Healthy()
			if tc.Change != nil {
				tc.Change(f)
			}
			f.Connect()
			r := look(f)
			if r.Status != tc.Status || r.Reason != tc.Reason {
				t.Fatalf("want the status %q and the reason %q, got %+v", tc.Status, tc.Reason, r)
			}
			lines := []string{r.Message, report.Hint(r.Steps), r.Seen, r.NotSeen}
			for _, warning := range r.Warnings {
				lines = append(lines, "warning: "+warning.Message)
				wantAdvice(t, warning)
			}
			text := strings.Join(lines, "\n")
			if !strings.Contains(text, tc.Says) || (tc.Omits != "" && strings.Contains(text, tc.Omits)) {
				t.Errorf("want %q and not %q in:\n%s", tc.Says, tc.Omits, text)
			}
			if r.Status == report.StatusOK && r.NotSeen != "" && !tc.NeverHasIt {
				t.Errorf("the check has passed without a fact: %s", r.NotSeen)
			}
			if r.Reason != "" {
				wantAdvice(t, r.Finding)
			}
		})
	}
}

func wantAdvice(t *testing.T, f report.Finding) {
	if !f.Reason.IsKnown() {
		t.Errorf("%s has no row in internal/report/table.go", f.Reason)
	}
	if f.Message == "" || len(f.Steps) == 0 {
		t.Errorf("a finding needs a message and a step: %+v", f)
	}
	for _, step := range f.Steps {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", step.Command).CombinedOutput(); err != nil {
			t.Errorf("a shell cannot read %q: %s", step.Command, out)
		}
	}
}

// All returns a change that makes each of the given ones.
func All(changes ...func(*doctor.Facts)) func(*doctor.Facts) {
	return func(f *doctor.Facts) {
		for _, change := range changes {
			change(f)
		}
	}
}
