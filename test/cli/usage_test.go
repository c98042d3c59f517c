package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
)

// badUsage holds command lines. Leading NAME=value words are the environment.
var badUsage = []string{
	"frobnicate",
	"--offline check",
	"--ofline -h",
	"-hh",
	"docter --offline",
	"docter --help",
	"check --ofline",
	"check -offline",
	"serve -host-root /host",
	"explain",
	"explain CertificateExpird",
	"completion",
	"completion tcsh",
	"check --timeout=1s",
	"check --\x1b[2J",
	"check extra",
	"check --output=yaml",
	"check --require=pods",
	"check --offline --require=node",
	"check --request-timeout=0",
	"check --log-level=loud",
	"check --log-format=xml",
	"check --kubeconfig",
	"wait --timeout=30",
	"wait --timeout=-1s",
	"wait --output=line",
	"wait true",
	"wait true -- false",
	"wait -host-root /host -- df -h",
	"check -hh",
	"wait --",
	"serve --listen=10281",
	"serve --interval=0s",
	"version now",
	"KUBELET_READY_TIMEOUT=soon wait",
	"KUBELET_READY_OFFLINE=perhaps check",
	"KUBELET_READY_REQUIRE=heartbeat check --offline",
	"MAINPID=-1 wait",
}

func typed(t *testing.T, line string) *program.Process {
	args := strings.Fields(line)
	var env []string
	for len(args) > 0 && args[0][0] != '-' && strings.Contains(args[0], "=") {
		env, args = append(env, args[0]), args[1:]
	}
	p := program.Command(t, binary, args...)
	p.Env = append(p.Env, env...)
	return p.Go()
}

func TestBadUsageIsOneLineThatNamesTheMistake(t *testing.T) {
	t.Parallel()
	var transcript strings.Builder
	for _, line := range badUsage {
		p := typed(t, line).Exits(2)
		if strings.Count(p.Log.String(), "\n") != 1 || p.Out.String() != "" {
			t.Errorf("%q: want one line, on standard error", line)
		}
		fmt.Fprintf(&transcript, "%q\n%s\n", line, p.Log.String())
	}
	golden(t, "bad-usage.txt", transcript.String())
}

func TestHelp(t *testing.T) {
	t.Parallel()
	var pages strings.Builder
	for _, command := range []string{"", "doctor", "check", "wait", "serve", "explain"} {
		page := typed(t, "help "+command).Exits(0).Out.String()
		for _, line := range []string{command + " -h", command + " --help", "-h " + command} {
			if got := typed(t, line).Exits(0).Out.String(); got != page {
				t.Errorf("%s prints:\n%s", line, got)
			}
		}
		fmt.Fprintf(&pages, "## help %s\n\n%s\n", command, page)
	}
	golden(t, "help.txt", pages.String())
}

func TestNoCommandGetsTheUsageAndIsNoSuccess(t *testing.T) {
	t.Parallel()
	fixture.Contains(t, typed(t, "").Exits(2).Log.String(), "Available Commands:", "doctor")
}

func TestExplainKnowsEveryReason(t *testing.T) {
	t.Parallel()
	for _, name := range matches(t, "probe/reason.go", `(?:Reason|BootstrapState) += "(\w+)"`) {
		text := typed(t, "explain "+strings.ToLower(name)).Exits(0).Out.String()
		if !strings.HasPrefix(text, name+"\n") || strings.Count(text, "\n") < 3 || strings.ContainsAny(text, "`[|") {
			t.Errorf("got:\n%s", text)
		}
	}
	var screens strings.Builder
	for _, name := range []string{"CertificateExpired", "HeartbeatStale", "RequestPending"} {
		fmt.Fprintln(&screens, typed(t, "explain "+name).Exits(0).Out.String())
	}
	golden(t, "explain.txt", screens.String())
}

func TestVersion(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"version", "--version"} {
		fixture.Contains(t, typed(t, line).Exits(0).Out.String(), "kubelet-ready test go1.")
	}
}

func TestEnvironmentVariablesYieldToFlags(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	env := []string{"KUBELET_READY_HOST_ROOT=" + n.Root, "KUBELET_READY_NODE_NAME=other", "KUBELET_READY_OUTPUT=line", "KUBELET_READY_REQUIRE=node"}

	p := program.Command(t, binary, "check")
	p.Env = env
	fixture.Contains(t, p.Go().Exits(1).Out.String(), "IdentityMismatch: ")

	p = program.Command(t, binary, "check", "--node-name= system:node:Node-1", "--require=")
	p.Env = env
	fixture.Contains(t, p.Go().Exits(0).Out.String(), "Ready: ")
}

func TestRelativePathsStartFromTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	for _, args := range [][]string{{"--kubeconfig=kubernetes/kubelet.conf"}, {"--host-root=../"}, {"--host-root=..", "--kubeconfig=etc/kubernetes/kubelet.conf"}} {
		p := program.Command(t, binary, append([]string{"check"}, args...)...)
		p.Dir = n.Path("/etc")
		p.Go().Exits(0)
	}
}
