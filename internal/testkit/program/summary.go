package program

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Summary returns one line with all that a script could act on in the JSON report of a finished command: its exit
// status, its reasons, the checks that are not ok, and the commands of its steps. It leaves the wording out.
func (p *Process) Summary(root string) string {
	r := p.Report()
	parts := []string{fmt.Sprintf("exit %d %s", p.ProcessState.ExitCode(), r.Reason)}
	add := func(label string, values ...string) {
		if len(values) > 0 {
			parts = append(parts, label+" "+strings.Join(values, " "))
		}
	}
	steps := r.Steps
	for _, fault := range r.Also {
		add("also", string(fault.Reason))
		steps = slices.Concat(steps, fault.Steps)
	}
	for _, warning := range r.Warnings {
		add("warning", string(warning.Reason))
		steps = slices.Concat(steps, r.WarningSteps[warning.Reason])
	}
	if r.Bootstrap != nil {
		add("bootstrap", string(r.Bootstrap.State))
	}
	if r.Kubelet != nil {
		add("kubelet", r.Kubelet.State)
	}
	checks := map[probe.Status][]string{}
	for _, check := range r.Checks {
		checks[check.Status] = append(checks[check.Status], strings.TrimSuffix(check.Name+"="+string(check.Reason), "="))
	}
	for _, status := range []probe.Status{probe.StatusFailed, probe.StatusBlocked, probe.StatusSkipped} {
		add(string(status), checks[status]...)
	}
	for _, step := range steps {
		if step.Command != "" {
			add("$", step.Command)
		}
	}
	return Normalize(strings.Join(parts, " | "), root)
}

// Summaries returns a Summary of a command for each of the named states of a node, or for all if none is named.
func Summaries(t *testing.T, binary string, c fixture.Cluster, command string, names ...string) string {
	var lines strings.Builder
	for _, r := range runInStates(t, binary, c, names, command, "--output=json") {
		fmt.Fprintf(&lines, "%s: %s\n", r.state, r.Summary(r.root))
	}
	return lines.String()
}

// A stateRun is a command that has been started on a node in one of the states.
type stateRun struct {
	*Process
	state, root string
}

func runInStates(t *testing.T, binary string, c fixture.Cluster, names []string, args ...string) (runs []stateRun) {
	for _, tc := range cases {
		if len(names) == 0 || slices.Contains(names, tc.name) {
			n := newTestNode(t, c, tc)
			runs = append(runs, stateRun{n.command(binary, slices.Clone(args)...).Go(), tc.name, n.Root})
		}
	}
	if len(names) > 0 && len(runs) != len(names) {
		t.Fatalf("not all of these are states: %q", names)
	}
	return runs
}
