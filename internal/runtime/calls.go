package runtime

import (
	"context"
	"errors"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The field numbers in this file are those of k8s.io/cri-api, against which the tests hold them.

// Version names a runtime.
type Version struct {
	Name, Version string
	// OldAPI is set if it speaks only v1alpha2, which a kubelet of 1.26 or later does not.
	OldAPI bool
}

// Version is the first call to make, since it chooses the version of the API for the others.
func (c *Client) Version(ctx context.Context) (Version, error) {
	const name, version = 2, 3
	answer, err := c.call(ctx, "RuntimeService/Version", nil)
	old := errors.Is(err, ErrUnimplemented)
	if old {
		c.api = "v1alpha2"
		answer, err = c.call(ctx, "RuntimeService/Version", nil)
	}
	return Version{answer.text(name), answer.text(version), old && err == nil}, err
}

// Status is what a runtime says of its own state.
type Status struct {
	// RuntimeFault and NetworkFault are the messages of the conditions RuntimeReady and NetworkReady, if they are false.
	RuntimeFault, NetworkFault redact.Text
	Settings
}

// Status asks for the runtime's conditions and settings.
func (c *Client) Status(ctx context.Context) (Status, error) {
	const (
		verbose                   = 1
		status, info              = 1, 2
		conditions                = 1
		kind, holds, reason, text = 1, 2, 3, 4
	)
	answer, err := c.call(ctx, "RuntimeService/Status", withTrue(verbose))
	faults := map[string]redact.Text{}
	for _, condition := range answer.child(status).children(conditions) {
		if condition.number(holds) == 0 {
			faults[condition.text(kind)] = redact.Quote(condition.text(reason) + ": " + condition.text(text))
		}
	}
	settings := parseSettings(func(key string) []byte { return answer.entry(info, key) })
	return Status{faults["RuntimeReady"], faults["NetworkReady"], settings}, err
}

// Sandbox is what holds one run of a pod.
type Sandbox struct {
	ID, PodUID string
	Ready      bool
	Created    time.Time
}

// Sandboxes lists all of the runtime's sandboxes.
func (c *Client) Sandboxes(ctx context.Context) (sandboxes []Sandbox, _ error) {
	const (
		items                        = 1
		id, metadata, state, created = 1, 2, 3, 4
		uid                          = 2
		ready                        = 0
	)
	answer, err := c.call(ctx, "RuntimeService/ListPodSandbox", nil)
	for _, item := range answer.children(items) {
		sandboxes = append(sandboxes, Sandbox{
			ID:      item.text(id),
			PodUID:  item.child(metadata).text(uid),
			Ready:   item.number(state) == ready,
			Created: time.Unix(0, int64(item.number(created))),
		})
	}
	return sandboxes, err
}

// HasOwnNetwork reports whether the network plugin has given a sandbox an address.
func (c *Client) HasOwnNetwork(ctx context.Context, sandboxID string) (bool, error) {
	const id, status, network, ip = 1, 1, 5, 1
	answer, err := c.call(ctx, "RuntimeService/PodSandboxStatus", withBytes(id, []byte(sandboxID)))
	return answer.child(status).child(network).text(ip) != "", err
}

// HasImage reports whether an image is on the node.
func (c *Client) HasImage(ctx context.Context, name string) (bool, error) {
	const image, reference = 1, 1
	answer, err := c.call(ctx, "ImageService/ImageStatus", withBytes(image, withBytes(reference, []byte(name))))
	return len(answer.child(image)) > 0, err
}

// ImageDirs returns the directories that hold images and the containers' own files.
func (c *Client) ImageDirs(ctx context.Context) (dirs []string, _ error) {
	const ofImages, ofContainers, identifier, mountPoint = 1, 2, 2, 1
	answer, err := c.call(ctx, "ImageService/ImageFsInfo", nil)
	for _, usage := range append(answer.children(ofImages), answer.children(ofContainers)...) {
		dirs = append(dirs, usage.child(identifier).text(mountPoint))
	}
	return dirs, err
}

// TellsCgroupDriver reports whether a kubelet of 1.31 or later takes the cgroup driver from the runtime, and not from
// its own configuration.
func (c *Client) TellsCgroupDriver(ctx context.Context) bool {
	_, err := c.call(ctx, "RuntimeService/RuntimeConfig", nil)
	return !errors.Is(err, ErrUnimplemented)
}
