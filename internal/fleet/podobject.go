package fleet

import "path"

type podObject struct {
	Metadata struct {
		Name, UID       string
		OwnerReferences []struct {
			APIVersion, Kind string
			Controller       bool
		}
	}
	Spec struct {
		NodeName    string
		HostNetwork bool
		Containers  []struct {
			Name  string
			Ports []struct {
				Name          string
				ContainerPort int
			}
		}
	}
	Status struct {
		Phase                                    string
		Conditions                               []struct{ Type, Status string }
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	Name  string
	Ready bool
	State struct {
		Running *struct{}
		Waiting struct{ Reason string }
	}
}

func podsPath(namespace string) string { return path.Join("/api/v1/namespaces", namespace, "pods") }
