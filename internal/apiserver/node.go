package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"
)

// maxWatch is room for many versions of a Node.
const maxWatch = 512 << 10

// Node is the part of a Node object that matters here.
type Node struct {
	// Ready is whether the Ready condition is True, and Message what it says.
	Ready   bool
	Message string
	// BootID, MachineID and Addresses are those of the machine that last reported as this Node.
	BootID, MachineID string
	Addresses         []string
	KubeletVersion    string
	// Pressures names those of the conditions DiskPressure, MemoryPressure and PIDPressure that are True.
	Pressures []string
	Cordoned  bool
	Taints    []Taint
	// MaxPods is zero if the Node does not say.
	MaxPods int
}

// Taint is one of a Node's.
type Taint struct{ Key, Effect string }

type nodeObject struct {
	Spec struct {
		Unschedulable bool
		Taints        []Taint
	}
	Status struct {
		Conditions  []struct{ Type, Status, Reason, Message string }
		NodeInfo    struct{ BootID, MachineID, KubeletVersion string }
		Addresses   []struct{ Address string }
		Allocatable struct{ Pods string }
	}
}

func (c *Client) node(object nodeObject) Node {
	info := object.Status.NodeInfo
	node := Node{
		Message:        "its kubelet has reported no status",
		BootID:         info.BootID,
		MachineID:      info.MachineID,
		KubeletVersion: c.secrets.Name(info.KubeletVersion),
		Cordoned:       object.Spec.Unschedulable,
	}
	node.MaxPods, _ = strconv.Atoi(object.Status.Allocatable.Pods)
	for _, taint := range object.Spec.Taints {
		node.Taints = append(node.Taints, Taint{c.secrets.Name(taint.Key), taint.Effect})
	}
	for _, address := range object.Status.Addresses {
		node.Addresses = append(node.Addresses, address.Address)
	}
	for _, condition := range object.Status.Conditions {
		switch condition.Type {
		case "Ready":
			node.Ready = condition.Status == "True"
			node.Message = c.secrets.QuoteLog(cmp.Or(condition.Message, condition.Reason))
		case "DiskPressure", "MemoryPressure", "PIDPressure":
			if condition.Status == "True" {
				node.Pressures = append(node.Pressures, condition.Type)
			}
		}
	}
	return node
}

// Lease is a node's heartbeat.
type Lease struct {
	// RenewTime is by the node's own clock.
	RenewTime            time.Time
	LeaseDurationSeconds int32
}

// Node reads the Node of that name.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	object, err := get[nodeObject](ctx, c, "/api/v1/nodes/", "Node", name)
	return c.node(object), err
}

// Lease reads the Lease of the node of that name.
func (c *Client) Lease(ctx context.Context, name string) (Lease, error) {
	const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"
	object, err := get[struct{ Spec Lease }](ctx, c, leases, "Lease", name)
	return object.Spec, err
}

// Servers returns the addresses of the cluster's API servers that are up. Every node may read them.
func (c *Client) Servers(ctx context.Context) (addresses []string, _ error) {
	type endpoints struct {
		Subsets []struct{ Addresses []struct{ IP netip.Addr } }
	}
	object, err := get[endpoints](ctx, c, "/api/v1/namespaces/default/endpoints/", "Endpoints", "kubernetes")
	for _, subset := range object.Subsets {
		for _, address := range subset.Addresses {
			addresses = append(addresses, address.IP.String())
		}
	}
	return addresses, err
}

func get[T any](ctx context.Context, c *Client, collection, kind, name string) (object T, _ error) {
	r, err := c.call(ctx, request{path: collection + url.PathEscape(name)})
	switch {
	case err != nil:
		return object, err
	case r.code == http.StatusNotFound:
		return object, &Error{Kind: NotFound, message: fmt.Sprintf("there is no %s named %s", kind, name)}
	case !r.ok():
		message := fmt.Sprintf("the credential may not act as a node, since it may not read its own %s: %s answered %s",
			kind, c, c.status(r))
		return object, &Error{Kind: Forbidden, message: message}
	}
	return decode[T](c, r, kind)
}

// AwaitLease reads the node's Lease until its RenewTime is another than last, and
// reports whether that happened before ctx ended or a request failed. It has to
// poll, since a node may not watch its Lease.
func (c *Client) AwaitLease(ctx context.Context, name string, last time.Time, pause func() time.Duration) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause()):
		}
		switch lease, err := c.Lease(ctx, name); {
		case KindOf(err) == NotFound:
		case err != nil:
			return false
		case !lease.RenewTime.Equal(last):
			return true
		}
	}
}

// AwaitNode watches the Node of that name, and reports whether it existed, and
// was Ready if that is asked for, before ctx or the watch ended.
func (c *Client) AwaitNode(ctx context.Context, name string, ready bool) bool {
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + name}}
	response, err := c.send(ctx, request{path: "/api/v1/nodes", query: query})
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	events := json.NewDecoder(io.LimitReader(response.Body, maxWatch))
	for {
		var event struct {
			Type   string
			Object nodeObject
		}
		if events.Decode(&event) != nil || (event.Type != "ADDED" && event.Type != "MODIFIED") {
			return false
		}
		if !ready || c.node(event.Object).Ready {
			return true
		}
	}
}
