package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// registration is what the server said of the Node object.
type registration struct {
	known bool
	fault *fault
}

// lease is what the server said of the node's Lease.
type lease struct {
	known   bool
	renewed time.Time // zero if there is no Lease
	fault   *fault
}

type leaseObject struct {
	Spec struct {
		RenewTime            time.Time
		LeaseDurationSeconds int32
	}
}

func (a *answer) lookUpNode(ctx context.Context, c *client) *fault {
	name := a.nodeName()
	r, failed := c.call(ctx, "/api/v1/nodes/"+url.PathEscape(name), nil, "")
	switch {
	case failed != nil:
		return failed
	case r.ok():
		if _, failed := decode[struct{}](c, r, "Node"); failed != nil {
			return failed
		}
		a.node.known = true
	case r.code == http.StatusNotFound:
		a.node = registration{true, &fault{reason: NodeNotRegistered, message: fmt.Sprintf("there is no Node named %s", name)}}
	default:
		a.node.fault = c.forbidden(NodeNotRegistered, "Node", r)
	}
	return nil
}

func (a *answer) lookUpLease(ctx context.Context, c *client, now func() time.Time) *fault {
	name := a.nodeName()
	r, failed := c.call(ctx, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+url.PathEscape(name), nil, "")
	switch {
	case failed != nil:
		return failed
	case r.code == http.StatusNotFound:
		a.lease = lease{known: true, fault: &fault{reason: HeartbeatStale, message: fmt.Sprintf("the node %s has no Lease: its kubelet has sent no heartbeat", name)}}
		return nil
	case !r.ok():
		a.lease.fault = c.forbidden(HeartbeatStale, "Lease", r)
		return nil
	}
	object, failed := decode[leaseObject](c, r, "Lease")
	if failed != nil {
		return failed
	}
	// The kubelet writes the time by this node's clock, so skew does not matter.
	// One far in the future is from before the clock was set back.
	a.lease = lease{known: true, renewed: object.Spec.RenewTime}
	if now().Sub(a.lease.renewed).Abs() > time.Duration(object.Spec.LeaseDurationSeconds)*time.Second {
		a.lease.fault = &fault{reason: HeartbeatStale, message: fmt.Sprintf("the Lease of %s has run out: the last heartbeat was at %s", name, stamp(a.lease.renewed))}
	}
	return nil
}

func (c *client) forbidden(reason Reason, kind string, r reply) *fault {
	return &fault{
		reason:  reason,
		message: fmt.Sprintf("cannot read the node's %s: %s answered %s", kind, c, c.status(r)),
		hint:    "a node may read its own only where the API server's authorization modes include Node, or RBAC allows it",
	}
}

// awaitNode watches for the Node and reports whether it has appeared. There is
// no such thing for the Lease, which a node may read but not watch.
func (a *answer) awaitNode(ctx context.Context) bool {
	c, failed := newClient(a.config)
	if failed != nil {
		return false
	}
	defer c.close()
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + a.nodeName()}}
	response, failed := c.open(ctx, "/api/v1/nodes", query, "")
	if failed != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	var event struct{ Type string }
	return json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&event) == nil && event.Type == "ADDED"
}
