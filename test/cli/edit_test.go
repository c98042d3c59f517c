package cli

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// An editCase is a fault whose repair edits a kubeconfig.
type editCase struct {
	reason probe.Reason
	// cause changes a healthy node, whose kubeconfig is written afterwards.
	cause func(*fixture.Node)
	// target is the file that the edit writes, and meant is what it must change.
	target string
	meant  func(*fixture.Node, *clientcmdapi.AuthInfo, *clientcmdapi.Cluster)
}

func nameTheLink(_ *fixture.Node, user *clientcmdapi.AuthInfo, _ *clientcmdapi.Cluster) {
	user.ClientCertificate, user.ClientCertificateData = fixture.Link, nil
	user.ClientKey, user.ClientKeyData = fixture.Link, nil
}

var editCases = []editCase{
	{
		reason: probe.CertificateExpired,
		cause:  func(n *fixture.Node) { n.Embed(n.Expired()) },
		target: fixture.Kubeconfig,
		meant:  nameTheLink,
	},
	{
		reason: probe.CertificateExpired,
		cause: func(n *fixture.Node) {
			old := n.Write("/old pki/it's: #1.pem", n.Expired().PEM())
			n.User = clientcmdapi.AuthInfo{ClientCertificate: old, ClientKey: old}
		},
		target: fixture.Kubeconfig,
		meant:  nameTheLink,
	},
	{
		reason: probe.ServerUntrusted,
		cause: func(n *fixture.Node) {
			n.Embed(n.Good())
			n.Write("/etc/kubernetes/pki/ca.crt", n.CA.Cert)
			n.Server.CertificateAuthorityData = testca.New("kubernetes").Cert
		},
		target: fixture.Kubeconfig,
		meant: func(n *fixture.Node, _ *clientcmdapi.AuthInfo, cluster *clientcmdapi.Cluster) {
			cluster.CertificateAuthorityData = n.CA.Cert
		},
	},
	{
		reason: probe.Unauthorized,
		cause: func(n *fixture.Node) {
			n.Install(n.Foreign())
			n.Server.CertificateAuthorityData, n.Server.CertificateAuthority = nil, "pki/ca.crt"
			n.Write("/etc/kubernetes/pki/ca.crt", n.CA.Cert)
		},
		target: fixture.Bootstrap,
		meant: func(n *fixture.Node, user *clientcmdapi.AuthInfo, cluster *clientcmdapi.Cluster) {
			user.Token, user.ClientCertificate, user.ClientKey = n.BootstrapToken, "", ""
			cluster.CertificateAuthority = n.Path("/etc/kubernetes/pki/ca.crt")
		},
	},
}

func TestPrintedEditsMakeJustTheirChangeInAnySpelling(t *testing.T) {
	t.Parallel()
	for seed := range uint64(120) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, tc := rand.New(rand.NewPCG(seed, 0)), editCases[int(seed)%len(editCases)]
			n, _ := fixture.StandIn(t)
			n.Join()
			tc.cause(n)
			original := spellKubeconfig(random, n)
			n.Write(fixture.Kubeconfig, original)
			edit := printedEdit(t, n, tc.reason)

			want, err := clientcmd.Load(original)
			fixture.Must(t, err)
			current := want.Contexts[want.CurrentContext]
			tc.meant(n, want.AuthInfos[current.AuthInfo], want.Clusters[current.Cluster])

			failToPaste(t, n, edit, failures[random.IntN(len(failures))])
			for range 2 {
				paste(t, edit, "set -o noclobber").Exits(0)
				got, err := clientcmd.Load([]byte(readText(t, n.Path(tc.target))))
				if err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("client-go does not read what was meant, with the error %v", err)
				}
				wantOriginalKept(t, n, string(original))
				nodeCommand(t, n, "check", "--kubeconfig", tc.target).Go().Exits(0)
				failToPaste(t, n, edit, failures[random.IntN(len(failures))])
			}
		})
	}
}

// printedEdit returns the command that edits a kubeconfig, with the node's root before each file that it opens.
func printedEdit(t *testing.T, n *fixture.Node, reason probe.Reason) string {
	r := nodeCommand(t, n, "check", "--output=json").Go().Report()
	i := slices.IndexFunc(r.Steps, func(s probe.Step) bool { return strings.Contains(s.Command, "edit-kubeconfig") })
	if r.Reason != reason || i < 0 {
		t.Fatalf("want %s and an edit, got %s: %s; %s", reason, r.Reason, r.Message, r.Hint)
	}
	return strings.NewReplacer("/etc/", n.Path("/etc")+"/", "TOKEN", n.BootstrapToken).Replace(r.Steps[i].Command)
}

// failures are lines for a shell, each of which makes one part of an edit fail.
var failures = []string{
	"kubelet-ready() { return 127; }",
	"kubelet-ready() { echo 'apiVersion: v1'; return 1; }",
	"mv() { return 1; }",
	"cp() { return 1; }; install() { return 1; }",
	"ulimit -f 0",
}

// paste runs a command in a shell, after a line that prepares it.
func paste(t *testing.T, command, prepare string) *program.Process {
	p := program.Command(t, "bash", "-c", prepare+"\n"+command)
	p.Env = []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}
	return p.Go()
}

func failToPaste(t *testing.T, n *fixture.Node, command, failure string) {
	t.Helper()
	before := kubeconfigFiles(t, n)
	paste(t, command, failure).Exits(1)
	if !reflect.DeepEqual(kubeconfigFiles(t, n), before) {
		t.Fatalf("after %q, the files have changed", failure)
	}
}

// kubeconfigFiles returns the text of each file beside the kubeconfig. It requires that only the owner can read them.
func kubeconfigFiles(t *testing.T, n *fixture.Node) map[string]string {
	paths, err := filepath.Glob(n.Path("/etc/kubernetes/*.conf*"))
	fixture.Must(t, err)
	texts := map[string]string{}
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || info.Size() == 0 {
			t.Fatalf("%s is empty or open to others, with the error %v", path, err)
		}
		texts[filepath.Base(path)] = readText(t, path)
	}
	return texts
}

func wantOriginalKept(t *testing.T, n *fixture.Node, original string) {
	t.Helper()
	files := kubeconfigFiles(t, n)
	if files["kubelet.conf"] != original && files["kubelet.conf.~1~"] != original {
		t.Fatal("the original is gone")
	}
	for name := range files {
		if strings.HasSuffix(name, ".edit") {
			t.Fatalf("%s is left", name)
		}
	}
}

func readText(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	fixture.Must(t, err)
	return string(data)
}

func TestEditPrintsOnlyIntoAnEmptyFileThatIsNoMoreOpen(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Embed(n.Good())
	source, out := n.Path(fixture.Kubeconfig), n.Path("/out")
	for _, tc := range []struct {
		sourceMode    fs.FileMode
		prepare, rest string
		status        int
	}{
		{0o600, "install -m 600 /dev/null " + out, "--certificate /a >" + out, 0},
		{0o644, "install -m 644 /dev/null " + out, "--certificate /a >" + out, 0},
		{0o600, "install -m 640 /dev/null " + out, "--certificate /a >" + out, 1},
		{0o644, "install -m 644 /dev/null " + out, "--token hunter2 >" + out, 1},
		{0o600, "", "--certificate /a", 1},
		{0o600, "", "--certificate /a >>" + source, 1},
		{0o600, "install -m 600 /dev/null " + out, "--ca " + source + " >" + out, 1},
		{0o600, "", "--token TOKEN", 2},
		{0o600, "", "--token=", 2},
		{0o600, "", "--token hunter2 --ca /a", 2},
		{0o600, "", "hunter2", 2},
	} {
		fixture.Must(t, os.Chmod(source, tc.sourceMode))
		p := paste(t, "kubelet-ready edit-kubeconfig "+source+" "+tc.rest, tc.prepare).Exits(tc.status)
		if p.Out.String() != "" || strings.Contains(p.Log.String(), "hunter2") {
			t.Errorf("%s has printed a secret", tc.rest)
		}
	}
}

func TestEditPassesOnNoSecretThatIsInTheWrongPlace(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	source, out := n.Path(fixture.Kubeconfig), n.Path("/out")
	fresh := "install -m 600 /dev/null " + out

	withKey := n.Write("/ca-and-key.pem", n.CA.PEM())
	paste(t, "kubelet-ready edit-kubeconfig "+source+" --ca "+withKey+" >"+out, fresh).Exits(0)
	edited, err := clientcmd.LoadFromFile(out)
	fixture.Must(t, err)
	if !slices.Equal(edited.Clusters["default-cluster"].CertificateAuthorityData, n.CA.Cert) {
		t.Error("more than the certificate is embedded")
	}

	for _, args := range []string{"hunter2 --token " + source, source + " --ca hunter2", source + " -hunter2"} {
		p := paste(t, "! kubelet-ready edit-kubeconfig "+args+" >"+out, fresh).Exits(0)
		if log := p.Log.String(); log == "" || strings.Contains(log, "hunter2") {
			t.Errorf("for %s, got %q", args, log)
		}
	}

	if os.Geteuid() != 0 {
		t.Skip("only root can give a file to another user")
	}
	p := paste(t, "kubelet-ready edit-kubeconfig "+source+" --token hunter2 >"+out, fresh+"; chown 65534 "+out).Exits(1)
	if !strings.Contains(p.Log.String(), "an empty file of yours") || readText(t, out) != "" {
		t.Errorf("for another user's file, got %q", p.Log.String())
	}
}
