package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// errNoCommand follows the usage, which has then been printed.
var errNoCommand = errors.New("no command")

// Commands returns the tree of commands, from which the man page is made. It is not for running them.
func Commands() *cobra.Command { return newRoot("", nil) }

// newRoot returns the tree of commands. One that has work to do is not run by it, but passed to choose.
func newRoot(version string, choose func(runner)) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "kubelet-ready",
		Long:          about,
		Example:       examples,
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.ArbitraryArgs,
		RunE:          noSuchCommand, // parse makes sure that there is an argument.
	}
	// After an unknown command, the error is about that command and not about its flags.
	root.FParseErrWhitelist.UnknownFlags = true
	root.AddCommand(commandsOnNode(version, choose)...)
	root.AddCommand(newNodes("kubelet-ready nodes", choose), newExplain(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArguments,
		Run: func(cmd *cobra.Command, _ []string) {
			cmd.Println("kubelet-ready", buildVersion(version), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
		},
	})
	return root
}

// parse returns the command to run. It returns nil and no error after a command
// that only prints, such as help.
func parse(version string, args []string, stdout, stderr io.Writer) (chosen runner, _ error) {
	root := newRoot(version, func(r runner) { chosen = r })
	if len(args) == 0 {
		root.SetArgs([]string{"help"})
		root.SetOut(stderr)
		return nil, errors.Join(root.Execute(), errNoCommand)
	}
	switch first := args[0]; {
	case first == "-h", first == "--help":
		args = append([]string{"help"}, args[1:]...)
	case first == "--version":
		args = append([]string{"version"}, args[1:]...)
	case strings.HasPrefix(first, "-"):
		return nil, errors.New("flags come after the command: use " + mainCommands)
	}
	root.SetArgs(args)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return explainFlagError(cmd, args, err) })
	root.SetOut(stdout)
	root.SetErr(io.Discard)

	// Help exits 0, which also means "ready". So it is shown only for help, -h and --help, and not for a
	// typing mistake such as -hh or -host-root, which pflag would accept.
	var helpErr error
	showHelp := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, rest []string) {
		if helpErr = checkHelp(cmd, args); helpErr == nil {
			showHelp(cmd, rest)
		}
	})
	err := root.Execute()
	return chosen, errors.Join(err, helpErr)
}

func checkHelp(cmd *cobra.Command, args []string) error {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	switch {
	case args[0] == "help":
		return nil
	case !cmd.HasParent():
		return noSuchCommand(cmd, args)
	case slices.Contains(args, "-h") || slices.Contains(args, "--help"):
		return nil
	case cmd.HasSubCommands():
		return fmt.Errorf("%s needs a shell: use bash, zsh or fish", cmd.Name())
	}
	return errors.New("unknown flag: a flag such as --host-root takes two dashes")
}

func noSuchCommand(root *cobra.Command, args []string) error {
	var names []string
	for _, cmd := range root.Commands() {
		names = append(names, cmd.Name())
	}
	return fmt.Errorf("unknown command %q%s", args[0], didYouMean(args[0], names, ""))
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument, but got %q", cmd.Name(), args[0])
	}
	return nil
}

func explainFlagError(cmd *cobra.Command, args []string, err error) error {
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if len(name) > 1 && name[0] == '-' && slices.Contains(names, name[1:]) {
			return fmt.Errorf("unknown flag: %s%s", name, didYouMean(name[1:], []string{name[1:]}, "--"))
		}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("%w%s", err, didYouMean(unknown.GetSpecifiedName(), names, "--"))
	}
	return err
}

// didYouMean returns the end of a sentence, or nothing if no choice is close.
func didYouMean(typed string, choices []string, prefix string) string {
	// cobra measures the distance between words only for commands.
	parent := &cobra.Command{SuggestionsMinimumDistance: 2}
	for _, choice := range choices {
		parent.AddCommand(&cobra.Command{Use: choice, Run: func(*cobra.Command, []string) {}})
	}
	near := parent.SuggestionsFor(typed)
	if len(near) == 0 || typed == "" {
		return ""
	}
	return "; did you mean " + prefix + strings.Join(near, " or "+prefix) + "?"
}
