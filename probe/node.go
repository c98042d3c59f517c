package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
)

// nodeState is what the server said of the Node object.
type nodeState struct {
	known bool // the server said whether it exists
	fault *fault
	apiserver.Node
	// notReady is set only if the Node is required to be Ready.
	notReady *fault
}

// leaseState is what the server said of the node's Lease.
type leaseState struct {
	known   bool
	renewed time.Time // zero if there is no Lease
	fault   *fault
}

// lookUpNode fills in a.node. It returns a fault only if the request failed.
func (t *attempt) lookUpNode(ctx context.Context, a *answer) *fault {
	node, err := t.client.Node(ctx, a.nodeName())
	switch kind := apiserver.KindOf(err); {
	case kind == apiserver.NotFound:
		a.node = nodeState{known: true, fault: &fault{reason: NodeNotRegistered, message: err.Error()}}
	case kind == apiserver.Forbidden:
		a.node.fault = &fault{reason: NodeNotRegistered, message: err.Error(), problem: advice.ReadForbidden}
	case err != nil:
		a.node.fault = readFault(err)
		return a.node.fault
	default:
		a.node = nodeState{known: true, Node: node}
		if t.files.opts.RequireNodeReady && !node.Ready {
			a.node.notReady = &fault{reason: NodeNotReady, message: fmt.Sprintf("the Node %s is not Ready: %s", a.nodeName(), node.Message)}
		}
	}
	return nil
}

// readFault is for a read that fails just after the credential was accepted. An
// API server authenticates without etcd, but cannot read without it.
func readFault(err error) *fault {
	found := serverFault(err)
	if found.is(ServerError) || errors.Is(err, context.DeadlineExceeded) {
		found.reason, found.problem = ServerError, advice.ServerCannotRead
		found.message = "the server accepts the credential, but cannot read the node's objects: " + found.message
	}
	return found
}

// lookUpLease fills in a.lease. It returns a fault only if the request failed.
func (t *attempt) lookUpLease(ctx context.Context, a *answer) *fault {
	name := a.nodeName()
	lease, err := t.client.Lease(ctx, name)
	switch kind := apiserver.KindOf(err); {
	case kind == apiserver.NotFound:
		message := fmt.Sprintf("the node %s has no Lease: its kubelet has sent no heartbeat", name)
		a.lease = leaseState{known: true, fault: &fault{reason: HeartbeatStale, message: message}}
	case kind == apiserver.Forbidden:
		a.lease.fault = &fault{reason: HeartbeatStale, message: err.Error(), problem: advice.ReadForbidden}
	case err != nil:
		return readFault(err)
	default:
		a.lease = leaseState{known: true, renewed: lease.RenewTime, fault: leaseFault(name, lease, t.now())}
	}
	return nil
}

// leaseFault needs no allowance for skew, since the kubelet writes the time by
// this node's clock. A time far in the future is from before that was set back.
func leaseFault(name string, lease apiserver.Lease, now time.Time) *fault {
	duration := time.Duration(lease.LeaseDurationSeconds) * time.Second
	if now.Sub(lease.RenewTime).Abs() <= duration {
		return nil
	}
	return &fault{reason: HeartbeatStale, message: fmt.Sprintf("the Lease of %s has expired: the last heartbeat was at %s", name, stamp(lease.RenewTime))}
}
