package cli

import (
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
)

const bootReportStart = "kubelet-ready boot report: "

func TestBootReportIsSilentOnANodeThatWorks(t *testing.T) {
	t.Parallel()
	needChroot(t)
	p := changedMachine(t, "rotation off").start("boot-report").Exits(0)
	if text := p.Out.String() + p.Log.String(); text != "" {
		t.Errorf("got %s", text)
	}
}

func TestBootReportFollowsTheCauseUntilTheNodeWorks(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := changedMachine(t, "nothing wrong")
	m.Remove(fixture.Kubeconfig)
	m.server.Change(func(s *standin.State) { s.Registered = false })
	p := m.start("boot-report")
	await := func(reason string) {
		fixture.Eventually(t, reason, func() bool {
			return strings.Contains(p.Out.String(), bootReportStart+"NODE NOT WORKING: "+reason+"\n")
		})
	}
	await("KubeconfigMissing")
	m.WriteKubeconfig()
	await("NodeNotRegistered")
	m.server.Change(func(s *standin.State) { s.Registered = true })
	if got := p.Exits(0).Out.String(); strings.Count(got, bootReportStart) != 2 {
		t.Errorf("want two reports, got:\n%s", got)
	}
}

func TestBootReportOfALongErrorFitsAConsole(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := newMachine(t)
	m.crash(strings.Repeat("\x1bä", 5000))
	m.layOut()
	p := m.start("boot-report")
	fixture.Eventually(t, "a report", func() bool { return p.Out.String() != "" })
	got := p.Signal(syscall.SIGTERM).Exits(143).Out.String()
	if len(got) > 4096 || strings.Contains(got, "\x1b") || !strings.Contains(got, "What to do:") {
		t.Errorf("got %d bytes:\n%s", len(got), got)
	}
}
