package probe

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestWaitSaysThatWaitingWillNotHelp(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.WriteBootstrap("expired")
	g := waiting(t, Options{HostRoot: n.Root}, policy{firstBootstrapDelay: time.Millisecond})
	fixture.Eventually(t, "the bootstrap status", func() bool {
		return strings.Contains(g.log.String(), "waiting will not help")
	})
	n.Install(n.Good())
	if r := g.opens(); r.Bootstrap != nil || strings.Count(g.log.String(), "waiting will not help") != 1 {
		t.Errorf("got %+v, and the log:\n%s", r.Bootstrap, g.log)
	}
}

func TestBootstrapStatusIsAskedForEverMoreRarelyAndFollowsTheToken(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.WriteBootstrap("expired")
	const first = 3 * time.Millisecond
	start := time.Now()
	quick := func(*Options) policy { return policy{firstBootstrapDelay: first} }
	r := newTestLoop(t, Options{HostRoot: n.Root}, quick).watch()
	shows := func(state BootstrapState) {
		fixture.Eventually(t, string(state), func() bool { b := r.last().Bootstrap; return b != nil && b.State == state })
	}
	shows(CredentialRejected)
	fixture.Eventually(t, "eight questions", func() bool { return server.Requests.Load() >= 8 })
	if took, least := time.Since(start), 255*first*2/3; took < least {
		t.Errorf("eight questions in %s, want delays that double and so at least %s", took, least)
	}
	before := len(r.history())
	n.WriteBootstrap(n.BootstrapToken)
	fixture.Eventually(t, "the old bootstrap status to go", func() bool {
		return slices.ContainsFunc(r.history()[before:], func(r Report) bool { return r.Bootstrap == nil })
	})
	shows(NoRequest)
}

func TestBootstrapStatusFollowsAStepOfTheClock(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.Install(n.Expired())
	quick := func(*Options) policy { return policy{firstBootstrapDelay: time.Millisecond} }
	r := newTestLoop(t, Options{HostRoot: n.Root}, quick)
	r.pollEvery(5 * time.Millisecond)
	r.watch()
	for _, step := range []time.Duration{0, time.Hour, 0} {
		r.step.Store(int64(step))
		fixture.Eventually(t, "advice that fits the clock", func() bool {
			report := r.last()
			return report.Bootstrap != nil && strings.Contains(report.Hint, "set the clock") == (step != 0)
		})
	}
}
