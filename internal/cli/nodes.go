package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
)

const (
	// completionTimeout keeps a shell from freezing over a dead server.
	completionTimeout = 5 * time.Second
	// cleanUpTime is how long the deletion of pods may go on after a signal. It has room for the creation and
	// three tries of the deletion, if all of them hang.
	cleanUpTime = 90 * time.Second
)

var exitStatuses = map[report.Verdict]int{
	report.Works: exitOK, report.Broken: exitFailure, report.Unknown: exitCannotTell,
}

type nodesCommand struct {
	fleet.Options
	output string
}

// newNodes returns the command nodes. Its examples begin with typedAs.
func newNodes(typedAs string, choose func(runner)) *cobra.Command {
	c := &nodesCommand{Options: fleet.Options{TypedAs: typedAs}}
	cmd := &cobra.Command{
		Use:   "nodes [NAME...]",
		Short: "Say which of a cluster's nodes do not work, and why",
		Long: `Say which of a cluster's nodes do not work, and why, from any machine on which kubectl works.
It finds the cluster and logs in as kubectl does, and uses whichever permissions you have.
It tries a log through each node, or through 100 of a larger cluster. It only reads, unless you give --start-pod.

Exit status: 0 no node shows a fault; 1 one, or the control plane, does not work; 3 cannot tell.`,
		Example: fmt.Sprintf("  %[1]s\n  %[1]s worker-7 --start-pod\n  %[1]s --context prod -l pool=gpu -o json", typedAs),
		Args:    cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := c.complete(args); err != nil {
				return err
			}
			choose(c)
			return nil
		},
		ValidArgsFunction: c.completeNames,
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&c.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: $KUBECONFIG, or ~/.kube/config)")
	f.StringVar(&c.Context, "context", "", "use the kubeconfig's context `NAME`")
	f.StringVarP(&c.Selector, "selector", "l", "", "look only at the nodes whose labels match `SELECTOR`")
	f.FuncP("output", "o", "print the report as `FORMAT`: text or json (default text)", oneOf(&c.output, "text", "json"))
	f.BoolVar(&c.StartPod, "start-pod", false, "start a small pod on each chosen node, read its log, and delete it")
	f.StringVarP(&c.Namespace, "namespace", "n", "", "start that pod in this `NAMESPACE` (default: the context's)")
	f.StringVar(&c.Image, "image", "", "give that pod this `IMAGE` (default: the pause image that the Node lists)")
	f.StringVar(&c.ChartNamespace, "chart-namespace", "kube-system", "trust the chart's pods in this `NAMESPACE` alone")
	f.Func("request-timeout", "the `TIME` for one request (default 20s; 3s for a node's answer; 1m for a pod's start)",
		c.setRequestTimeout)
	offer(cmd, "output", "text", "json")
	_ = cmd.RegisterFlagCompletionFunc("context", c.completeContexts) // This fails only for an unknown flag.
	return cmd
}

// setRequestTimeout takes what kubectl does: a bare number is in seconds, and 0 is the default.
func (c *nodesCommand) setRequestTimeout(value string) (err error) {
	if c.RequestTimeout, err = clientcmd.ParseTimeout(value); err != nil || c.RequestTimeout < 0 {
		return errors.New("use a duration, such as 30s")
	}
	return nil
}

func (c *nodesCommand) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return fleet.Contexts(c.Options), cobra.ShellCompDirectiveNoFileComp
}

func (c *nodesCommand) complete(args []string) error {
	for _, arg := range args {
		name := strings.TrimPrefix(strings.TrimPrefix(arg, "nodes/"), "node/") // kubectl takes these forms too.
		if !fleet.IsName(name) {
			return fmt.Errorf("%q is not a node's name, which has only lower-case letters, digits, dots and hyphens", arg)
		}
		c.Names = append(c.Names, name)
	}
	if _, err := labels.Parse(c.Selector); err != nil {
		return fmt.Errorf("invalid selector: %w", err)
	}
	switch {
	case len(c.Names) > 0 && c.Selector != "":
		return errors.New("give names or a selector, not both")
	case !fleet.IsName(c.ChartNamespace):
		return fmt.Errorf("%q is not a namespace's name", c.ChartNamespace)
	case c.StartPod && len(c.Names) == 0 && strings.TrimSpace(c.Selector) == "":
		return errors.New("--start-pod needs the names of nodes, or a selector")
	case !c.StartPod && c.Namespace+c.Image != "":
		return errors.New("--namespace and --image are only for --start-pod")
	case c.Namespace != "" && !fleet.IsName(c.Namespace):
		return fmt.Errorf("%q is not a namespace's name", c.Namespace)
	case c.Image != "" && !fleet.IsImage(c.Image):
		return fmt.Errorf("%q is not an image's name", c.Image)
	}
	return nil
}

func (c *nodesCommand) completeNames(cmd *cobra.Command, given []string, typed string,
) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	names := unlessDone(ctx, func() []string { return fleet.Names(ctx, c.Options) })
	unwanted := func(name string) bool { return !strings.HasPrefix(name, typed) || slices.Contains(given, name) }
	return slices.DeleteFunc(names, unwanted), cobra.ShellCompDirectiveNoFileComp
}

// unlessDone does not wait for work beyond the end of ctx, since client-go cannot interrupt a login plugin.
func unlessDone[T any](ctx context.Context, work func() T) (result T) {
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
	case <-ctx.Done():
	}
	return result
}

func (c *nodesCommand) start(ctx context.Context, stdout, stderr io.Writer, logs *logQueue) int {
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWaiting()
	var grace time.Duration
	if c.StartPod {
		grace = cleanUpTime
	}
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, stopWaiting) })
	status := unlessDone(waiting, func() int { return c.run(ctx, stdout, stderr, logs) })
	if signal, ok := signalled(ctx); ok {
		return exitSignal + int(signal)
	}
	return status
}

func (c *nodesCommand) run(ctx context.Context, stdout, stderr, logs io.Writer) int {
	progress := screen.NewStatusLine(stderr)
	c.Progress = progress.Set
	r := fleet.Diagnose(ctx, c.Options)
	progress.End()
	if ctx.Err() != nil {
		for _, warning := range r.Warnings {
			if warning.Reason == report.PodNotDeleted {
				_, _ = fmt.Fprintf(logs, "kubelet-ready: %s; %s\n", warning.Message, warning.Steps[0].Command)
			}
		}
		return exitFailure
	}
	var text string
	if c.output == "json" {
		text = asJSON(r)
	} else {
		text = screen.Nodes(r, len(c.Names) > 0, screen.For(stdout))
	}
	if _, err := io.WriteString(stdout, text); errors.Is(err, syscall.EPIPE) {
		return exitBrokenPipe
	} else if err != nil {
		_, _ = fmt.Fprintf(logs, "kubelet-ready: cannot print the report: %s\n", redact.Printable(err.Error()))
		return exitCannotTell
	}
	return exitStatuses[r.Verdict]
}
