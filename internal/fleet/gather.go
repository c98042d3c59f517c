package fleet

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/apiserver"
	"github.com/kubelet-ready/kubelet-ready/internal/noderules"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

const (
	nodesPath    = "/api/v1/nodes"
	leasesPath   = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	eventsPath   = "/api/v1/events"

	maxAddresses = 16
	// eventLifetime is twice the pause that a kubelet leaves between the events of a pod that keeps failing.
	eventLifetime = 10 * time.Minute
	// The cluster's autoscaler sets this taint on a node that it is about to remove.
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// IsName reports whether a node can have that name.
func IsName(name string) bool { return apiserver.NodeName(apiserver.NodePrefix+name) != "" }

// listCluster lists the Nodes first and alone, so that a login that fails is tried only once.
func (c *client) listCluster(ctx context.Context) *cluster {
	s := &cluster{
		server: redact.URL(c.server), secrets: c.secrets, machines: map[string]*machine{}, gaps: map[source]error{},
	}
	s.now, s.listErr = c.listNodes(ctx, s)
	if s.listErr != nil && len(s.machines) == 0 {
		s.now = cmp.Or(s.now, time.Now())
		return s
	}
	c.report("listing Leases, signing requests and events")
	var signing map[string][]signingRequest
	var lists sync.WaitGroup
	lists.Go(func() { s.addGap(leases, c.listLeases(ctx, s.machines)) })
	lists.Go(func() { s.addGap(events, c.listEvents(ctx, s)) })
	lists.Go(func() {
		var err error
		signing, err = c.listRequests(ctx)
		s.addGap(requests, err)
	})
	lists.Wait()
	if s.listErr == nil {
		c.addMachinesWithoutNode(s, signing)
	}
	for name, m := range s.machines {
		m.addRequests(signing[name])
	}
	return s
}

// nameSelector lets the server do the work for a single name.
func (c *client) nameSelector() url.Values {
	if len(c.Names) == 1 {
		return url.Values{"fieldSelector": {"metadata.name=" + c.Names[0]}}
	}
	return url.Values{}
}

func (c *client) wants(name string) bool { return len(c.Names) == 0 || slices.Contains(c.Names, name) }

func (c *client) listNodes(ctx context.Context, s *cluster) (time.Time, error) {
	selectors := c.nameSelector()
	if c.Selector != "" {
		selectors.Set("labelSelector", c.Selector)
	}
	return list(ctx, c, nodesPath, selectors, func(object apiserver.NodeObject) {
		if name := object.Metadata.Name; c.wants(name) {
			s.machines[name] = c.newMachine(object)
			c.report(fmt.Sprintf("listing Nodes: %d", len(s.machines)))
		}
	})
}

func (c *client) newMachine(object apiserver.NodeObject) *machine {
	node, metadata := object.Node(c.secrets), object.Metadata
	scaledDown := slices.ContainsFunc(node.Taints, func(t apiserver.Taint) bool { return t.Key == autoscalerTaint })
	m := &machine{
		name:     metadata.Name,
		named:    len(c.Names) > 0,
		created:  metadata.CreationTimestamp,
		deleting: !metadata.DeletionTimestamp.IsZero() || scaledDown,
		notes:    noderules.Notes(metadata.Name, node),
	}
	m.node = &apiserver.Node{
		Ready:        node.Ready,
		Message:      strings.Clone(node.Message),
		UnknownSince: node.UnknownSince,
		ReportedAt:   node.ReportedAt,
		Pressures:    node.Pressures,
		NetworkFault: strings.Clone(node.NetworkFault),
	}
	for _, address := range node.Addresses {
		if len(m.node.Addresses) < maxAddresses && len(address) <= 64 {
			m.node.Addresses = append(m.node.Addresses, address)
		}
	}
	return m
}

type leaseObject struct {
	Metadata struct {
		Name          string
		ManagedFields []struct {
			Time     time.Time
			FieldsV1 struct {
				Spec struct {
					RenewTime *struct{} `json:"f:renewTime"`
				} `json:"f:spec"`
			}
		}
	}
	Spec apiserver.Lease
}

// heartbeat goes by the time at which the server stored the last renewal, where it has kept that. The time in the Lease
// itself is by the node's clock, and a node works with a clock that is some minutes off.
func (object leaseObject) heartbeat(now time.Time) heartbeat {
	lease := object.Spec
	for _, entry := range object.Metadata.ManagedFields {
		if entry.FieldsV1.Spec.RenewTime != nil && !entry.Time.IsZero() {
			lease.RenewTime = entry.Time
		}
	}
	return heartbeat{
		expired:  lease.Expired(now),
		at:       lease.RenewTime,
		duration: time.Duration(lease.LeaseDurationSeconds) * time.Second,
		skew:     object.Spec.RenewTime.Sub(lease.RenewTime),
	}
}

func (c *client) listLeases(ctx context.Context, machines map[string]*machine) error {
	found := map[string]leaseObject{}
	now, err := list(ctx, c, leasesPath, c.nameSelector(), func(object leaseObject) {
		if name := object.Metadata.Name; machines[name] != nil {
			found[name] = object
		}
	})
	for name, m := range machines {
		if object, ok := found[name]; ok {
			m.heartbeat = object.heartbeat(now)
		} else {
			m.heartbeat.missing = err == nil
		}
	}
	return err
}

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
