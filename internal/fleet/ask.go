package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

const (
	// nodesAtOnce is how many nodes are asked side by side.
	nodesAtOnce = 16
	// askingTime is when the last node's turn may begin, so that thousands of dead nodes do not hold the answer up.
	askingTime = 15 * time.Second
)

// askSuspects asks more about each node that looks broken, where the answer could name the cause.
func (c *client) askSuspects(ctx context.Context, s *cluster) {
	// Nodes that are asked only about their pods come last, so that no number of events uses up the others' time.
	var suspects, withSuspectPods []*machine
	for _, m := range s.sortedMachines() {
		if c.needsAsking(m, s.now) {
			suspects = append(suspects, m)
		} else if len(m.suspectPods) > 0 {
			withSuspectPods = append(withSuspectPods, m)
		}
	}
	suspects = append(suspects, withSuspectPods...)
	deadline := time.Now().Add(askingTime)
	turns := make(chan struct{}, nodesAtOnce)
	var asked atomic.Int32
	var running sync.WaitGroup
	for _, m := range suspects {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			c.showProgress(fmt.Sprintf("asking nodes: %d of %d", asked.Add(1), len(suspects)))
			if m.notAsked = time.Now().After(deadline); !m.notAsked {
				c.ask(ctx, s, m)
			}
		})
	}
	running.Wait()
}

func (c *client) needsAsking(m *machine, now time.Time) bool {
	named := len(c.Names) > 0
	return m.node != nil && !m.deleting && (named || m.isSilent(now) || len(m.servingCSRs) > 0)
}

func (c *client) ask(ctx context.Context, s *cluster, m *machine) {
	var questions sync.WaitGroup
	if c.needsAsking(m, s.now) {
		questions.Go(func() { m.kubelet = c.askKubelet(ctx, s, m.name) })
		questions.Go(func() { m.chart = c.askChart(ctx, s, m) })
	}
	m.stuckPod = c.findStuckPod(ctx, s, m)
	questions.Wait()
}

// A kubeletAnswer is how a request through the API server to the kubelet's port came out.
type kubeletAnswer struct {
	// code is zero if there was no answer.
	code int
	// fromKubelet is set if the answer is the kubelet's own, and not the API server's about it.
	fromKubelet bool
	// text is what either said, or why there was no answer.
	text redact.Text
}

func (c *client) askKubelet(ctx context.Context, s *cluster, name string) *kubeletAnswer {
	ignoreBody := func(*http.Response) error { return nil }
	err := c.get(ctx, request{path: path.Join(nodesPath, name, "proxy/healthz"), toNode: true, read: ignoreBody})
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		return &kubeletAnswer{code: http.StatusOK, fromKubelet: true}
	case is[timeout](err):
		return &kubeletAnswer{text: redact.Quote(err.Error())}
	case !isRefusal || isAboutUser(refused):
		s.addGap(kubelets, err)
		return nil
	}
	return &kubeletAnswer{refused.code, !refused.isStatus, refused.text}
}

// isAboutUser reports whether the API server has turned a request away before it went to the node.
func isAboutUser(r *refusal) bool {
	turnedAway := r.code == http.StatusUnauthorized || r.code == http.StatusForbidden
	return (r.isStatus && turnedAway) || r.code == http.StatusTooManyRequests
}
