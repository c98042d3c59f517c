// Package pods is the subject of doctor that covers the way from the kubelet to a running pod whose log can be read:
// the container runtime, the Node's pressure conditions, the pods' sandboxes and the kubelet's own API.
package pods

import (
	"fmt"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The names of the checks that have facts of their own to read.
const (
	RuntimeCheck = "runtime"
	Check        = "pods"
)

// Facts is what is known of the container runtime and its sandboxes.
type Facts struct {
	Kubelet *kubelet.Facts
	Disk    *disk.Facts

	// Runtime is nil if its socket is not known.
	Runtime *Runtime
	// Sandboxes is read only if the runtime answers.
	Sandboxes Sandboxes
	// Specs has those of the pods whose sandboxes have failed, by their UIDs. It is read only if there are any.
	Specs check.Fact[map[string]Spec]
}

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check {
	return []check.Check{
		{Name: RuntimeCheck, Run: f.checkRuntime},
		{Name: "pressure", Run: f.checkPressure, Needs: report.HeartbeatCheck},
		{Name: Check, Run: f.checkPods},
		{Name: "kubelet-api", Run: f.checkKubeletAPI},
	}
}

// Notes says if the node is full, which is no fault.
func (f *Facts) Notes() []string {
	running, limit := f.Sandboxes.Running.Value, f.Kubelet.Credential.Node().MaxPods
	if limit == 0 || running < limit {
		return nil
	}
	return []string{fmt.Sprintf("the node has reached its maxPods: it runs %d of %d", running, limit)}
}

// Secrets returns those in the runtime's configuration.
func (f *Facts) Secrets() redact.Secrets {
	if f.Runtime == nil {
		return nil
	}
	return f.Runtime.Config.Value.Secrets
}

// ConfiguredDirs returns the directories that the runtime's files name.
func (f *Facts) ConfiguredDirs() disk.RuntimeDirs {
	r := f.Runtime
	if r == nil {
		return disk.RuntimeDirs{}
	}
	return disk.RuntimeDirs{PID: r.Process.PID, Paths: []string{r.Config.Value.Root, r.Config.Value.State}}
}

// DirsInUse returns the directories that the running runtime has named.
func (f *Facts) DirsInUse() disk.RuntimeDirs {
	r := f.Runtime
	if r == nil {
		return disk.RuntimeDirs{}
	}
	paths := slices.Concat(r.Status.Dirs, r.ImageDirs)
	return disk.RuntimeDirs{PID: r.Process.PID, Paths: paths, Complete: r.Status.Dirs != nil}
}
