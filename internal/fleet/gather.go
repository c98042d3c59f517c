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

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

const (
	nodesPath  = "/api/v1/nodes"
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	csrsPath   = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	eventsPath = "/api/v1/events"

	maxAddresses = 16
	// fewNames is how many Nodes or Leases are read one by one, before a list of all is quicker.
	fewNames = 25
	// The cluster's autoscaler sets this taint on a node that it is about to remove.
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// IsName reports whether a node can have that name.
func IsName(name string) bool { return kube.NodeName(kube.NodePrefix+name) != "" }

// listCluster lists the Nodes first and alone, so that a login that fails is tried only once.
func (c *client) listCluster(ctx context.Context) *cluster {
	s := &cluster{
		server: redact.URL(c.server), machines: map[string]*machine{}, gaps: map[source]error{},
	}
	s.now, s.listErr = c.listNodes(ctx, s)
	if s.listErr != nil && len(s.machines) == 0 {
		s.now = cmp.Or(s.now, time.Now())
		return s
	}
	c.showProgress("listing Leases, CSRs and events")
	var byName map[string][]kubeletCSR
	var lists sync.WaitGroup
	lists.Go(func() { s.addGap(leases, c.listLeases(ctx, s.machines)) })
	lists.Go(func() { s.addGap(leaders, c.readLeaders(ctx, s)) })
	lists.Go(func() { c.meetBackends(ctx) })
	lists.Go(func() { s.addGap(events, c.listEvents(ctx, s)) })
	lists.Go(func() {
		var err error
		byName, err = c.listCSRs(ctx)
		s.addGap(csrs, err)
	})
	lists.Wait()
	for name, m := range s.machines {
		m.addCSRs(byName[name])
	}
	if s.listErr == nil {
		c.addMachinesWithoutNode(s, byName)
	}
	return s
}

// listNamed is list for the objects with those names, and may also yield others. Without names, it yields all. It
// lists even a single object, since that needs no other right than a list of all does.
func listNamed[T any](ctx context.Context, c *client, path string, names []string, each func(T),
) (now time.Time, err error) {
	if len(names) == 0 || len(names) > fewNames {
		return list(ctx, c, path, nil, each)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		now, err = list(ctx, c, path, url.Values{"fieldSelector": {"metadata.name=" + names[i]}}, each)
	}
	return now, err
}

func (c *client) wants(name string) bool { return len(c.Names) == 0 || slices.Contains(c.Names, name) }

func (c *client) listNodes(ctx context.Context, s *cluster) (time.Time, error) {
	add := func(object kube.NodeObject) {
		if name := object.Metadata.Name; c.wants(name) {
			s.machines[name] = c.newMachine(object)
			c.showProgress(fmt.Sprintf("listing Nodes: %d", len(s.machines)))
		}
	}
	if c.Selector != "" {
		return list(ctx, c, nodesPath, url.Values{"labelSelector": {c.Selector}}, add)
	}
	return listNamed(ctx, c, nodesPath, c.Names, add)
}

// switchedOffBy says who sets each of the taints of a machine that is off.
var switchedOffBy = map[string]string{
	"node.cloudprovider.kubernetes.io/shutdown": "the cloud has stopped its machine",
	"node.kubernetes.io/out-of-service":         "an administrator has marked it as out of service",
}

// runsNoDoctor reports whether a Node is no Linux machine with a shell.
func runsNoDoctor(object kube.NodeObject) bool {
	info, labels := object.Status.NodeInfo, object.Metadata.Labels
	isManaged := labels.ComputeType == "fargate" || labels.ComputeType == "auto" || labels.Type == "virtual-kubelet"
	hasNoShell := strings.HasPrefix(info.OSImage, "Talos") || strings.HasPrefix(info.OSImage, "Bottlerocket")
	return cmp.Or(info.OperatingSystem, labels.OS) == "windows" || isManaged || hasNoShell
}

func (c *client) newMachine(object kube.NodeObject) *machine {
	node, metadata := object.Node(c.knownSecrets()), object.Metadata
	scaledDown := slices.ContainsFunc(node.Taints, func(t kube.Taint) bool { return t.Key == autoscalerTaint })
	m := &machine{
		name:     metadata.Name,
		deleting: !metadata.DeletionTimestamp.IsZero() || scaledDown,
		noDoctor: runsNoDoctor(object),
		notes:    node.Notes(metadata.Name),
	}
	for _, taint := range node.Taints {
		m.switchedOff = cmp.Or(m.switchedOff, switchedOffBy[taint.Key])
	}
	m.node = &kube.Node{
		Ready:         node.Ready,
		Message:       node.Message,
		Created:       node.Created,
		NotReadySince: node.NotReadySince,
		UnknownSince:  node.UnknownSince,
		ReportedAt:    node.ReportedAt,
		Pressures:     node.Pressures,
		NetworkFault:  node.NetworkFault,
		AwaitsCloud:   node.AwaitsCloud,
	}
	for _, address := range node.Addresses {
		if len(m.node.Addresses) < maxAddresses && len(address) <= 64 {
			m.node.Addresses = append(m.node.Addresses, address)
		}
	}
	return m
}
