//go:build e2e

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

func TestSidecarStaysReadyWhileARealKubeletRotates(t *testing.T) {
	c := cluster.Start(t, cluster.Options{AutoApprove: true, SigningDuration: 30 * time.Second})
	kubelet := c.NewKubelet(t, cluster.KubeletOptions{})
	sidecar := program.Serve(t, binary)
	sidecar.Becomes(probe.KubeconfigMissing)
	kubelet.Start()
	sidecar.Becomes(probe.Ready)

	seen := map[string]bool{}
	polls := sidecar.StaysReady(func() {
		for rotations := range 21 {
			fixture.Eventually(t, "the next rotation", func() bool {
				seen[sidecar.Status().Certificate.SHA256] = true
				return len(seen) > rotations
			})
		}
		c.StopControllers()
		fixture.Eventually(t, "the newest certificate", func() bool {
			pair, err := tls.LoadX509KeyPair(cluster.CurrentCertPath, cluster.CurrentCertPath)
			return err == nil && sidecar.Status().Certificate.SHA256 == fmt.Sprintf("%x", sha256.Sum256(pair.Leaf.Raw))
		})
	})
	t.Logf("%d rotations, %d polls", len(seen)-1, polls)

	// With the signer stopped, the last certificate expires on disk.
	sidecar.Becomes(probe.CertificateExpired)
	c.StartControllers()
	kubelet.Kill()
	kubelet.Start()
	sidecar.Becomes(probe.Ready)

	// What kubeadm reset deletes, and then a new join.
	kubelet.Kill()
	removePath(t, cluster.KubeconfigPath)
	removePath(t, cluster.CertDir)
	sidecar.Becomes(probe.KubeconfigMissing)
	kubelet.Start()
	sidecar.Becomes(probe.Ready)
}

func TestSidecarThroughRestartsOfTheRealServer(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	n.Join()
	// So short an interval is sure to meet a server that is still starting.
	sidecar := program.Serve(t, binary, "--host-root", n.Root, "--interval=20ms", "--exit-after=1h")
	sidecar.Becomes(probe.Ready)
	for range 3 {
		c.StopAPIServer()
		sidecar.Becomes(probe.ServerUnreachable)
		sidecar.Answers("/readyz?exclude=server", 200)
		c.StartAPIServer()
		sidecar.Becomes(probe.Ready)
	}
	for line := range strings.Lines(sidecar.Log.String()) {
		readyOrServer := strings.Contains(line, "reason=Ready") || strings.Contains(line, "reason=Server")
		if strings.Contains(line, "reason=") && !readyOrServer {
			t.Errorf("a restart was blamed on the credential: %s", line)
		}
	}

	c.TrustClientCAs(c.ClientCA)
	sidecar.Becomes(probe.Unauthorized)
	sidecar.Answers("/readyz?exclude=server", 503)
	program.Serve(t, binary, "--host-root", n.Root, "--exit-after=1s").Exits(1)
	c.TrustClientCAs(c.CA)
	sidecar.Becomes(probe.Ready)
}
