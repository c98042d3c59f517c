package probe

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
)

// A gate is a Wait under way.
type gate struct {
	*testLoop
	log *fixture.Buffer
}

func waiting(t *testing.T, opts Options, p policy) gate {
	log := &fixture.Buffer{}
	opts.Logger = slog.New(slog.NewTextHandler(log, nil))
	p.maxAge = cmp.Or(p.maxAge, time.Hour)
	return gate{newTestLoop(t, opts, func(*Options) policy { return p }).wait(), log}
}

func (g gate) shut(reason Reason) {
	g.tb.Helper()
	fixture.Eventually(g.tb, "the log to show "+string(reason), func() bool {
		return strings.Contains(g.log.String(), "reason="+string(reason))
	})
	if g.last().Reason != "" {
		g.tb.Fatalf("the wait has ended: %+v", g.last())
	}
}

func (g gate) opens() Report {
	g.tb.Helper()
	receive(g.tb, "the gate to open", g.done)
	fixture.Must(g.tb, g.err)
	return g.becomes(Ready)
}

// noRetry leaves it to an event to bring the next attempt.
var noRetry = policy{firstDelay: 10 * time.Hour, longestDelay: 10 * time.Hour}

func TestWaitFindsTheKubeconfigOnEveryLayout(t *testing.T) {
	t.Parallel()
	for _, path := range []string{
		"/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeconfig", "/var/lib/kubelet/kubeconfig-real",
		"/etc/kubernetes/kubeconfig-kubelet", "/etc/kubernetes/kubelet/kubeconfig",
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		"/var/lib/k0s/kubelet.conf", "/var/snap/microk8s/current/credentials/kubelet.config",
		"/etc/kubernetes/ssl/kubecfg-kube-node.yaml",
	} {
		t.Run(path, func(t *testing.T) {
			n, _ := fixture.StandIn(t)
			g := waiting(t, Options{HostRoot: n.Root, Strict: true}, noRetry)
			g.shut(KubeconfigMissing)
			n.Kubeconfig = path
			switch {
			case strings.Contains(path, "microk8s"):
				n.Write("/var/snap/microk8s/8100/args", nil)
				n.Symlink("8100", "/var/snap/microk8s/current")
				n.Embed(n.Good())
			case strings.Contains(path, "ssl"):
				pair := n.CA.Issue(testca.Spec{Name: "system:node", Groups: []string{kube.NodesGroup}})
				n.User.ClientCertificate = n.Write("/kube-node.pem", pair.Cert)
				n.User.ClientKey = n.Write("/kube-node-key.pem", pair.Key)
				n.WriteKubeconfig()
			default:
				n.Join()
			}
			if r := g.opens(); r.Kubeconfig != path {
				t.Errorf("chose %s", r.Kubeconfig)
			}
		})
	}
}

func TestWaitStartsBeforeTheHostRootExists(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	g := waiting(t, Options{HostRoot: n.Path("/not/yet")}, noRetry)
	g.shut(KubeconfigMissing)
	n.Kubeconfig = "/not/yet" + fixture.Kubeconfig
	n.Embed(n.Good())
	g.opens()
}

// An answerHook is a log handler that runs in the loop, in the moment after an
// answer has been recorded.
type answerHook struct {
	slog.Handler
	run func()
}

func (answerHook) Enabled(context.Context, slog.Level) bool { return true }

func (h answerHook) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == "attempt ended" {
		h.run()
	}
	return h.Handler.Handle(ctx, record)
}

func TestWaitDoesNotOpenOnFilesThatHaveGone(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	log := &fixture.Buffer{}
	hook := answerHook{slog.NewTextHandler(log, nil), func() { n.Remove(fixture.Link) }}
	r := newTestLoop(t, Options{HostRoot: n.Root, Logger: slog.New(hook)}, waitPolicy)
	gate{r.wait(), log}.shut(CertificateMissing)
}

func TestHungAttemptDoesNotDelayNewerFiles(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	h := holdAnswer(server, n.Join())
	g := waiting(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour}, noRetry)
	receive(t, "the first attempt", h.arrived)
	newer := swap(n, n.Good())
	g.opens()
	g.proves(newer)
	receive(t, "the hung attempt to be dropped", h.ended)
}

func TestWaitOpensAtNotBefore(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	pair := n.Install(n.Dated(2*time.Second, time.Hour))
	if r := waiting(t, Options{HostRoot: n.Root}, noRetry).opens(); r.VerifiedAt.Before(pair.Leaf.NotBefore) {
		t.Errorf("verified at %s", r.VerifiedAt)
	}
}

func TestRefusedConnectionIsRetriedWithoutBackoff(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Stop()
	p := noRetry
	p.refusedDelay = waitPolicy(&Options{}).refusedDelay
	g := waiting(t, Options{HostRoot: n.Root}, p)
	g.shut(ServerUnreachable)
	server.Restart()
	g.opens()
}

func TestNodeIsNoticedByAWatch(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	g := waiting(t, Options{HostRoot: n.Root, RequireNode: true}, noRetry)
	g.shut(NodeNotRegistered)
	server.Change(func(s *standin.State) { s.Registered = true })
	if r := g.opens(); !r.Node.Registered {
		t.Errorf("got %+v", r.Node)
	}
}

func TestReadyNodeIsNoticedByAWatch(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	checked(t, Options{HostRoot: n.Root, RequireNodeReady: true}, NodeNotRegistered)
	server.Change(func(s *standin.State) { s.Registered, s.NotReady = true, "no network" })
	g := waiting(t, Options{HostRoot: n.Root, RequireNodeReady: true}, noRetry)
	g.shut(NodeNotReady)
	server.Change(func(s *standin.State) { s.NotReady = "" })
	if r := g.opens(); !r.Node.Ready {
		t.Errorf("got %+v", r.Node)
	}
}

func TestWatchThatLiesSetsOffOneAttemptOnly(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Has("watch") {
				_, _ = w.Write([]byte(`{"type":"ADDED"}`))
				return
			}
			next.ServeHTTP(w, r)
		}
	})
	g := waiting(t, Options{HostRoot: n.Root, RequireNode: true, Timeout: 500 * time.Millisecond}, noRetry)
	receive(t, "the timeout", g.done)
	if got := server.Requests.Load(); got > 5 || !errors.Is(g.err, context.DeadlineExceeded) {
		t.Errorf("%d requests, want two attempts and one watch; the error is %v", got, g.err)
	}
}

func TestWaitMustSeeTheHeartbeatHappen(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]time.Time{
		"absent":        {},
		"expired":       time.Now().Add(-time.Hour),
		"still running": time.Now().Add(-time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			n, server := fixture.StandIn(t)
			n.Join()
			server.Change(func(s *standin.State) { s.Heartbeat = before })
			quick := policy{firstDelay: time.Millisecond, longestDelay: time.Millisecond, needRenewal: true}
			g := waiting(t, Options{HostRoot: n.Root, RequireHeartbeat: true}, quick)
			fixture.Eventually(t, "several attempts", func() bool { return server.Requests.Load() > 10 })
			g.shut(HeartbeatStale)
			server.Change(func(s *standin.State) { s.Heartbeat = time.Now() })
			g.opens()
		})
	}
}

func TestLeaseIsPolledOnTheAttemptsOwnConnection(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	p := noRetry
	p.needRenewal, p.pollLease = true, time.Hour
	g := waiting(t, Options{HostRoot: n.Root, RequireHeartbeat: true}, p)
	g.shut(HeartbeatStale)
	server.Change(func(s *standin.State) { s.Registered = true })
	fixture.Eventually(t, "two attempts, a watch and three polls", func() bool { return server.Requests.Load() >= 10 })
	server.Change(func(s *standin.State) { s.Heartbeat = time.Now() })
	g.opens()
	if got := server.Connections.Load(); got != 3 {
		t.Errorf("%d connections, want one each for the start, the Node and the Lease", got)
	}
}

func TestPollingTheLeaseEnds(t *testing.T) {
	t.Parallel()
	l := &loop{policy: waitPolicy(&Options{})}
	missing := &credential.Answer{
		Lease: credential.LeaseState{Known: true, Fault: &credential.Fault{Reason: report.HeartbeatStale}},
	}
	synctest.Test(t, func(t *testing.T) {
		for _, polls := range []bool{true, true, false, false} {
			if got := l.followUp(nil, missing) != nil; got != polls {
				t.Errorf("at %s, polling is %t", time.Now(), got)
			}
			time.Sleep(31 * time.Second)
		}
	})
}

func TestWaitForTheServingCertificate(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.Join()
	opts := Options{HostRoot: n.Root, RequireServingCertificate: true}
	g := waiting(t, opts, noRetry)
	g.shut(ServingCertificateNotReady)
	n.InstallServing(n.Dated(-2*time.Hour, -time.Hour))
	fixture.Contains(t, checked(t, opts, ServingCertificateNotReady).Message, "kubelet-server-current.pem expired")
	n.InstallServing(n.Good())
	g.opens()
}

func TestReminderEveryThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log fixture.Buffer
		var last atomic.Pointer[Report]
		last.Store(&Report{Reason: CertificateMissing})
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		(&loop{opts: &Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}}).remind(ctx, &last)
		fixture.Contains(t, log.String(), "reason=CertificateMissing left=1m0s\n", "left=30s\n")
		if lines := strings.Count(log.String(), "\n"); lines != 2 {
			t.Errorf("%d reminders", lines)
		}
	})
}

func TestWaitReturnsTheCauseOfItsContext(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	cause := errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if r, err := Wait(ctx, Options{HostRoot: n.Root}); !errors.Is(err, cause) || r.Reason != KubeconfigMissing {
		t.Errorf("got %s and %v", r.Reason, err)
	}
	for _, opts := range []Options{{Offline: true, RequireNode: true}, {Interval: -1}} {
		if _, err := Wait(t.Context(), opts); err == nil {
			t.Errorf("accepted %+v", opts)
		}
	}
}

func TestWaitThatEndsAsItsAnswerIsRecordedReportsIt(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.Install(n.Foreign())
	ctx, cancel := context.WithCancel(t.Context())
	opts := Options{HostRoot: n.Root, Logger: slog.New(answerHook{slog.DiscardHandler, cancel})}
	if r, err := Wait(ctx, opts); r.Reason != Unauthorized || !errors.Is(err, context.Canceled) {
		t.Errorf("got %s and %v", r.Reason, err)
	}
}

func TestRewritingTheSameBytesKeepsTheBackoff(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.WriteKubeconfig()
	n.Install(n.Foreign())
	p := noRetry
	p.gap = credential.RotationGap * 1000
	g := waiting(t, Options{HostRoot: n.Root}, p)
	g.shut(Unauthorized)
	for range 5 {
		n.Write(fixture.Kubeconfig, nil)
		time.Sleep(2 * credential.GapPoll)
		n.WriteKubeconfig()
		time.Sleep(2 * credential.GapPoll)
	}
	swap(n, n.Good())
	if g.opens(); server.Requests.Load() != 2 {
		t.Errorf("%d requests, want one for each certificate", server.Requests.Load())
	}
}

func TestOutageOfAFormerServerIsForgotten(t *testing.T) {
	t.Parallel()
	n, former := fixture.StandIn(t)
	other, server := fixture.StandIn(t)
	former.Stop()
	server.Fail(standin.Hang)
	n.Join()
	r := watching(t, Options{HostRoot: n.Root, RequestTimeout: time.Hour})
	r.becomes(ServerUnreachable)
	n.Server = other.Server
	n.WriteKubeconfig()
	r.becomes(Starting)
}

func TestWarningDoesNotHoldTheGate(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Install(n.Foreign())
	n.Embed(n.Good())
	r := waiting(t, Options{HostRoot: n.Root}, waitPolicy(&Options{})).opens()
	if server.Requests.Load() != 1 || strings.Contains(r.Warnings[0].Hint, "point") {
		t.Errorf("%d requests, and %+v", server.Requests.Load(), r.Warnings)
	}
	waiting(t, Options{HostRoot: n.Root, Strict: true}, waitPolicy(&Options{Strict: true})).shut(StoreCertificateRejected)
}

func TestEachStageOfAJoinIsNoticedWithoutWaitingForTheNextAttempt(t *testing.T) {
	t.Parallel()
	n, server := fixture.StandIn(t)
	n.Join()
	r := newTestLoop(t, Options{HostRoot: n.Root, RequireNodeReady: true, Interval: time.Hour}, watchPolicy)
	r.loop.policy.firstDelay, r.loop.policy.longestDelay = time.Hour, time.Hour
	r.watch().becomes(NodeNotRegistered)
	server.Change(func(s *standin.State) { s.Registered, s.NotReady = true, "starting" })
	r.becomes(NodeNotReady)
	server.Change(func(s *standin.State) { s.NotReady = "" })
	r.becomes(Ready)
}
