package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Details is all that the kernel and systemd say of a kubelet. Fields that could not be seen are zero.
type Details struct {
	Kubelet
	// NodeName is empty where a cloud provider chooses it, or the flags were not seen.
	NodeName string
	// Age is for how long it has been running.
	Age time.Duration
	// Outdated is set if it or its supervisor has exited or started since Find, so that the facts mix two runs.
	Outdated bool
	// Environment holds NAME=value settings, which may be secret.
	Environment []string
	// EnvironmentErr is set if its unit's variables cannot be read. A stopped kubelet's flags are then unknown too.
	EnvironmentErr error

	// UnitErr is set if systemd could not be asked for the fields below.
	UnitErr  error
	Restarts int
	// Restarting is set if it has exited, and systemd is about to start it again.
	Restarting bool
	// AwaitsSupervisor is set if its supervisor has just started, and has yet to start it.
	AwaitsSupervisor bool
	// Masked is set if systemd may not start it.
	Masked bool
	// Disabled is set if systemd does not start it at boot.
	Disabled bool
	// HasHook is set if a start of its unit waits for this program.
	HasHook bool
	// Failed is set if its last run ended in a failure.
	Failed bool
	// Killed is set if a signal or systemd has ended its last run. No line of its log is then the cause.
	Killed bool
	// WhyStopped is systemd's account of why it does not run, unless someone just stopped it.
	WhyStopped string
	// ProgramNotRun is the unit's program, if systemd could not execute that.
	ProgramNotRun string
	// These are the unit's files that set its HTTPS_PROXY, its --hostname-override and its --node-ip.
	ProxyFile, NameFile, NodeIPFile string
	// KubeconfigLostIn is the unit's file that overrides an earlier --kubeconfig, where the flags lack one.
	KubeconfigLostIn string

	unit host.Unit
	// lastExit is when its running supervisor last saw it exit, or zero.
	lastExit time.Time
}

// PlaceOfFlag says where a user changes a flag: in the last of the unit's files that has it, or else in a supervisor's
// settings. It returns "" if there is neither.
func (d *Details) PlaceOfFlag(m host.Machine, flag string) string {
	file := m.FileThatSets(d.unit, strings.ToLower(flag))
	if s := d.Supervisor(); s != nil && file == "" {
		return s.KubeletFlags
	}
	return file
}

// Inspect returns the details of a kubelet that Find has returned.
func (k *Kubelet) Inspect(ctx context.Context, m host.Machine) *Details {
	u, err := m.Unit(ctx, k.Unit)
	variables, environmentErr := m.UnitEnvironment(u)
	d := &Details{
		Kubelet:        *k,
		NodeName:       k.nodeName(),
		Environment:    environment(m, k.PID, variables),
		UnitErr:        err,
		EnvironmentErr: environmentErr,
		Restarts:       u.Number("NRestarts"),
		Masked:         u.Get("LoadState") == "masked",
		Disabled:       u.Get("UnitFileState") == "disabled",
		HasHook:        regexp.MustCompile(`kubelet-ready\W+wait`).MatchString(strings.Join(u["ExecStartPost"], " ")),
		unit:           u,
		Failed:         cmp.Or(u.Get("Result"), "success") != "success",
		ProxyFile:      m.FileThatSets(u, "https_proxy="),
	}
	d.NodeIPFile, d.NameFile = d.PlaceOfFlag(m, "--node-ip"), d.PlaceOfFlag(m, "--hostname-override")
	const couldNotExecute = 203 // This is one of the exit statuses that systemd keeps for itself.
	if u.Number("ExecMainStatus") == couldNotExecute {
		d.ProgramNotRun, _, _ = strings.Cut(u.CommandLine(), " ")
	}
	if k.LackKubeconfig() {
		d.KubeconfigLostIn = m.FileThatOverrides(u, "--kubeconfig")
	}
	if k.State == Running {
		process, processErr := m.Process(cmp.Or(k.PID, u.Number("MainPID")))
		d.Age = process.Age
		d.Outdated = k.PID != 0 && (processErr != nil || process.Zombie)
	} else if err == nil {
		d.WhyStopped, d.Restarting = whyStopped(u), isRestarting(u)
		d.Outdated = u.Number("MainPID") != 0 && (k.Supervisor() == nil || k.Supervisor().HoldsKubelet)
		d.Killed = slices.Contains([]string{"signal", "core-dump", "watchdog", "oom-kill"}, u.Get("Result"))
	}
	if s := k.Supervisor(); d.SupervisorRuns() && !s.HoldsKubelet {
		d.inspectChild(ctx, m)
	}
	return d
}

func (f Flags) nodeName() string {
	namedByCloud := f.CloudProvider != "" && f.CloudProvider != "external"
	if namedByCloud || f.isGuess || f.Kubeconfig == "" {
		return ""
	}
	return cmp.Or(f.HostnameOverride, host.Name())
}

// environment returns the variables of the process or, if those cannot be read, the ones that its unit sets.
func environment(m host.Machine, pid int, ofUnit map[string]string) []string {
	if variables := m.Environment(pid); len(variables) > 0 {
		return variables
	}
	settings := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"} // systemd sets this.
	for name, value := range ofUnit {
		settings = append(settings, name+"="+value)
	}
	return settings
}

// endedBySystemd explains the results after which the kubelet's own last log line is not the cause.
var endedBySystemd = map[string]string{
	"watchdog": "systemd's watchdog aborted it, since it had stopped answering",
	"oom-kill": "it was killed, since it ran out of memory",
	"timeout":  "systemd ended it after a timeout of its start or its stop",
}

func whyStopped(u host.Unit) string {
	switch result := cmp.Or(u.Get("Result"), "success"); {
	case u.Get("LoadState") != "loaded":
		return "its unit is " + u.Get("LoadState")
	case u.Get("ConditionResult") == "no" && u.Number("ConditionTimestampMonotonic") != 0:
		return "a condition of its unit does not hold"
	case result == "signal", result == "core-dump":
		return fmt.Sprintf("it was killed by signal %d", u.Number("ExecMainStatus"))
	case result == "exit-code" && u.Number("ExecMainStatus") != 0:
		return fmt.Sprintf("it exited with status %d", u.Number("ExecMainStatus"))
	case endedBySystemd[result] != "":
		return endedBySystemd[result]
	case result != "success":
		return "systemd's result is " + result
	case isRestarting(u):
		return "it exited with status 0, as after SIGTERM"
	case u.Get("ActiveState") == "activating":
		return "its unit is in the state " + u.Get("SubState")
	}
	return ""
}
