package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// offer gives a shell's completion the values of a flag.
func offer(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func oneOf(target *string, choices ...string) func(string) error {
	return func(value string) error {
		if value != "" && !slices.Contains(choices, value) {
			return fmt.Errorf("use %s", strings.Join(choices, " or "))
		}
		*target = value
		return nil
	}
}
