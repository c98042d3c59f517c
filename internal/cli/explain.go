package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
)

func newExplain() *cobra.Command {
	return &cobra.Command{
		Use:   "explain REASON",
		Short: "Print the cause and the fix of a reason",
		Long: `Print the cause and the general fix of a reason, a warning or a bootstrap state.
For steps that fit this node, run doctor.`,
		Example: "  kubelet-ready explain CertificateExpired",
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return reasonNames(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("explain takes one reason, such as CertificateExpired, but got %d", len(args))
			}
			text := screen.Explain(args[0], screen.For(cmd.OutOrStdout()))
			if text == "" {
				return fmt.Errorf("unknown reason %q%s", args[0], didYouMean(args[0], reasonNames(), ""))
			}
			cmd.Print(text)
			return nil
		},
	}
}

func reasonNames() (names []string) {
	for _, group := range report.Table {
		for _, row := range group.Rows {
			names = append(names, string(row.Name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
