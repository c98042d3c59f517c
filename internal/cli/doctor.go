//go:build linux

package cli

import (
	"context"
	"io"

	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

var doctorVerb = verb{
	name:  "doctor",
	short: "Say whether this node works, and how to repair it",
	long: `Look for whatever keeps a new pod from starting on this node, or its log from being read:
in the credential, the kubelet, its Node, its disks and its container runtime. Start and change nothing.
Name the cause of each fault, and print the steps that repair it.

Exit status: 0 the node works; 1 it does not; 3 cannot tell, as without root.`,
	example: `  sudo kubelet-ready doctor
  sudo kubelet-ready doctor -o json`,
	run: (*command).doctor,
}

func (c *command) diagnose(ctx context.Context, opts probe.Options) (probe.Report, error) {
	r, err := probe.Diagnose(ctx, opts)
	r.Version = buildVersion(c.version)
	return r, err
}

func (c *command) doctor(ctx context.Context, stdout io.Writer) int {
	r, status := c.reportOnce(ctx, stdout, c.diagnose, screen.Doctor)
	if r.Verdict == probe.VerdictUnknown {
		return exitCannotTell
	}
	return status
}
