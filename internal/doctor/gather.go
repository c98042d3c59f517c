package doctor

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/pods"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

// gather reads the facts: first the files, and then the API server, the node's services and a control plane's etcd side
// by side. If the kubelet was seen a moment ago, restarts is how often systemd had restarted it by then.
func gather(ctx context.Context, opts Options, restarts int) *Facts {
	opts.RequireNode, opts.RequireHeartbeat, opts.RequireNodeReady = true, true, true
	f, hung := host.UnlessHung(opts.HostRoot, check.AnswerTime, func() *Facts { return readFiles(ctx, opts, restarts) })
	if hung != nil {
		f = &Facts{Skip: opts.Skip, Kubelet: kubelet.Unread(opts.Options), Disk: disk.Facts{Hung: hung}}
		f.Connect()
		return f
	}

	// Each side works on a copy, so that one which is left behind shares nothing that is still written.
	var fromServices, fromCluster *Facts
	var asking sync.WaitGroup
	if f.Kubelet.Process.Value != nil {
		asking.Go(func() {
			fromServices, hung = host.UnlessHung(opts.HostRoot, check.AnswerTime, func() *Facts { return f.askServices(ctx) })
		})
	}
	forServer, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	if f.Kubelet.Process.Value != nil && f.ControlPlane.Exists() && !f.skips(controlplane.Check) {
		deadline := time.Now().Add(check.AnswerTime)
		asking.Go(func() {
			fromCluster, _ = host.UnlessHung(opts.HostRoot, check.AnswerTime, func() *Facts { return f.askCluster(ctx) })
			if fromCluster != nil && fromCluster.ControlPlane.EtcdStallsKubelet() {
				time.AfterFunc(time.Until(deadline), stopWaiting)
			}
		})
	}
	// A read that hangs on the other side must not cut the server's time short.
	limit := max(opts.RequestTimeout, check.AnswerTime)
	fromServer, lateHung := host.UnlessHung(opts.HostRoot, limit, func() *Facts { return f.askServer(forServer) })
	asking.Wait()

	all := *cmp.Or(fromServer, f)
	if s := fromServices; s != nil {
		all.Disk, all.ControlPlane.StaticPods = s.Disk, s.ControlPlane.StaticPods
		all.Pods.Runtime, all.Pods.Sandboxes = s.Pods.Runtime, s.Pods.Sandboxes
	}
	if fromCluster != nil {
		all.ControlPlane.Cluster = fromCluster.ControlPlane.Cluster
	}
	all.Disk.Hung = cmp.Or(hung, lateHung)
	if r := all.Pods.Runtime; r != nil && r.Child != nil && r.Err != nil { // It comes and goes with its supervisor.
		all.Kubelet.Process.Value.RecheckSupervisor(ctx, host.Local)
	}
	all.Kubelet.FinishReadingLog()
	all.Connect()
	return &all
}

func readFiles(ctx context.Context, opts Options, restarts int) *Facts {
	f := &Facts{Skip: opts.Skip, Kubelet: kubelet.ReadFiles(ctx, opts.Options, restarts)}
	f.Connect()
	f.Auth.ReadFiles()
	f.Node.ReadFiles()
	f.ControlPlane.ReadFiles()
	return f
}

func (f *Facts) clone() *Facts {
	copied := *f
	copied.Connect()
	return &copied
}

// askServer returns a copy of the facts, with the API server's answers and whatever those call for.
func (f *Facts) askServer(ctx context.Context) *Facts {
	f = f.clone()
	f.Kubelet.AskServer(ctx)
	f.Auth.ReadJoin(ctx)
	f.Node.AskServer(ctx)
	if !f.skips(controlplane.Check) {
		f.ControlPlane.AskServer(ctx)
	}
	if !f.skips(pods.Check) {
		f.Pods.AskServer(ctx)
	}
	return f
}

// askCluster returns a copy of the facts, with the answers of this machine's etcd and of the other control planes.
func (f *Facts) askCluster(ctx context.Context) *Facts {
	f = f.clone()
	f.ControlPlane.AskCluster(ctx)
	return f
}

// askServices returns a copy of the facts, with the answers of the container runtime and of the file systems. Those are
// asked side by side, since one dead mount can hang both.
func (f *Facts) askServices(ctx context.Context) *Facts {
	f = f.clone()
	if !f.skips(pods.RuntimeCheck) {
		f.Pods.FindRuntime(ctx)
	}
	var reading sync.WaitGroup
	if configured := f.Pods.ConfiguredDirs(); !f.skips(disk.Check) {
		reading.Go(func() { f.Disk.ReadDirs(configured) })
	}
	if f.Pods.Runtime != nil {
		f.askRuntime(ctx)
	}
	reading.Wait()
	if !f.skips(disk.Check) {
		f.Disk.ReadRuntimeDirs(f.Pods.DirsInUse())
	}
	return f
}

func (f *Facts) askRuntime(ctx context.Context) {
	client := runtime.NewClient(f.Pods.Runtime.Socket)
	defer client.Close()
	f.Pods.AskRuntime(ctx, client)
	if f.Pods.Runtime.Err != nil {
		return
	}
	if !f.skips(controlplane.Check) {
		f.ControlPlane.ReadStaticPods(ctx, client)
	}
	if !f.skips(pods.Check) {
		f.Pods.ReadSandboxes(ctx, client)
	}
}
