package kubelet

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// This file is about a kubelet that a distribution's supervisor runs. systemd knows only of that supervisor.

// supervisorStartTime is how long a supervisor may take to start the kubelet.
const supervisorStartTime = 2 * time.Minute

// Supervisor returns the one that runs the kubelet, or nil.
func (k *Kubelet) Supervisor() *distro.Supervisor { return distro.SupervisorIn(k.Unit) }

// FindSupervised is for a node of that distribution on which Find has seen no kubelet run. It returns nil if the
// distribution has no unit there, or if something else runs a kubelet.
func FindSupervised(ctx context.Context, m host.Machine, d distro.Distribution) (*Kubelet, error) {
	name, unit, err := unitInUse(ctx, m, d.Supervisor.Units)
	if name == "" {
		return nil, err
	}
	main := unit.Number("MainPID")
	for _, pid := range kubeletsAnywhere(m) {
		if process, _ := m.Process(pid); main != 0 && process.Parent == main {
			if k := fromProcess(ctx, m, name, pid); k != nil {
				return k, nil
			}
		}
	}
	k := &Kubelet{Unit: name, State: stateOf(unit), Flags: supervisedFlags(ctx, m, d, main)}
	switch {
	case k.RunsOutsideUnit(m):
		return nil, nil
	case d.Supervisor.HoldsKubelet:
		k.PID = main
	case main != 0:
		k.State = Stopped // Inspect tells whether it is in a crash loop.
	}
	return k, nil
}

// unitInUse prefers a unit that runs or tries to, and then one that is enabled. RKE2 installs both of its units.
func unitInUse(ctx context.Context, m host.Machine, names []string) (name string, unit host.Unit, _ error) {
	for _, candidate := range names {
		u, err := m.Unit(ctx, candidate)
		switch state := u.Get("LoadState"); {
		case err != nil:
			return "", nil, err
		case state == "" || state == "not-found":
		case u.Get("ActiveState") != "inactive":
			return candidate, u, nil
		case name == "" || u.Get("UnitFileState") == "enabled":
			name, unit = candidate, u
		}
	}
	return name, unit, nil
}

// supervisedFlags returns those that the supervisor has logged, or else its usual ones. A journal also holds the text
// of a pod's author, so the files of the credential are always the distribution's.
func supervisedFlags(ctx context.Context, m host.Machine, d distro.Distribution, main int) Flags {
	args, isGuess := loggedArgs(ctx, m, d.Supervisor.Kubelet.Started, main), false
	if args == nil {
		if !m.IsFile(d.Supervisor.KubeletConfig) {
			return Flags{}
		}
		args, isGuess = d.Supervisor.Kubelet.Args, true
	}
	flags, _ := parseFlags(args, func() string { return "/" })
	flags.Kubeconfig, flags.CertDir, flags.Bootstrap, flags.isGuess = d.Kubeconfig, d.CertDir, "", isGuess
	if len(d.Bootstrap) > 0 {
		flags.Bootstrap = d.Bootstrap[0]
	}
	return flags
}

func loggedArgs(ctx context.Context, m host.Machine, pattern string, main int) []string {
	process, err := m.Process(main)
	if pattern == "" || err != nil {
		return nil
	}
	started := regexp.MustCompile(pattern)
	until := time.Now().Add(supervisorStartTime - process.Age)
	lines, _ := m.LinesUntil(ctx, main, until, started.FindString)
	if len(lines) == 0 {
		return nil
	}
	return strings.Fields(started.FindStringSubmatch(lines[0].Text)[1])
}

// inspectChild fills in what a running supervisor says of a kubelet that is a process of its own.
func (d *Details) inspectChild(ctx context.Context, m host.Machine) {
	supervisor, _ := m.Process(d.SupervisorPID())
	d.Restarts, d.Failed, d.Killed, d.Restarting = 0, false, false, false
	if d.State == Running && d.Age > longestCrash {
		return
	}
	exited := regexp.MustCompile(d.Supervisor().Kubelet.Exited)
	exits, _ := m.RecentLines(ctx, supervisor.PID, longestCrash, exited.FindString)
	if d.Restarts = len(exits); d.Restarts > 0 {
		d.lastExit = exits[0].Time
	}
	switch {
	case d.State == Running:
	case d.Restarts == 0:
		d.AwaitsSupervisor = supervisor.Age < supervisorStartTime
		d.Failed, d.WhyStopped = true, d.Unit+" runs, but has not started it"
	case d.Restarts == 1:
		d.Failed, d.Restarting, d.WhyStopped = true, true, d.Unit+" has seen it exit"
	default:
		d.State, d.WhyStopped = CrashLooping, d.Unit+" has seen it exit"
	}
}

// SupervisorRuns reports whether the kubelet has a supervisor, and that has a process.
func (d *Details) SupervisorRuns() bool { return d.Supervisor() != nil && d.SupervisorPID() != 0 }

// SupervisorPID returns that process.
func (d *Details) SupervisorPID() int { return d.unit.Number("MainPID") }

// RecheckSupervisor sets Outdated if that process has ended or begun since Inspect.
func (d *Details) RecheckSupervisor(ctx context.Context, m host.Machine) {
	if u, err := m.Unit(ctx, d.Unit); err == nil && d.UnitErr == nil && u.Number("MainPID") != d.SupervisorPID() {
		d.Outdated = true
	}
}

// SupervisorFails reports whether the kubelet is down since its supervisor is, or has not come as far as starting it.
func (d *Details) SupervisorFails() bool {
	return d.Supervisor() != nil && d.State != Running && d.lastExit.IsZero()
}

// lastWords returns the lines that the kubelet wrote just before its supervisor saw it exit, oldest first.
func (d *Details) lastWords(ctx context.Context, m host.Machine) (words []string, _ error) {
	const margin = 2 * time.Second
	lines, err := ChildLog(ctx, m, d.Supervisor().Kubelet, d.SupervisorPID(), time.Since(d.lastExit)+2*margin)
	for _, line := range slices.Backward(lines) {
		if line.Time.Sub(d.lastExit).Abs() < margin {
			words = append(words, line.Text)
		}
	}
	return words, err
}
