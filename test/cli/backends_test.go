package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func withEachBadBackend(t *testing.T, test func(t *testing.T, spoil func(*standin.State))) {
	t.Parallel()
	for _, bad := range []standin.Backend{
		standin.ExpiredBackend, standin.DeadBackend, standin.SilentBackend, standin.FailingBackend, standin.DyingBackend,
	} {
		t.Run(string(bad), func(t *testing.T) { test(t, func(s *standin.State) { s.BadBackend = bad }) })
	}
}

func TestOneBadBackendIsAWarningAndARejectionStillCounts(t *testing.T) {
	withEachBadBackend(t, func(t *testing.T, spoil func(*standin.State)) {
		t.Parallel()
		n, server := fixture.StandIn(t)
		n.Join()
		server.Change(spoil)
		s := program.Serve(t, binary, "--host-root", n.Root, "--strict", "--interval=50ms", "--request-timeout=30s")
		s.Becomes(probe.Ready)
		s.StaysReady(func() {
			fixture.Eventually(t, "several turns of the bad backend", func() bool { return server.Connections.Load() > 9 })
		})
		if warnings := s.Status().Warnings; len(warnings) != 1 || warnings[0].Reason != probe.BackendUnhealthy {
			t.Errorf("got %+v", warnings)
		}
		server.Fail(standin.Status(http.StatusUnauthorized, ""))
		for range 3 {
			if r := nodeCommand(t, n, "check", "--output=json").Go().Report(); r.Reason != probe.Unauthorized {
				t.Errorf("got %s: %s", r.Reason, r.Message)
			}
		}
		s.Becomes(probe.Unauthorized)
	})
}

func TestDoctorIsSteadyBesideABadBackend(t *testing.T) {
	needChroot(t)
	withEachBadBackend(t, func(t *testing.T, spoil func(*standin.State)) {
		t.Parallel()
		m := changedMachine(t, "nothing wrong")
		m.server.Change(spoil)
		var warnings []probe.Warning
		for range 3 {
			warnings = append(warnings, m.start("doctor", "--output=json").Exits(0).Report().Warnings...)
		}
		isAnother := func(w probe.Warning) bool { return w.Reason != probe.BackendUnhealthy }
		if len(warnings) == 0 || slices.ContainsFunc(warnings, isAnother) {
			t.Errorf("got %+v", warnings)
		}
	})
}

func TestNodesIsSteadyBesideABadBackend(t *testing.T) {
	withEachBadBackend(t, func(t *testing.T, spoil func(*standin.State)) {
		f := newFleet(t)
		f.add("w")
		f.server.Change(spoil)
		var screens strings.Builder
		for range 3 {
			screens.WriteString(f.screen(0))
		}
		fixture.Contains(t, screens.String(), "one bad backend behind a load balancer")
	})
}

func TestOutageDoesNotMultiplyTheConnections(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Fail(standin.Reply(http.StatusBadGateway, "no backend is up"))
	s := program.Serve(t, binary, "--host-root", n.Root, "--interval=5ms")
	var attempts int
	var requests int64
	fixture.Eventually(t, "many attempts", func() bool {
		requests = server.Requests.Load()
		attempts = findNumber(t, s.Answers("/metrics", 200), `duration_seconds_count (\d+)`)
		return attempts >= 50
	})
	if requests > 4*int64(attempts) {
		t.Errorf("%d attempts have made %d requests", attempts, requests)
	}
}
