//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// shippedFile returns a file under deploy/, with each old text replaced by the
// new one that follows it.
func shippedFile(t testing.TB, name string, oldNew ...string) string {
	t.Helper()
	text := textOf(t, filepath.Join("../../deploy", name))
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("deploy/%s does not contain %q", name, oldNew[i])
		}
		text = strings.ReplaceAll(text, oldNew[i], oldNew[i+1])
	}
	return text
}

func textOf(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func removePath(t testing.TB, path string) {
	t.Helper()
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
}

// installedBinary is where the packages put the program.
const installedBinary = "/usr/bin/kubelet-ready"

func installBinary(t testing.TB) {
	t.Helper()
	cluster.Run(t, "install", binary, installedBinary)
	t.Cleanup(func() { removePath(t, installedBinary) })
}

// linkNodeCertificate makes a new certificate from ca the node's current one.
// A running kubelet goes on with the one that it holds in memory.
func linkNodeCertificate(t *testing.T, ca *testca.CA) {
	t.Helper()
	pair := ca.Issue(testca.Node(cluster.NodeName))
	path := filepath.Join(cluster.CertDir, "kubelet-client-"+pair.Leaf.SerialNumber.String()+".pem")
	cluster.Run(t, "ln", "-sf", cluster.WriteFile(t, path, pair.PEM()), cluster.CurrentCertPath)
}

// layOutJoinedNode writes the files of a node that has joined c, with no kubelet.
func layOutJoinedNode(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	t.Cleanup(func() {
		removePath(t, filepath.Dir(cluster.KubeconfigPath))
		removePath(t, filepath.Dir(cluster.CertDir))
	})
	cluster.WriteFile(t, cluster.KubeconfigPath, c.Kubeconfig(clientcmdapi.AuthInfo{
		ClientCertificate: cluster.CurrentCertPath,
		ClientKey:         cluster.CurrentCertPath,
	}))
	linkNodeCertificate(t, c.CA)
}
