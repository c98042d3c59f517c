package cli

import (
	"io"

	"github.com/spf13/cobra"
)

// kubectl runs pluginName for pluginCommand, and pluginCompleterName to complete its arguments.
const (
	pluginCommand       = "kubectl node-doctor"
	pluginName          = "kubectl-node_doctor"
	pluginCompleterName = "kubectl_complete-node_doctor"
)

// parseAsPlugin is parse for a program whose one command is nodes.
func parseAsPlugin(version string, args []string, stdout io.Writer) (chosen runner, _ error) {
	root := newNodes(pluginCommand, func(r runner) { chosen = r })
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: pluginCommand}
	root.Version = buildVersion(version)
	root.SilenceErrors, root.SilenceUsage, root.CompletionOptions.DisableDefaultCmd = true, true, true
	root.SetArgs(args)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return explainFlagError(cmd, args, err) })
	root.SetOut(stdout)
	root.SetErr(io.Discard)
	err := root.Execute()
	return chosen, err
}
