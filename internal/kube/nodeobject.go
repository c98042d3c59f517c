package kube

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Node is the part of a Node object that matters here.
type Node struct {
	// Ready is whether the Ready condition is True, and Message what it says.
	Ready   bool
	Message redact.Text
	// Created is by the server's clock.
	Created time.Time
	// UnknownSince is set if the control plane has marked that condition Unknown, for lack of heartbeats.
	UnknownSince time.Time
	// NotReadySince is set if the kubelet has marked it False, and is by the node's own clock.
	NotReadySince time.Time
	// ReportedAt is when the kubelet last wrote that condition, by the node's own clock.
	ReportedAt time.Time
	// BootID, MachineID and Addresses are those of the machine that last reported as this Node.
	BootID, MachineID string
	Addresses         []string
	KubeletVersion    string
	// Pressures names those of the conditions DiskPressure, MemoryPressure and PIDPressure that are True.
	Pressures []string
	// NetworkFault is what the condition NetworkUnavailable says, if it is True.
	NetworkFault redact.Text
	Cordoned     bool
	Taints       []Taint
	// AwaitsCloud is set while it has the taint that a cloud controller manager removes.
	AwaitsCloud bool
	// MaxPods is zero if the Node does not say.
	MaxPods int
}

// Taint is one of a Node's.
type Taint struct{ Key, Effect string }

// NodeObject is a Node as the server sends it.
type NodeObject struct {
	Metadata struct {
		Name                                 string
		CreationTimestamp, DeletionTimestamp time.Time
		Labels                               struct {
			OS          string `json:"kubernetes.io/os"`
			Type        string `json:"type"`
			ComputeType string `json:"eks.amazonaws.com/compute-type"`
		}
	}
	Spec struct {
		Unschedulable bool
		Taints        []Taint
	}
	Status struct {
		Conditions []struct {
			Type, Status, Reason, Message         string
			LastHeartbeatTime, LastTransitionTime ClientTime
		}
		NodeInfo    struct{ BootID, MachineID, KubeletVersion, OperatingSystem, OSImage string }
		Addresses   []struct{ Address string }
		Allocatable struct{ Pods string }
	}
}

// ClientTime is a time that a client has written. One that cannot be parsed is zero, so that it fails no whole list.
type ClientTime struct{ time.Time }

// UnmarshalJSON implements json.Unmarshaler.
func (t *ClientTime) UnmarshalJSON(data []byte) error {
	_ = t.Time.UnmarshalJSON(data)
	return nil
}

// Node returns what the object says, without the secrets. It passes over any condition that it does not know.
func (object NodeObject) Node(secrets redact.Secrets) Node {
	info := object.Status.NodeInfo
	node := Node{
		Message:        redact.Quote("its kubelet has reported no status"),
		Created:        object.Metadata.CreationTimestamp,
		BootID:         info.BootID,
		MachineID:      info.MachineID,
		KubeletVersion: secrets.Name(info.KubeletVersion),
		Cordoned:       object.Spec.Unschedulable,
	}
	node.MaxPods, _ = strconv.Atoi(object.Status.Allocatable.Pods)
	for _, taint := range object.Spec.Taints {
		node.Taints = append(node.Taints, Taint{secrets.Name(taint.Key), taint.Effect})
		node.AwaitsCloud = node.AwaitsCloud || taint.Key == uninitializedTaint
	}
	for _, address := range object.Status.Addresses {
		node.Addresses = append(node.Addresses, address.Address)
	}
	for _, condition := range object.Status.Conditions {
		switch condition.Type {
		case "Ready":
			node.Ready, node.ReportedAt = condition.Status == "True", condition.LastHeartbeatTime.Time
			node.Message = redact.Quote(cmp.Or(condition.Message, condition.Reason)).Without(secrets)
			switch condition.Status {
			case "Unknown":
				node.UnknownSince = condition.LastTransitionTime.Time
			case "False":
				node.NotReadySince = condition.LastTransitionTime.Time
			}
		case "NetworkUnavailable":
			if condition.Status == "True" {
				node.NetworkFault = redact.Quote(cmp.Or(condition.Message, condition.Reason, condition.Type)).Without(secrets)
			}
		case "DiskPressure", "MemoryPressure", "PIDPressure":
			if condition.Status == "True" && !slices.Contains(node.Pressures, condition.Type) {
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

// Duration is how long a renewal lasts.
func (l Lease) Duration() time.Duration { return time.Duration(l.LeaseDurationSeconds) * time.Second }

// Expired reports whether the Lease has expired, where now is by the same clock as RenewTime. A time far in the future
// is from before that clock was set back.
func (l Lease) Expired(now time.Time) bool {
	return now.Sub(l.RenewTime).Abs() > l.Duration()
}
