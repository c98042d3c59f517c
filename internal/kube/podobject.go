package kube

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// PodObject is a pod as the server sends it.
type PodObject struct {
	Metadata struct {
		Namespace, Name, UID string
		DeletionTimestamp    time.Time
		Labels, Annotations  map[string]string
		Finalizers           []string
		OwnerReferences      []struct {
			APIVersion, Kind string
			Controller       bool
		}
	}
	Spec   podSpec
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               []struct{ Type, Status string }
		InitContainerStatuses, ContainerStatuses []ContainerStatus
	}
}

type podSpec struct {
	NodeName                   string
	HostNetwork                bool
	InitContainers, Containers []container
	SecurityContext            map[string]json.RawMessage

	// fields has each field that is set, whether this program knows it or not.
	fields map[string]json.RawMessage
}

func (s *podSpec) UnmarshalJSON(data []byte) error {
	type known podSpec
	if err := json.Unmarshal(data, (*known)(s)); err != nil {
		return err
	}
	return json.Unmarshal(data, &s.fields)
}

type container struct {
	Name  string
	Ports []struct {
		Name                    string
		ContainerPort, HostPort int
	}
	Resources       struct{ Limits map[string]resource.Quantity }
	SecurityContext struct{ Privileged bool }
}

// ContainerStatus is what the kubelet has reported of one container.
type ContainerStatus struct {
	Name  string
	Ready bool
	State struct {
		Waiting    struct{ Reason, Message string }
		Running    *struct{}
		Terminated *struct {
			ExitCode        int
			Reason, Message string
		}
	}
}

// IsOver reports whether the kubelet has no more cause to start the pod.
func (p PodObject) IsOver() bool {
	return !p.Metadata.DeletionTimestamp.IsZero() || p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed"
}
