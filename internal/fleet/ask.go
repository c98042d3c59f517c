package fleet

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

const (
	// nodesAtOnce is how many nodes are asked side by side.
	nodesAtOnce = 50
	// askingTime is when the last node's turn may begin, so that thousands of dead nodes do not hold the answer up.
	askingTime = 15 * time.Second
	// sampleSize is through how many nodes a log is read, where they look healthy and are not named.
	sampleSize = 100
)

// askNodes asks more about each node that looks broken, and tries a log through the others.
func (c *client) askNodes(ctx context.Context, s *cluster) {
	var suspects, ready, withSuspectPods []*machine
	for _, m := range s.sortedMachines() {
		switch {
		case m.node == nil || m.deleting:
		case c.isSuspect(m, s.now):
			suspects = append(suspects, m)
		case m.node.Ready:
			ready = append(ready, m)
		}
	}
	sample := spread(ready, sampleSize)
	s.unsampled = len(ready) - len(sample)
	for _, m := range ready {
		if len(m.suspectPods) > 0 && !slices.Contains(sample, m) {
			withSuspectPods = append(withSuspectPods, m)
		}
	}
	// Nodes that are asked only about their pods come last, so that no number of events uses up the others' time.
	deadline := time.Now().Add(askingTime)
	c.sideBySide(slices.Concat(suspects, sample, withSuspectPods), nodesAtOnce, "asking nodes", func(m *machine) {
		if m.notAsked = time.Now().After(deadline); m.notAsked {
			return
		}
		var questions sync.WaitGroup
		if c.isSuspect(m, s.now) {
			questions.Go(func() { m.chart = c.askChart(ctx, s, m) })
		}
		if c.isSuspect(m, s.now) || slices.Contains(sample, m) {
			questions.Go(func() { m.log = c.tryLogs(ctx, s, m) })
		}
		m.stuckPod = c.findStuckPod(ctx, s, m)
		questions.Wait()
	})
}

func (c *client) isSuspect(m *machine, now time.Time) bool {
	return len(c.Names) > 0 || m.isSilent(now) || len(m.servingCSRs) > 0
}

// answerTime is shorter for a node without a heartbeat, whose answer only adds to a verdict that already stands.
func (m *machine) answerTime(now time.Time) time.Duration {
	if m.isSilent(now) {
		return 2 * time.Second
	}
	return 3 * time.Second
}

// listPodsOn reads from the server's cache, which has an index of nodes. Without it, each list would read all pods.
func (c *client) listPodsOn(ctx context.Context, s *cluster, m *machine, namespace string, each func(kube.PodObject),
) (listed bool) {
	query := url.Values{"fieldSelector": {"spec.nodeName=" + m.name}, "resourceVersion": {"0"}}
	_, err := list(ctx, c, podsPath(namespace), query, func(pod kube.PodObject) {
		if pod.Spec.NodeName == m.name {
			each(pod)
		}
	})
	s.addGap(c.podList(namespace), err)
	return err == nil
}

// spread returns at most that many machines, evenly spaced, since the names of one pool or zone lie together.
func spread(machines []*machine, most int) (sample []*machine) {
	size := min(most, len(machines))
	for i := range size {
		sample = append(sample, machines[i*len(machines)/size])
	}
	return sample
}

// sideBySide does the work for each machine, for that many at once, and shows how far it has come.
func (c *client) sideBySide(machines []*machine, atOnce int, what string, work func(*machine)) {
	turns := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	for i, m := range machines {
		turns <- struct{}{}
		c.showProgress(fmt.Sprintf("%s: %d of %d", what, i+1, len(machines)))
		running.Go(func() {
			defer func() { <-turns }()
			work(m)
		})
	}
	running.Wait()
}
