package fleet

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
)

// eventLifetime is twice the pause that a kubelet leaves between the events of a pod that keeps failing.
const eventLifetime = 10 * time.Minute

type eventObject struct {
	Reason, Message string
	LastTimestamp   time.Time
	Source          struct{ Host string }
	InvolvedObject  struct{ Namespace, Name, UID string }
}

// listEvents finds the last pod on each node that failed before its first container, where the node may be at fault.
func (c *client) listEvents(ctx context.Context, s *cluster) error {
	podsOwn := regexp.MustCompile(noderules.PodsOwnErrors)
	const selector = "source=kubelet,type=Warning,involvedObject.kind=Pod,reason!=BackOff,reason!=Unhealthy"
	_, err := list(ctx, c, eventsPath, url.Values{"fieldSelector": {selector}}, func(event eventObject) {
		m, pod := s.machines[event.Source.Host], event.InvolvedObject
		switch {
		case m == nil || s.now.Sub(event.LastTimestamp) > eventLifetime:
		case !event.failsEarly() || podsOwn.MatchString(event.Message):
		case !IsName(pod.Namespace) || !IsName(pod.Name): // They become part of a request's path.
		case m.stuckPod == nil || !event.LastTimestamp.Before(m.stuckPod.at):
			uid := c.secrets.Name(pod.UID)
			m.stuckPod = &stuckPod{pod.Namespace, pod.Name, uid, event.LastTimestamp, quote(c.secrets, event.Message)}
		}
	})
	return err
}

func (event eventObject) failsEarly() bool {
	return event.Reason == "FailedCreatePodSandBox" || event.Reason == "FailedCreatePodContainer" ||
		strings.HasPrefix(event.Message, "error making pod data directories")
}

// isStillStuck reports whether the pod of an event may still be waiting on that node for its sandbox.
func (c *client) isStillStuck(ctx context.Context, s *cluster, m *machine) bool {
	var pod podObject
	address := path.Join(podsPath(m.stuckPod.namespace), m.stuckPod.name)
	switch err := getObject(ctx, c, request{path: address}, maxObject, &pod); {
	case hasStatus(err, http.StatusNotFound):
		return false
	case err != nil:
		s.addGap(pods, err)
		return true
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == "PodReadyToStartContainers" && condition.Status == "True" {
			return false
		}
	}
	return pod.Metadata.UID == m.stuckPod.uid && pod.Spec.NodeName == m.name && pod.Status.Phase == "Pending"
}
