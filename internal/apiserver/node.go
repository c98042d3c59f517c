package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Node is the part of a Node object that matters here.
type Node struct{}

// Lease is a node's heartbeat.
type Lease struct {
	// RenewTime is by the node's own clock.
	RenewTime            time.Time
	LeaseDurationSeconds int32
}

// Node reads the Node of that name.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	return get[Node](ctx, c, "/api/v1/nodes/", "Node", name)
}

// Lease reads the Lease of the node of that name.
func (c *Client) Lease(ctx context.Context, name string) (Lease, error) {
	object, err := get[struct{ Spec Lease }](ctx, c, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/", "Lease", name)
	return object.Spec, err
}

func get[T any](ctx context.Context, c *Client, collection, kind, name string) (object T, _ error) {
	r, err := c.call(ctx, request{path: collection + url.PathEscape(name)})
	switch {
	case err != nil:
		return object, err
	case r.code == http.StatusNotFound:
		return object, &Error{Kind: NotFound, message: fmt.Sprintf("there is no %s named %s", kind, name)}
	case !r.ok():
		return object, &Error{Kind: Forbidden, message: fmt.Sprintf("cannot read the node's %s: %s answered %s", kind, c, c.status(r))}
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

// AwaitNode watches for the Node of that name, and reports whether it appeared
// before ctx or the watch ended.
func (c *Client) AwaitNode(ctx context.Context, name string) bool {
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + name}}
	response, err := c.send(ctx, request{path: "/api/v1/nodes", query: query})
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	var event struct{ Type string }
	err = json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&event)
	return err == nil && event.Type == "ADDED"
}
