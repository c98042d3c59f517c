// Package controlplane is the subject of doctor that is about a kubeadm control plane: its certificates, its static
// pods, its etcd and the other control planes.
package controlplane

import (
	"context"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

// Facts is what is known of this machine's control plane.
type Facts struct {
	Kubelet *kubelet.Facts
	// RuntimeFails is set if the container runtime was asked, and has not answered.
	RuntimeFails bool

	// Files is nil unless the machine has those of a kubeadm control plane. The facts below are then zero too.
	Files   *Files
	Cluster Cluster
	// Listed has the other API servers that the cluster lists as running. IsListed is set if it lists this machine's.
	Listed   []Peer
	IsListed bool
	// LacksKubeletRole is set if the cluster says that this API server's certificate may not call the kubelet.
	LacksKubeletRole bool
	// StaticPods has the runs of each pod, by its name. It is read only if the runtime answers.
	StaticPods check.Fact[map[string]Runs]
}

// Secrets returns those in the manifests.
func (f *Facts) Secrets() redact.Secrets {
	if f.Files == nil {
		return nil
	}
	return f.Files.Secrets
}

// Run is one run of a static pod's container.
type Run struct {
	runtime.Container
	runtime.Outcome
	// Log is the end of its log, oldest first.
	Log []kubeletinfo.LogEntry
	// Port is one that it has crashed for want of. PortIsLeftOver is set if an earlier run of the same pod has it.
	Port           *kubelet.TakenPort
	PortIsLeftOver bool
}

// Runs holds the last run of a static pod, and the one before it of the same manifest. Each may be nil.
type Runs struct{ Last, Before *Run }

// ReadFiles fills in Files.
func (f *Facts) ReadFiles() {
	if f.Kubelet.Distro().Renewal != distro.ByKubeadm {
		return
	}
	m, config := f.Kubelet.Credential.Files.Options.Machine(), f.Kubelet.Config.Value
	if config == nil {
		f.Files = ReadManifests(m, ManifestDir, "")
		return
	}
	if config.StaticPodPath != "" {
		f.Files = ReadManifests(m, config.StaticPodPath, config.ClientCAFile)
	}
	if config.StaticPodPath == ManifestDir || (f.Files != nil && !f.Files.Pod(APIServer).IsMissing()) {
		return
	}
	usual := ReadManifests(m, ManifestDir, config.ClientCAFile)
	if usual != nil && (f.Files == nil || !usual.Pod(APIServer).IsMissing()) {
		f.Files, usual.Ignored = usual, !usual.Pod(APIServer).IsMissing()
	}
}

// ReadStaticPods fills in StaticPods.
func (f *Facts) ReadStaticPods(ctx context.Context, client *runtime.Client) {
	if f.Files != nil {
		f.StaticPods = check.Read(f.readRuns(ctx, client))
	}
}

func (f *Facts) readRuns(ctx context.Context, client *runtime.Client) (map[string]Runs, error) {
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	containers, err := client.Containers(ctx, "kube-system")
	if err != nil {
		return nil, err
	}
	pods := map[string]Runs{}
	for _, container := range containers {
		// A static pod's UID is a hash. That of any other pod, which may have the same name, has dashes.
		isStatic := !strings.Contains(container.PodUID, "-") && strings.HasPrefix(container.Pod, container.Name+"-")
		p := f.Files.Pod(container.Name)
		if !isStatic || p.Name == "" {
			continue
		}
		runs := pods[container.Name]
		if runs.Last == nil {
			runs.Last = readRun(ctx, client, p, container)
		} else if runs.Before == nil && container.PodUID == runs.Last.PodUID {
			runs.Before = readRun(ctx, client, p, container)
		}
		pods[container.Name] = runs
	}
	return pods, nil
}

// readRun leaves out what it cannot read, since the kubelet may remove an old container and its log at any time.
func readRun(ctx context.Context, client *runtime.Client, p Pod, container runtime.Container) *Run {
	run := &Run{Container: container}
	run.Outcome, _ = client.Outcome(ctx, container.ID)
	lines, _, _ := host.Local.Tail(run.LogPath, host.ShortTail)
	for _, line := range lines {
		if at, text, ok := runtime.ParseLogLine(line); ok {
			run.Log = append(run.Log, kubeletinfo.LogEntry{Time: at, Text: text})
		}
	}
	if run.crashed() {
		run.readTakenPort(ctx, p)
	}
	return run
}
