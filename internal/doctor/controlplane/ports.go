package controlplane

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// This file is about a static pod whose port is taken.

// readTakenPort fills in Port and PortIsLeftOver.
func (r *Run) readTakenPort(ctx context.Context, p Pod) {
	if r.Port = kubelet.ReadTakenPort(ctx, r.lastLineWith(fatalLine)); r.Port == nil || r.Port.Unit != "" {
		return
	}
	command := host.Local.Command(r.Port.Owner.PID)
	switch isThisPod := len(command) > 1 && maps.Equal(parseFlags(command[1:]), p.Flags); {
	case isThisPod && r.Port.Owner.Age < time.Since(r.Created):
		r.Port = nil // The port has been freed, and the pod's next run has it.
	case isThisPod:
		r.PortIsLeftOver = true
	}
}

// portConflict returns the cause of a crash for want of a port. A runtime can lose track of a container if the kubelet
// ends while it starts that container, and the process then goes on serving.
func (f *Facts) portConflict(p Pod, run *Run) *report.Finding {
	found := run.Port.Conflict(p.Name)
	if run.PortIsLeftOver {
		found.Message += ", which is left over from an earlier run of this pod"
		found.Steps = []report.Step{f.stepToEnd(p, run.Port.Owner)}
	}
	if others := f.repairOthersFirst(p.Name == Etcd); others != nil && servesAPI(p) {
		found.Steps = others
	}
	return found
}

func (f *Facts) stepToEnd(p Pod, leftOver host.Process) report.Step {
	cost := "other pods go on running"
	switch p.Name {
	case Etcd:
		cost = f.costOfStoppingEtcd()
	case APIServer:
		cost = f.costOfStoppingServer()
	}
	// The name is checked too, since another process may have that ID by the time that this is pasted.
	return report.OnNode("end that process; "+cost,
		fmt.Sprintf("pgrep -x %s | grep -x %d | xargs -r kill -KILL", report.ShellQuote(leftOver.Name), leftOver.PID))
}
