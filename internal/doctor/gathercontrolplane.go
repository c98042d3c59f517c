package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/controlplane"
	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/cri"
	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Run is one run of a static pod's container.
type Run struct {
	cri.Container
	cri.Outcome
	// Log is the end of its log, oldest first.
	Log []host.Entry
}

// Runs holds the last run of a static pod, and the one before it of the same manifest. Each may be nil.
type Runs struct{ Last, Before *Run }

func (f *Facts) readControlPlane(files credential.Files) *controlplane.ControlPlane {
	if files.Distro().Renewal != distro.ByKubeadm {
		return nil
	}
	dir, clientCA := controlplane.ManifestDir, ""
	if config := f.Config.Value; config != nil {
		dir, clientCA = cmp.Or(config.StaticPodPath, dir), config.ClientCAFile
	}
	return controlplane.Read(host.Machine{Root: files.Options.HostRoot}, dir, clientCA)
}

// readStaticPods returns the runs of each pod of the control plane, by its name.
func (f *Facts) readStaticPods(ctx context.Context, client *cri.Client) (map[string]Runs, error) {
	containers, err := client.Containers(ctx, "kube-system")
	if err != nil {
		return nil, err
	}
	pods := map[string]Runs{}
	for _, container := range containers {
		// A static pod's UID is a hash. That of any other pod, which may have the same name, has dashes.
		isStatic := !strings.Contains(container.PodUID, "-") && strings.HasPrefix(container.Pod, container.Name+"-")
		if !isStatic || f.ControlPlane.Pod(container.Name).Name == "" {
			continue
		}
		runs := pods[container.Name]
		if runs.Last == nil {
			runs.Last = readRun(ctx, client, container)
		} else if runs.Before == nil && container.PodUID == runs.Last.PodUID {
			runs.Before = readRun(ctx, client, container)
		}
		pods[container.Name] = runs
	}
	return pods, nil
}

// readRun leaves out what it cannot read, since the kubelet may remove an old container and its log at any time.
func readRun(ctx context.Context, client *cri.Client, container cri.Container) *Run {
	run := &Run{Container: container}
	run.Outcome, _ = client.Outcome(ctx, container.ID)
	lines, _ := host.Local.Tail(run.LogPath)
	for _, line := range lines {
		if at, text, ok := cri.ParseLogLine(line); ok {
			run.Log = append(run.Log, host.Entry{Time: at, Text: text})
		}
	}
	return run
}

// listOtherServers returns the addresses of the other API servers that are up, as far as that can be told.
func (f *Facts) listOtherServers(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, credential.ExtrasTimeout)
	defer cancel()
	client, failed := f.Credential.Connect(ctx)
	if failed != nil {
		return nil
	}
	defer client.Close()
	addresses, _ := client.Servers(ctx)
	own := f.advertisedAddress()
	return slices.DeleteFunc(addresses, func(address string) bool {
		return address == own || (own == "" && f.isLocal(address))
	})
}
