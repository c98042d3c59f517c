//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// run starts the program on the sandbox's own node.
func run(tb testing.TB, args ...string) *program.Process {
	tb.Helper()
	return program.Command(tb, binary, args...).Go()
}

func asFixture(c *cluster.Cluster) fixture.Cluster {
	return fixture.Cluster{
		URL:            c.URL,
		CA:             c.CA,
		ClientCA:       c.ClientCA,
		Token:          c.NodeToken,
		BootstrapToken: c.BootstrapToken,
	}
}

// fileNode returns an API server alone, and an empty node without a kubelet.
func fileNode(tb testing.TB, opts cluster.Options) (*cluster.Cluster, *fixture.Node) {
	tb.Helper()
	opts.NoControllers = true
	c := cluster.Start(tb, opts)
	return c, fixture.NewNode(tb, asFixture(c))
}

func TestGateHoldsUntilTheRequestIsApproved(t *testing.T) {
	gate := run(t, "wait").Logs("KubeconfigMissing")
	c := cluster.Start(t, cluster.Options{})
	c.NewKubelet(t, cluster.KubeletOptions{}).Start()
	request := c.PendingRequest()

	_, err := os.Stat(cluster.KubeconfigPath)
	fixture.Must(t, err)
	gate.Logs("CertificateMissing")
	if who, err := fixture.WhoAmI(t.Context(), cluster.KubeconfigPath); err == nil {
		t.Fatalf("there is no race to close: the kubeconfig already works, as %s", who)
	}

	c.Approve(request.Name)
	gate.Exits(0)
	if who, err := fixture.WhoAmI(t.Context(), cluster.KubeconfigPath); who != "system:node:"+cluster.NodeName {
		t.Fatalf("a clientset is %q, with the error %v", who, err)
	}
	if r := run(t, "check", "--strict", "--output=json").Exits(0).Report(); r.Certificate.Path != cluster.CurrentCertPath {
		t.Errorf("got %+v", r.Certificate)
	}
}

func TestGateOnRealServers(t *testing.T) {
	for name, old := range map[string]bool{"1.34": false, "1.25": true} {
		t.Run(name, func(t *testing.T) {
			c, n := fileNode(t, cluster.Options{Old: old})
			wait := func(args ...string) *program.Process {
				return run(t, append([]string{"wait", "--host-root", n.Root, "--output=json"}, args...)...)
			}
			n.WriteKubeconfig()
			n.Install(n.Foreign())
			if r := wait("--timeout=3s").Exits(124).Report(); r.Reason != probe.Unauthorized {
				t.Errorf("another CA's certificate: %s", r.Reason)
			}

			c.StopAPIServer()
			n.Install(n.Good())
			gate := wait("--node-name", cluster.NodeName).Logs("ServerUnreachable")
			c.LaunchAPIServer()
			if r := gate.Exits(0).Report(); r.Identity.Username != "system:node:"+cluster.NodeName {
				t.Errorf("got %+v", r.Identity)
			}

			c.AwaitAPIServer()
			n.Use(clientcmdapi.AuthInfo{Username: "nobody", Password: "knows"})
			wait("--timeout=0").Logs("Anonymous")
		})
	}
}

func TestCasesOnTheRealServer(t *testing.T) {
	c, _ := fileNode(t, cluster.Options{})
	program.RunCases(t, binary, asFixture(c))
}

// This service account is where client-go looks for one, and it works.
func TestEmptyKubeconfigInAPodIsNotReady(t *testing.T) {
	c, n := fileNode(t, cluster.Options{})
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	cluster.WriteFile(t, account+"/token", []byte(c.NodeToken))
	cluster.WriteFile(t, account+"/ca.crt", c.CA.Cert)
	t.Cleanup(func() { removePath(t, "/var/run/secrets") })
	empty := n.Write(fixture.Kubeconfig, nil)
	inPod := func(name string, args ...string) *program.Process {
		p := program.Command(t, name, append(args, "--kubeconfig", empty)...)
		port := c.URL[len("https://127.0.0.1:"):]
		p.Env = append(p.Env, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT="+port, "HOME="+n.Root)
		return p.Go()
	}
	fixture.Contains(t, inPod(cluster.Bin("kubectl"), "auth", "whoami").Exits(0).Out.String(), "system:node:")
	fixture.Contains(t, inPod(binary, "check").Exits(1).Out.String(), "KubeconfigInvalid")
}

func TestSignalToProcessOneIsNeverSuccess(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		p := program.Command(t, binary, "wait")
		p.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		p.Go().Logs("KubeconfigMissing").Signal(signal).Exits(128 + int(signal))
	}
}

func TestProcessOneReapsAPluginsOrphans(t *testing.T) {
	for name, orphan := range map[string]string{
		"in its group":      "sleep 1000 >/dev/null 2>&1 &",
		"outside its group": "setsid sh -c 'true &';",
	} {
		t.Run(name, func(t *testing.T) {
			n, _ := fixture.StandIn(t)
			n.UsePlugin("echo >>" + n.Path("/runs") + "; " + orphan + " exit 1")
			p := program.Command(t, binary, "serve", "--listen=127.0.0.1:0", "--interval=5ms",
				"--kubeconfig", n.Path(fixture.Kubeconfig))
			p.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
			p.Go()
			fixture.Eventually(t, "50 runs of the plugin", func() bool {
				runs, _ := os.ReadFile(n.Path("/runs"))
				return len(runs) >= 50
			})
			if got := children(t, p.Process.Pid); got > 5 {
				t.Errorf("%d children", got)
			}
		})
	}
}

func children(t *testing.T, parent int) (n int) {
	statuses, err := filepath.Glob("/proc/[0-9]*/status")
	fixture.Must(t, err)
	for _, path := range statuses {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			n++
		}
	}
	return n
}
