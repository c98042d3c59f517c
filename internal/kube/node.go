package kube

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// maxWatch is room for many versions of a Node.
const maxWatch = 512 << 10

// Node reads the Node of that name.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	object, err := get[NodeObject](ctx, c, "/api/v1/nodes/", "Node", name)
	return object.Node(c.secrets), err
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

// EachPodOn passes each pod that is bound to a node to each. Every node may list its own.
func (c *Client) EachPodOn(ctx context.Context, node string, each func(PodObject)) error {
	// The server's cache answers in one page, and has an index of nodes.
	query := url.Values{"resourceVersion": {"0"}, "fieldSelector": {"spec.nodeName=" + node}}
	response, err := c.send(ctx, request{path: "/api/v1/pods", query: query})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err := ReadPage(response.Body, each); err != nil {
		return c.fail(BadAnswer, fmt.Sprintf("answered %d, but not with a whole list of pods", response.StatusCode))
	}
	return nil
}

// MayCallKubelet reports whether the holder of a certificate may read logs from that node's kubelet. Every node may
// ask that.
func (c *Client) MayCallKubelet(ctx context.Context, holder *x509.Certificate, node string) (bool, error) {
	user, _ := json.Marshal(holder.Subject.CommonName)
	groups, _ := json.Marshal(append([]string{"system:authenticated"}, holder.Subject.Organization...))
	r, err := c.call(ctx, review(ctx, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
		`{"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview","spec":{"user":%s,"groups":%s,`+
			`"resourceAttributes":{"verb":"get","version":"v1","resource":"nodes","subresource":"proxy","name":%q}}}`,
		user, groups, node)))
	if err != nil {
		return false, err
	}
	answer, err := decode[struct{ Status struct{ Allowed bool } }](c, r, "SubjectAccessReview")
	return answer.Status.Allowed, err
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
			Object NodeObject
		}
		if events.Decode(&event) != nil || (event.Type != "ADDED" && event.Type != "MODIFIED") {
			return false
		}
		if !ready || event.Object.Node(c.secrets).Ready {
			return true
		}
	}
}
