package cli

import (
	"context"
	"io"

	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

const exitCannotTell = 3

var doctorVerb = verb{
	name:  "doctor",
	short: "Say whether this node works, and how to repair it",
	long: `Check the credential as the kubelet uses it, then the kubelet, its Node and its heartbeat.
Name the first cause of a failure, and print the steps that repair it.

Exit status: 0 the node works; 1 it does not; 3 cannot tell, as without root.`,
	example: `  sudo kubelet-ready doctor
  sudo kubelet-ready doctor -o json`,
	run: (*command).doctor,
}

func (c *command) doctor(ctx context.Context, stdout io.Writer) int {
	report, status := c.reportOnce(ctx, stdout, probe.Diagnose, screen.Doctor)
	if report.Verdict == probe.VerdictUnknown {
		return exitCannotTell
	}
	return status
}
