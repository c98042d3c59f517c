//go:build linux

package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

const about = `kubelet-ready says whether a Kubernetes node and its kubelet's credential work, and why not.
It only looks: it changes no file, and only nodes --start-pod stores anything in the cluster.

Each flag of doctor, check, wait, serve and boot-report has an environment variable, such as
KUBELET_READY_HOST_ROOT. The flag wins.
Bad usage exits 2, and signal N exits 128+N.`

const (
	examples     = "  sudo kubelet-ready doctor\n  kubelet-ready nodes\n  kubelet-ready explain CertificateExpired"
	mainCommands = "doctor, check, wait, serve or nodes"
)

// A verb is a command that looks at the node on which it runs.
type verb struct {
	name, arguments, short, long, example string
	// run returns the exit status.
	run func(c *command, ctx context.Context, stdout io.Writer) int
}

// commandsOnNode returns the commands that work only on a node.
func commandsOnNode(version string, choose func(runner)) (commands []*cobra.Command) {
	for _, v := range []verb{doctorVerb, checkVerb, waitVerb, serveVerb, bootReportVerb} {
		commands = append(commands, newVerb(v, version, choose))
	}
	return append(commands, newEditKubeconfig())
}

func newVerb(v verb, version string, choose func(runner)) *cobra.Command {
	c := &command{verb: v, version: version}
	cmd := &cobra.Command{
		Use:               v.name + v.arguments,
		Short:             v.short,
		Long:              v.long,
		Example:           v.example,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.complete(cmd.Flags(), args); err != nil {
				return err
			}
			choose(c)
			return nil
		},
	}
	if v.arguments != "" {
		cmd.Args, cmd.ValidArgsFunction = cobra.ArbitraryArgs, nil
	}
	c.defineFlags(cmd)
	return cmd
}

func (c *command) start(ctx context.Context, stdout, stderr io.Writer, logs *logQueue) int {
	c.logs, c.terminal = logs, screen.For(stderr)
	c.Logger = slog.New(c.logHandler())
	c.setUpProcess()
	return c.supervise(ctx, func() int { return c.run(c, ctx, stdout) })
}

func (c *command) logHandler() slog.Handler {
	options := &slog.HandlerOptions{Level: c.logLevel}
	if c.logFormat == "json" {
		return slog.NewJSONHandler(c.logs, options)
	}
	return slog.NewTextHandler(c.logs, options)
}

func (c *command) setUpProcess() {
	if c.name == "doctor" {
		debug.SetGCPercent(200) // A look at a healthy node then ends before the first collection.
	} else {
		// The first collection comes at 3 MiB, not 4; any sooner and one attempt would not fit before it. Later ones come
		// at 2 MiB, which leaves room for the binary's own pages.
		debug.SetGCPercent(75)
		runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, 50)
	}
	debug.SetMemoryLimit(24 << 20)
	if runtime.GOMAXPROCS(0) > 2 { // The runtime's own memory grows with its processors.
		runtime.GOMAXPROCS(2)
	}
	if os.Getpid() == 1 {
		host.ReapOrphans()
	}
}

// gracePeriod is how long a command may take to end after a signal or its timeout.
const gracePeriod = 5 * time.Second

// supervise stops waiting for a command that is stuck where nothing can interrupt
// it: in a read from a dead network file system, or a write to a full pipe.
func (c *command) supervise(ctx context.Context, run func() int) int {
	done := make(chan int, 1)
	go func() { done <- run() }()
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	select {
	case status := <-done:
		return status
	case <-ctx.Done():
	}
	select {
	case status := <-done:
		return status
	case <-time.After(gracePeriod):
	}
	if c.printing.Load() {
		c.Logger.Error("gave up on printing the report", "hint", "check the program that reads standard output")
	} else {
		c.Logger.Error("gave up on a read of the node's files that has hung",
			"reason", probe.FileUnreadable, "hint", "check the mounts and the kernel log (dmesg)")
	}
	if signal, ok := signalled(ctx); ok {
		return exitSignal + int(signal)
	}
	return exitTimeout
}
