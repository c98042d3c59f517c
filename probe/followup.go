package probe

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// A joinStage is something that a node reaches after its credential works. The stages are in the order of a join.
type joinStage int

const (
	noStage joinStage = iota
	hasNode
	hasHeartbeat
	isReady
)

// nextStage returns the first required stage that the node has not reached.
func nextStage(a *credential.Answer) joinStage {
	switch {
	case a.Node.Known && a.Node.Fault != nil:
		return hasNode
	case a.Lease.Known && a.Lease.Fault != nil:
		return hasHeartbeat
	case a.Node.NotReady != nil:
		return isReady
	}
	return noStage
}

// followUp returns how to notice, sooner than the next attempt would, that the node has reached its next stage.
// It returns nil if there is no way.
func (l *loop) followUp(client *kube.Client, a *credential.Answer) func(context.Context) bool {
	stage := nextStage(a)
	l.awaited = stage
	if stage == hasHeartbeat {
		if l.pollLeaseUntil.IsZero() {
			l.pollLeaseUntil = time.Now().Add(l.policy.pollLease)
		}
		if !time.Now().Before(l.pollLeaseUntil) {
			return nil
		}
		return func(ctx context.Context) bool {
			return client.AwaitLease(ctx, a.NodeName(), a.Lease.Renewed, leasePause)
		}
	}
	// Early attempts may follow one another only while the node gets further. A server whose watch and answers
	// disagree must not set off a stream of them.
	if stage <= l.announced {
		return nil
	}
	return func(ctx context.Context) bool { return client.AwaitNode(ctx, a.NodeName(), stage == isReady) }
}

// attemptNow brings the next attempt forward.
func (l *loop) attemptNow() {
	if !l.due.IsZero() {
		l.due, l.announced = time.Now(), l.awaited
	}
}
