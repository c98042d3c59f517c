// Package fleet says which of a cluster's nodes do not work, and why, with nothing but a kubectl user's permissions. It
// lists what the API server holds, reads a log through the nodes, and asks more about those that look broken. It writes
// only if it is told to start pods.
package fleet

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Options choose the cluster and its nodes. The first three have kubectl's meanings.
type Options struct {
	Kubeconfig, Context, Selector string
	// Names, if there are any, are the only nodes to look at. They are asked more even if they look healthy.
	Names []string
	// ChartNamespace is the only namespace in which a pod is taken for the chart's.
	ChartNamespace string
	// RequestTimeout, if it is set, replaces the time for each request, and for a pod to start.
	RequestTimeout time.Duration
	// StartPod has a pod started on each node. Namespace and Image, if they are set, are that pod's.
	StartPod         bool
	Namespace, Image string
	// TypedAs is how the user runs this command.
	TypedAs string
	// Progress, if it is set, is told how far the work has come. It is not called while the user logs in for the first
	// request, and may be called from several goroutines.
	Progress func(string)
}

// Report is what could be told of a cluster. All its text is safe to print.
type Report struct {
	// Verdict is Broken if any node's is or if ControlPlane is set, and Works only if there is no doubt.
	Verdict report.Verdict `json:"verdict"`
	// Error is set if the Nodes could not all be listed, or if there are none.
	Error *report.Finding `json:"error,omitempty"`
	// ControlPlane is set if the scheduler or the controller manager has no leader.
	ControlPlane *report.Finding `json:"controlPlane,omitempty"`
	// Logs is set if logs fail in the same way through all nodes that were tried. Each of those has that reason too.
	Logs *report.Finding `json:"logs,omitempty"`
	// Warnings do not change the verdict.
	Warnings []report.Finding `json:"warnings,omitempty"`
	// Nodes is in the order of their names.
	Nodes []Node `json:"nodes"`
	// Notes say what could not be looked at, and what several nodes have in common.
	Notes  []string `json:"notes,omitempty"`
	Server string   `json:"server,omitempty"`
	// ServerCertificate is the first to expire of those that the server has shown.
	ServerCertificate *Validity `json:"serverCertificate,omitempty"`
	CheckedAt         time.Time `json:"checkedAt"`
}

// Validity holds the dates of a certificate.
type Validity struct {
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
}

// Node is what could be told of one node, or of a machine that has no Node yet.
type Node struct {
	NodeName string         `json:"nodeName"`
	Verdict  report.Verdict `json:"verdict"`
	// The text and the command of each step are always this program's own.
	report.Finding
	// LogServed is set if its kubelet has served a request for a log, and PodStarted if that was a new pod's.
	LogServed  bool `json:"logServed,omitempty"`
	PodStarted bool `json:"podStarted,omitempty"`
	// Unregistered is set for a machine that has no Node.
	Unregistered bool `json:"unregistered,omitempty"`
	// Deleting is set for a node that is being deleted. Its verdict does not count for the report's.
	Deleting bool     `json:"deleting,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// Diagnose looks at the cluster once. Whatever goes wrong is part of the report. If ctx ends, it still deletes the
// pods that it has started.
func Diagnose(ctx context.Context, opts Options) Report {
	return diagnoseWithin(ctx, opts, max(wholeTime, 2*opts.RequestTimeout))
}

// wholeTime bounds all but the starting of pods, from the end of the login, however many pages a list has.
const wholeTime = 2 * time.Minute

func diagnoseWithin(ctx context.Context, opts Options, limit time.Duration) Report {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(math.MaxInt64, func() { cancel(fmt.Errorf("the command's %v have run out", limit)) })
	defer deadline.Stop()
	c, err := connect(opts, func() { deadline.Reset(limit) })
	if err != nil {
		return newReport(opts, &cluster{listErr: err, now: time.Now()})
	}
	seen := c.listCluster(ctx)
	c.askNodes(ctx, seen)
	if opts.StartPod && deadline.Stop() {
		c.startPods(ctx, seen)
	}
	seen.secrets, seen.badBackend, seen.serverCertificate = c.knownSecrets(), c.badBackend, c.serverCertificate
	return newReport(opts, seen)
}

// Names returns the names of the Nodes, or as many of them as could be listed.
func Names(ctx context.Context, opts Options) (names []string) {
	c, err := connect(opts, func() {})
	if err != nil {
		return nil
	}
	type named struct{ Metadata struct{ Name string } }
	_, _ = list(ctx, c, nodesPath, nil, func(node named) { names = append(names, node.Metadata.Name) })
	return slices.DeleteFunc(names, func(name string) bool { return !IsName(name) })
}

// Contexts returns the names of the kubeconfig's contexts, or none if it cannot be read.
func Contexts(opts Options) []string {
	config, _ := opts.loader().RawConfig()
	return printable(slices.Sorted(maps.Keys(config.Contexts)))
}
