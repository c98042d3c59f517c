package fleet

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// A tenant can write any event in their own namespace, with any source and date. So an event only says which pod to
// read. What counts is that pod's status, which the kubelet writes.

const (
	// eventLifetime is twice the pause that a kubelet leaves between the events of a pod that keeps failing.
	eventLifetime = 10 * time.Minute
	// maxSuspectPods is for one namespace on one node, so that no namespace's events push out another's.
	maxSuspectPods = 30
)

type eventObject struct {
	Metadata              struct{ Namespace string }
	Type, Reason, Message string
	Count                 int
	LastTimestamp         kube.ClientTime
	Source                struct{ Host string }
	InvolvedObject        struct{ Namespace, Name, UID string }
}

// A suspectPod is one that an event says has failed before its first container.
type suspectPod struct {
	namespace, name, uid string
	at                   time.Time
	said                 redact.Text
	// ownRisk names a part of its spec that could be the cause, once that has been read.
	ownRisk string
}

// listEvents finds the suspect pods of each node.
func (c *client) listEvents(ctx context.Context, s *cluster) error {
	awaitsVolume := map[string]bool{}
	const selector = "source=kubelet,type=Warning,involvedObject.kind=Pod,reason!=BackOff,reason!=Unhealthy"
	_, err := list(ctx, c, eventsPath, url.Values{"fieldSelector": {selector}}, func(event eventObject) {
		m, pod, said := s.machines[event.Source.Host], event.InvolvedObject, c.quote(event.Message)
		switch {
		case m == nil || s.now.Sub(event.LastTimestamp.Time) > eventLifetime || pod.Namespace != event.Metadata.Namespace:
		case !IsName(pod.Namespace) || !IsName(pod.Name) || len(pod.UID) > 64: // The names become a request's path.
		case event.Reason == "FailedMount":
			awaitsVolume[pod.Namespace+"/"+pod.UID] = true
		case failsEarly(event.Reason, said):
			m.addSuspect(suspectPod{
				namespace: pod.Namespace, name: pod.Name, uid: pod.UID, at: event.LastTimestamp.Time, said: said,
			})
		}
	})
	// The kubelet tries no sandbox for a pod whose volumes are not there.
	for _, m := range s.machines {
		m.suspectPods = slices.DeleteFunc(m.suspectPods, func(p suspectPod) bool {
			return awaitsVolume[p.namespace+"/"+p.uid]
		})
	}
	return err
}

func failsEarly(reason string, message redact.Text) bool {
	return reason == "FailedCreatePodSandBox" || reason == "FailedCreatePodContainer" ||
		message.Contains("error making pod data directories")
}

// addSuspect keeps the newest event of each pod, and the newest pods of each namespace. The newest comes first.
func (m *machine) addSuspect(pod suspectPod) {
	all := append(m.suspectPods, pod) //nolint:gocritic // The result replaces that field below.
	slices.SortStableFunc(all, func(a, b suspectPod) int { return b.at.Compare(a.at) })
	var kept []string
	m.suspectPods = slices.DeleteFunc(all, func(p suspectPod) bool {
		if p.namespace != pod.namespace {
			return false
		}
		isSurplus := len(kept) == maxSuspectPods || slices.Contains(kept, p.uid)
		if !isSurplus {
			kept = append(kept, p.uid)
		}
		return isSurplus
	})
}

// findStuckPod returns the first of a node's suspect pods that is still waiting there for its sandbox, or nil. One
// that could not fail by itself comes before the others.
func (c *client) findStuckPod(ctx context.Context, s *cluster, m *machine) (stuck *suspectPod) {
	for _, suspect := range m.suspectPods {
		var pod kube.PodObject
		address := path.Join(podsPath(suspect.namespace), suspect.name)
		switch err := getObject(ctx, c, request{path: address}, kube.MaxObject, &pod); {
		case hasStatus(err, http.StatusNotFound):
		case isForbidden(err): // The user may still read the pods of another namespace.
			s.addGap(pods, err)
		case err != nil:
			s.addGap(pods, err)
			return stuck
		case pod.Metadata.UID == suspect.uid && pod.Spec.NodeName == m.name && lacksSandbox(pod):
			if suspect.ownRisk = pod.OwnRisk(); suspect.ownRisk == "" {
				return &suspect
			}
			stuck = cmp.Or(stuck, &suspect)
		}
	}
	return stuck
}

// lacksSandbox does not rely on the condition alone, which older kubelets do not write.
func lacksSandbox(pod kube.PodObject) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == "PodReadyToStartContainers" && condition.Status == "True" {
			return false
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if reason := status.State.Waiting.Reason; reason != "ContainerCreating" && reason != "PodInitializing" {
			return false
		}
	}
	return pod.Status.Phase == "Pending"
}
