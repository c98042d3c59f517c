package cli

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// freeze sends SIGSTOP, and waits until that has taken effect.
func freeze(t *testing.T, p *program.Process) {
	p.Signal(syscall.SIGSTOP)
	fixture.Eventually(t, "the process to stop", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Process.Pid))
		return strings.Contains(string(stat), ") T ")
	})
}

func TestAnswerFromBeforeAStopDoesNotOpenTheGate(t *testing.T) {
	t.Parallel()
	for command, args := range map[string][]string{"wait": {"--timeout=17s"}, "check": nil} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			n, server := fixture.StandIn(t)
			n.Join()
			arrived, release := make(chan struct{}, 100), make(chan struct{})
			server.Change(func(s *standin.State) {
				s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					arrived <- struct{}{}
					<-release
					next.ServeHTTP(w, r)
				}
			})
			// When a process goes on, its answer races its request's timeout. Among several, some see the answer first.
			var processes []*program.Process
			for range 6 {
				p := nodeCommand(t, n, command, append(args, "--request-timeout=2s", "--output=json")...).Go()
				<-arrived
				freeze(t, p)
				processes = append(processes, p)
			}
			close(release)
			server.Fail(standin.Status(http.StatusUnauthorized, ""))
			time.Sleep(13 * time.Second) // This is longer than an answer counts at that --request-timeout.
			for _, p := range processes {
				p.Signal(syscall.SIGCONT)
			}
			for _, p := range processes {
				if r := p.Report(); r.Ready {
					t.Errorf("ready by an answer from %s", r.VerifiedAt)
				}
			}
		})
	}
}

func TestProbesThatQueuePastTheCertificatesEndAreNotReady(t *testing.T) {
	t.Parallel()
	n, _, s := readySidecar(t, "--interval=1h")
	pair := n.Rotate(n.Dated(-time.Hour, 5*time.Second))
	awaitCertificate(t, s, pair)
	freeze(t, s.Process)
	var probes []net.Conn
	for range 50 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
		fixture.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprint(conn, program.ProbeRequest)
		fixture.Must(t, err)
		probes = append(probes, conn)
	}
	time.Sleep(time.Until(pair.Leaf.NotAfter) + 10*time.Millisecond)
	s.Signal(syscall.SIGCONT)
	for _, conn := range probes {
		status, err := bufio.NewReader(conn).ReadString('\n')
		fixture.Must(t, err)
		fixture.Contains(t, status, " 503 ")
	}
	s.Becomes(probe.CertificateExpired)
}

func TestProofEndsWithAnyCertificateThatWasSent(t *testing.T) {
	t.Parallel()
	const soon = 8 * time.Second
	for name, use := range map[string]func(*fixture.Node){
		"a plugin's": func(n *fixture.Node) {
			pair := n.Dated(-time.Hour, soon)
			const output = `{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
				"status": {"clientCertificateData": %q, "clientKeyData": %q}}`
			n.UsePlugin("cat " + n.Write("/output", fmt.Appendf(nil, output, pair.Cert, pair.Key)))
		},
		"an intermediate": func(n *fixture.Node) {
			middle := n.CA.IntermediateUntil("middle", soon)
			pair := middle.Issue(testca.Node(fixture.NodeName))
			pair.Cert = append(pair.Cert, middle.Cert...)
			n.Embed(pair)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, _ := fixture.StandIn(t)
			use(n)
			s := program.Serve(t, binary, "--kubeconfig", n.Path(fixture.Kubeconfig), "--interval=1h")
			s.Becomes(probe.Ready)
			s.Becomes(probe.Unauthorized)
		})
	}
}

func TestExitAfterPausesWhileTheCredentialCannotBeTested(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Change(func(s *standin.State) { s.DeadWebhook, s.OpenDiscovery, s.Old = true, true, true })
	s := startSidecar(t, n, "--exit-after=100ms", "--interval=10ms")
	s.Becomes(probe.IdentityUnverified)
	before := server.Requests.Load()
	fixture.Eventually(t, "many more attempts", func() bool { return server.Requests.Load() > before+300 || !s.Running() })
	s.Answers("/livez", http.StatusOK)
}
