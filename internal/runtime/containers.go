package runtime

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Container is one run of a container in a pod.
type Container struct {
	ID, Name, Pod, PodUID string
	Created               time.Time
	// Neither Running nor Exited is set for one that has yet to start.
	Running, Exited bool
}

// Containers lists those of the pods in a namespace, newest first.
func (c *Client) Containers(ctx context.Context, namespace string) (containers []Container, _ error) {
	const (
		filter, selector, key, value         = 1, 4, 1, 2
		items, name                          = 1, 1
		id, metadata, state, created, labels = 1, 3, 6, 7, 8
		running, exited                      = 1, 2
	)
	label := slices.Concat(withBytes(key, []byte("io.kubernetes.pod.namespace")), withBytes(value, []byte(namespace)))
	answer, err := c.call(ctx, "RuntimeService/ListContainers", withBytes(filter, withBytes(selector, label)))
	for _, item := range answer.children(items) {
		containers = append(containers, Container{
			ID:      item.text(id),
			Name:    item.child(metadata).text(name),
			Pod:     string(item.entry(labels, "io.kubernetes.pod.name")),
			PodUID:  string(item.entry(labels, "io.kubernetes.pod.uid")),
			Created: time.Unix(0, int64(item.number(created))),
			Running: item.number(state) == running,
			Exited:  item.number(state) == exited,
		})
	}
	slices.SortFunc(containers, func(a, b Container) int { return b.Created.Compare(a.Created) })
	return containers, err
}

// Outcome is how a container's run has gone.
type Outcome struct {
	// Finished and ExitCode are set once it has exited.
	Finished time.Time
	ExitCode int
	// Reason is a word such as OOMKilled. Message says why the runtime could not start it.
	Reason  string
	Message redact.Text
	LogPath string
}

// Outcome asks about one container.
func (c *Client) Outcome(ctx context.Context, containerID string) (Outcome, error) {
	const id, status, finished, exitCode, reason, text, logPath = 1, 1, 6, 7, 10, 11, 15
	answer, err := c.call(ctx, "RuntimeService/ContainerStatus", withBytes(id, []byte(containerID)))
	s := answer.child(status)
	return Outcome{
		Finished: time.Unix(0, int64(s.number(finished))),
		ExitCode: int(int32(s.number(exitCode))),
		Reason:   s.text(reason),
		Message:  redact.Quote(s.text(text)),
		LogPath:  s.text(logPath),
	}, err
}

// ParseLogLine returns the time and the text of a line in a container's log. A stream and a tag stand between them.
func ParseLogLine(line string) (at time.Time, text redact.Text, ok bool) {
	fields := strings.SplitN(line, " ", 4)
	at, err := time.Parse(time.RFC3339Nano, fields[0])
	if err != nil || len(fields) < 4 {
		return time.Time{}, redact.Text{}, false
	}
	return at, redact.Quote(fields[3]), true
}
