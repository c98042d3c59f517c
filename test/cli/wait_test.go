package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func TestWaitLogsEachReasonOnce(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	server.Stop()
	gate := nodeCommand(t, n, "wait", "--log-format=json").Go().Logs("KubeconfigMissing")
	n.Write("/whole.conf", n.Render(n.User))
	n.Symlink("/whole.conf", fixture.Kubeconfig)
	gate.Logs("CertificateMissing")
	n.Install(n.Foreign())
	gate.Logs("ServerUnreachable")
	server.Restart()
	fixture.Eventually(t, "three rejections", func() bool { return server.Requests.Load() >= 3 })
	n.Write("/good.pem", n.Good().PEM())
	n.Symlink("/good.pem", fixture.Link)

	var reasons []string
	for line := range strings.Lines(gate.Exits(0).Log.String()) {
		var record struct{ Reason string }
		fixture.Must(t, json.Unmarshal([]byte(line), &record))
		reasons = append(reasons, record.Reason)
	}
	const want = "KubeconfigMissing CertificateMissing ServerUnreachable Unauthorized Ready"
	if got := strings.Join(reasons, " "); got != want {
		t.Errorf("logged %s, want %s", got, want)
	}
}

func TestWaitPollsWithoutInotifyAndSaysSoOnce(t *testing.T) {
	t.Parallel()
	failingCalls := map[string]uint32{
		"no instances": unix.SYS_INOTIFY_INIT1,
		"no watches":   unix.SYS_INOTIFY_ADD_WATCH,
	}
	for name, call := range failingCalls {
		t.Run(name, func(t *testing.T) {
			n, _ := fixture.StandIn(t)
			fixture.Exhaust(call) // The call also fails in the program that is started next.
			gate := nodeCommand(t, n, "wait").Go().Logs("KubeconfigMissing")
			n.WriteKubeconfig()
			gate.Logs("CertificateMissing")
			n.Install(n.Good())
			if got := strings.Count(gate.Exits(0).Log.String(), "polling instead"); got != 1 {
				t.Errorf("said so %d times", got)
			}
		})
	}
}

func TestWaitTimesOutWhileTheServerHangs(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Fail(standin.Hang)
	gate := nodeCommand(t, n, "wait", "--timeout=300ms", "--request-timeout=1h", "--output=json")
	log := gate.Go().Exits(124).Log.String()
	fixture.Contains(t, log, "timed out after 300ms", "reason=ServerUnreachable", "timed out", "hint=")
	if r := gate.Report(); r.Ready || r.Reason != probe.ServerUnreachable {
		t.Errorf("the report says %s", r.Reason)
	}
}

func TestTimedOutWaitSaysWhetherWaitingWouldHelp(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.WriteBootstrap(n.BootstrapToken)
	server.Change(func(s *standin.State) {
		s.SigningRequests = []standin.SigningRequest{
			{Name: "csr-1", Node: "node-1", Requester: "system:bootstrap:abcdef"},
		}
	})
	gate := nodeCommand(t, n, "wait", "--timeout=300ms", "--node-name=node-1").Go().Exits(124)
	fixture.Contains(t, gate.Log.String(),
		"bootstrap=RequestPending",
		"requested by system:bootstrap:abcdef",
		"kubectl certificate approve csr-1")
	if got := server.Requests.Load(); got != 2 {
		t.Errorf("%d requests, want only those at the end: the list, and whether a binding approves", got)
	}
}

func TestSignalIsNeverSuccess(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Fail(standin.Hang)
	for _, args := range [][]string{{"wait", "--", "echo", "ran"}, {"check"}} {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT} {
			before := server.Requests.Load()
			p := nodeCommand(t, n, args[0], append([]string{"--request-timeout=1h"}, args[1:]...)...).Go()
			fixture.Eventually(t, "a request", func() bool { return server.Requests.Load() > before })
			if out := p.Signal(signal).Exits(128 + int(signal)).Out.String(); out != "" {
				t.Errorf("%s printed %q", args, out)
			}
		}
	}
}

func TestWaitGivesUpWhenTheMainProcessDies(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	// The test does not reap this process at first, because wait must count a zombie as dead.
	kubelet := program.Command(t, "sleep", "1000")
	fixture.Must(t, kubelet.Start())
	startWait := func() *program.Process {
		p := nodeCommand(t, n, "wait", "--timeout=0")
		p.Env = append(p.Env, fmt.Sprintf("MAINPID=%d", kubelet.Process.Pid))
		return p.Go()
	}
	gate := startWait().Logs("KubeconfigMissing")
	kubelet.Signal(syscall.SIGKILL)
	fixture.Contains(t, gate.Exits(1).Log.String(), "main process", "reason=KubeconfigMissing")

	_ = kubelet.Wait()
	startWait().Exits(1)
}

func TestWaitSurvivesAnOverflowOfEvents(t *testing.T) {
	t.Parallel()
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	fixture.Must(t, err)
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	otherFiles := []string{n.Write(fixture.CertDir+"/a", nil), n.Write(fixture.CertDir+"/b", nil)}
	gate := nodeCommand(t, n, "wait").Go().Logs("CertificateMissing")

	// While wait is stopped, its inotify queue overflows, so the events for the new certificate are lost.
	gate.Signal(syscall.SIGSTOP)
	for i := range findNumber(t, string(setting), `(\d+)`) + 5000 {
		fixture.Must(t, os.Chmod(otherFiles[i%2], 0o600))
	}
	n.Install(n.Good())
	gate.Signal(syscall.SIGCONT).Exits(0)
}

func TestCommandGetsTheRealPathOfTheKubeconfig(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/no\u00a0break.conf", "/a\tb.conf", "/latin1-\xe9.conf"} {
		n, _ := fixture.StandIn(t)
		n.Kubeconfig = path
		n.Join()
		nodeCommand(t, n, "wait", "--kubeconfig", path, "--", "sh", "-c", `test -f "$KUBECONFIG"`).Go().Exits(0)
	}
}

func TestWaitShowsItsProgressOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	runOnTerminal := func(status int, args ...string) string {
		screen, terminal := openTerminal(t)
		p := nodeCommand(t, n, "wait", args...)
		p.Stderr = terminal
		p.Go().Exits(status)
		fixture.Must(t, terminal.Close())
		text, _ := io.ReadAll(screen) // Reading a closed terminal always ends with EIO.
		return string(text)
	}
	progress := runOnTerminal(124, "--timeout=1s")
	fixture.Contains(t, progress, "s left", "\x1b[", "CertificateMissing: ")
	fixture.Contains(t, progress, "timed out after 1s", "What to do:", "kubeadm token create --ttl 15m\x1b[0m\r\n")
	log := runOnTerminal(124, "--timeout=1ms", "--log-format=text")
	if strings.Contains(progress, "level=") || !strings.HasPrefix(log, "time=") || strings.Contains(log, "\x1b") {
		t.Errorf("the progress is %q, and the log %q", progress, log)
	}
	n.Join()
	fixture.Contains(t, runOnTerminal(0), "ready", "accepts the credential")
}
