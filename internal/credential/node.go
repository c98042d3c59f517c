package credential

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential/repair"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// NodeState is what the server said of the Node object. It is zero if the server was not asked.
type NodeState struct {
	// Known is set if the server said whether the Node exists.
	Known bool
	// Fault is set if it does not exist, or could not be read.
	Fault *Fault
	// Forbidden is set if the credential may not read it.
	Forbidden bool
	kube.Node
	// NotReady is set only if the Node is required to be Ready.
	NotReady *Fault
}

func (s NodeState) asked() bool { return s.Known || s.Fault != nil }

// LeaseState is what the server said of the node's Lease, in the same way.
type LeaseState struct {
	Known bool
	Fault *Fault
	// Renewed is zero if there is no Lease.
	Renewed time.Time
}

// lookUpNode fills in a.Node. It returns a fault only if the request failed.
func (t *Attempt) lookUpNode(ctx context.Context, a *Answer) *Fault {
	node, err := t.Client.Node(ctx, a.NodeName())
	switch kind := kube.KindOf(err); {
	case kind == kube.NotFound:
		a.Node = NodeState{Known: true, Fault: &Fault{Reason: report.NodeNotRegistered, Message: err.Error()}}
	case kind == kube.Forbidden:
		a.Node.Forbidden = true
		a.Node.Fault = &Fault{Reason: report.NodeNotRegistered, Message: err.Error(), repair: repair.ReadForbidden}
	case err != nil:
		a.Node.Fault = readFault(err)
		return a.Node.Fault
	default:
		a.Node = NodeState{Known: true, Node: node}
		if t.Files.Options.RequireNodeReady && !node.Ready {
			message := fmt.Sprintf("the Node %s is not Ready: %s", a.NodeName(), node.Message)
			a.Node.NotReady = &Fault{Reason: report.NodeNotReady, Message: message}
		}
	}
	return nil
}

// readFault is for a read that fails just after the credential was accepted. An
// API server authenticates without etcd, but cannot read without it.
func readFault(err error) *Fault {
	found := serverFault(err)
	if found.Is(report.ServerError) || errors.Is(err, context.DeadlineExceeded) {
		found.Reason, found.repair = report.ServerError, repair.ServerCannotRead
		found.Message = "the server accepts the credential, but cannot read the node's objects: " + found.Message
	}
	return found
}

// lookUpLease fills in a.Lease. It returns a fault only if the request failed.
func (t *Attempt) lookUpLease(ctx context.Context, a *Answer) *Fault {
	name := a.NodeName()
	lease, err := t.Client.Lease(ctx, name)
	switch kind := kube.KindOf(err); {
	case kind == kube.NotFound:
		message := fmt.Sprintf("the node %s has no Lease: its kubelet has sent no heartbeat", name)
		a.Lease = LeaseState{Known: true, Fault: &Fault{Reason: report.HeartbeatStale, Message: message}}
	case kind == kube.Forbidden:
		a.Lease.Fault = &Fault{Reason: report.HeartbeatStale, Message: err.Error(), repair: repair.ReadForbidden}
	case err != nil:
		return readFault(err)
	default:
		a.Lease = LeaseState{Known: true, Renewed: lease.RenewTime, Fault: leaseFault(name, lease, t.Now())}
	}
	return nil
}

// leaseFault returns a fault if the Lease has expired. It needs no allowance for skew, since the kubelet writes the
// time by this node's clock.
func leaseFault(name string, lease kube.Lease, now time.Time) *Fault {
	if !lease.Expired(now) {
		return nil
	}
	message := fmt.Sprintf("the Lease of %s has expired: the last heartbeat was at %s",
		name, report.Stamp(lease.RenewTime))
	return &Fault{Reason: report.HeartbeatStale, Message: message}
}
