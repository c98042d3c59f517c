package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

func atLeast(target *time.Duration, least time.Duration) func(string) error {
	return func(value string) (err error) {
		switch *target, err = time.ParseDuration(value); {
		case err != nil:
			return errors.New("use a duration with a unit, such as 30s or 5m")
		case *target < 0:
			return errors.New("it cannot be negative")
		case *target < least:
			return errors.New("it cannot be zero")
		}
		return nil
	}
}
