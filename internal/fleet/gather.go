package fleet

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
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
	for name, m := range s.machines {
		m.addRequests(signing[name])
	}
	if s.listErr == nil {
		c.addMachinesWithoutNode(s, signing)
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
