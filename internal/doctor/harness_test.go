package doctor

import (
	"crypto/x509"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/cri"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/kubeconfig"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// certificateAt returns a certificate without a key, which is in date.
func certificateAt(path kubeconfig.Path) *kubeconfig.KeyPair {
	leaf := &x509.Certificate{NotBefore: now.Add(-time.Hour), NotAfter: now.Add(1000 * time.Hour)}
	return &kubeconfig.KeyPair{CertPath: path, Leaf: leaf}
}

// healthy returns the facts of a kubeadm node that works.
func healthy() *Facts {
	link, config := certificateAt(distro.CertDir.Join(distro.ClientLink)), &rest.Config{Host: "https://api:6443"}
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
		Identity: apiserver.Identity{Username: "system:node:node-1", Groups: []string{apiserver.NodesGroup}},
		Clock:    credential.Clock{Known: true},
		Node:     credential.NodeState{Known: true, Node: apiserver.Node{Ready: true, BootID: "ours"}},
		Lease:    credential.LeaseState{Known: true, Renewed: now.Add(-5 * time.Second)},
	}
	running := kubelet.Kubelet{Unit: "kubelet.service", State: kubelet.Running}
	settings := kubelet.Config{RotateCertificates: true}
	half := host.FileSystem{Size: 100 << 30, Free: 50 << 30, FreeForRoot: 55 << 30, Inodes: 1000, FreeInodes: 900}
	return &Facts{
		Credential:      credential.Evidence{Files: files, Now: now, Answer: answer},
		HasRotatingCert: true,
		BootID:          fact("ours", nil),
		Kubelet:         fact(&kubelet.Details{Kubelet: running, NodeName: "node-1", Age: time.Hour}, nil),
		Config:          fact(&settings, nil),
		Services: Services{
			Dirs: []Dir{{Path: "/var/lib/kubelet", FileSystem: half, Mount: host.Mount{Point: "/var"}}},
			Runtime: &Runtime{
				Socket: kubelet.DefaultRuntimeSocket, Unit: "containerd.service",
				Version: cri.Version{Name: "containerd", Version: "v1"},
			},
		},
	}
}

// A testCase changes a healthy node, and says what a check must then find.
type testCase struct {
	change func(*Facts)
	status finding.Status
	reason finding.Reason
	// says and omits are looked for in all the text of the result, with its steps.
	says, omits string
	// neverHasIt lets the check pass without a fact, since this kind of node never has it.
	neverHasIt bool
}

// testCheck runs one check on each case. It also holds the result to the rules of every check.
func testCheck(t *testing.T, check func(*Facts) finding.Result, cases map[string]testCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			f := healthy()
			if tc.change != nil {
				tc.change(f)
			}
			r := check(f)
			if r.Status != tc.status || r.Reason != tc.reason {
				t.Fatalf("want the status %d and the reason %q, got %+v", tc.status, tc.reason, r)
			}
			lines := []string{r.Message, finding.Hint(r.Steps), r.Seen, r.NotSeen}
			for _, warning := range r.Warnings {
				lines = append(lines, "warning: "+warning.Message)
				wantAdvice(t, warning)
			}
			text := strings.Join(lines, "\n")
			if !strings.Contains(text, tc.says) || (tc.omits != "" && strings.Contains(text, tc.omits)) {
				t.Errorf("want %q and not %q in:\n%s", tc.says, tc.omits, text)
			}
			if r.Status == finding.Passed && r.NotSeen != "" && !tc.neverHasIt {
				t.Errorf("the check has passed without a fact: %s", r.NotSeen)
			}
			if r.Reason != "" {
				wantAdvice(t, r)
			}
		})
	}
}

func wantAdvice(t *testing.T, r finding.Result) {
	inGroup := func(group finding.Group) bool {
		return slices.ContainsFunc(group.Rows, func(row finding.Row) bool { return row.Name == r.Reason })
	}
	if !slices.ContainsFunc(finding.Table, inGroup) {
		t.Errorf("%s has no row in internal/finding/table.go", r.Reason)
	}
	if r.Message == "" || len(r.Steps) == 0 {
		t.Errorf("a result with a reason needs a message and a step: %+v", r)
	}
	for _, step := range r.Steps {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", step.Command).CombinedOutput(); err != nil {
			t.Errorf("a shell cannot read %q: %s", step.Command, out)
		}
	}
}

// all returns a change that makes each of the given ones.
func all(changes ...func(*Facts)) func(*Facts) {
	return func(f *Facts) {
		for _, change := range changes {
			change(f)
		}
	}
}
