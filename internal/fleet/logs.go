package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// This file asks for a log through a node, the way that kubectl logs does.

// secondTryPause lets a kubelet that is just restarting, or a pod that is just ending, get past that.
const secondTryPause = time.Second

// A logAnswer is how a request for a log came out.
type logAnswer struct {
	// fault is nil if the kubelet has served the request.
	fault *logFault
	// fromKubelet is set if the answer is the kubelet's own, and not the API server's about it.
	fromKubelet bool
	// text is what either said, or why there was no answer.
	text redact.Text
	// log is the start of what the kubelet has served.
	log string
	// onlyThrough names the API servers through which the request fails, if it works through others.
	onlyThrough []string
}

func (a *logAnswer) fails() bool { return a != nil && a.fault != nil }

func (a *logAnswer) wasServed() bool { return a != nil && a.fault == nil }

// A logSource is one container's log.
type logSource struct {
	machine                   *machine
	namespace, pod, container string
}

func podsPath(namespace string) string {
	if namespace == "" {
		return "/api/v1/pods"
	}
	return path.Join("/api/v1/namespaces", namespace, "pods")
}

// tryLogs asks for no lines of a running pod's log. It returns nil if that could not be tried. A failure counts for a
// node with a heartbeat only if a second try fails too.
func (c *client) tryLogs(ctx context.Context, s *cluster, m *machine) *logAnswer {
	try := func(query url.Values) *logAnswer {
		source := c.findRunningPod(ctx, s, m)
		if source == nil {
			return nil
		}
		query.Set("tailLines", "0")
		return c.askForLog(ctx, s, *source, query)
	}
	first := try(url.Values{})
	if !first.fails() || m.isSilent(s.now) {
		return first
	}
	if first.fault != &noAnswer {
		pause(ctx, secondTryPause)
		return try(url.Values{})
	}
	// A kubelet answers for a run that never was without its runtime and its disk, so this shows which of them hangs.
	second := try(url.Values{"previous": {"true"}})
	if second.wasServed() {
		return &logAnswer{fault: &slowLog, fromKubelet: true, text: first.text}
	}
	return second
}

// findRunningPod looks in the chart's namespace first, which most nodes have a pod of, and no tenant has. For a node
// without a heartbeat, any pod will do, since the question is only whether its port answers.
func (c *client) findRunningPod(ctx context.Context, s *cluster, m *machine) (found *logSource) {
	for _, namespace := range []string{c.ChartNamespace, ""} {
		listed := c.listPodsOn(ctx, s, m, namespace, func(pod kube.PodObject) {
			for _, status := range pod.Status.ContainerStatuses {
				if found == nil && ((status.State.Running != nil && !pod.IsOver()) || m.isSilent(s.now)) {
					found = &logSource{m, pod.Metadata.Namespace, pod.Metadata.Name, status.Name}
				}
			}
		})
		if found != nil || !listed {
			return found
		}
	}
	m.runsNoPod = true
	return nil
}

// askForLog asks through each API server, and returns a failure if there is one. It returns nil if no request has got
// as far as the way to the kubelet.
func (c *client) askForLog(ctx context.Context, s *cluster, source logSource, query url.Values) *logAnswer {
	query.Set("container", source.container)
	if len(c.backends) < 2 || source.machine.isSilent(s.now) {
		return c.askVia(ctx, s, nil, source, query)
	}
	answers := make([]*logAnswer, len(c.backends))
	var asking sync.WaitGroup
	for i, via := range c.backends {
		asking.Go(func() { answers[i] = c.askVia(ctx, s, via, source, query) })
	}
	asking.Wait()
	var failure *logAnswer
	for i, answer := range answers {
		if answer.fails() {
			failure = cmp.Or(failure, answer)
			if slices.ContainsFunc(answers, (*logAnswer).wasServed) {
				failure.onlyThrough = append(failure.onlyThrough, c.nameOf(c.backends[i]))
			}
		}
	}
	return cmp.Or(failure, cmp.Or(answers...))
}

func (c *client) askVia(ctx context.Context, s *cluster, via *backend, source logSource, query url.Values) *logAnswer {
	const maxLog = 4 << 10
	var log []byte
	err := c.do(ctx, request{
		path: path.Join(podsPath(source.namespace), source.pod, "log"), query: query,
		toNode: true, timeout: source.machine.answerTime(s.now), via: via,
		read: func(response *http.Response) (err error) {
			log, err = io.ReadAll(io.LimitReader(response.Body, maxLog))
			return err
		},
	})
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil, hasStatus(err, http.StatusBadRequest): // The kubelet says that of a container without such a run.
		return &logAnswer{fromKubelet: true, log: string(log)}
	case is[timeout](err):
		return &logAnswer{fault: &noAnswer, text: redact.Quote(err.Error())}
	case isRefusal && refused.isStatus:
		if answer := explainLogRefusal(refused); answer != nil || refused.code == http.StatusNotFound {
			return answer
		}
	}
	s.addGap(logs, err)
	return nil
}

// pause reports whether ctx is still live after that time.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
