package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubelet-ready/kubelet-ready/internal/cli"
)

// page returns the man page, made from the same text as the help. cobra's own
// generator would add a Markdown parser to the module, and a page for each command.
func page(version string, date time.Time) string {
	var out strings.Builder
	macro := func(line string) { out.WriteString(line + "\n") }
	text := func(line string) {
		line = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`).Replace(strings.TrimSpace(line))
		out.WriteString(`\&` + line + "\n")
	}
	paragraphs := func(prose string) {
		for i, paragraph := range strings.Split(prose, "\n\n") {
			if i > 0 {
				macro(".PP")
			}
			for word := range strings.FieldsSeq(paragraph) {
				text(word) // The formatter fills the lines.
			}
		}
	}
	root := cli.Commands()
	root.InitDefaultCompletionCmd()

	macro(fmt.Sprintf(".TH KUBELET-READY 1 %s %q", date.Format(time.DateOnly), "kubelet-ready "+version))
	macro(".SH NAME")
	macro(`kubelet-ready \- say whether a Kubernetes node works, and why not`)
	macro(".SH DESCRIPTION")
	paragraphs(root.Long)
	macro(".SH COMMANDS")
	for _, cmd := range root.Commands() {
		macro(".SS")
		text(cmd.UseLine())
		paragraphs(describe(cmd))
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			macro(".TP")
			text(flagNames(f) + " " + value)
			paragraphs(usage)
		})
		if cmd.Example != "" {
			macro(".PP\n.EX")
			for line := range strings.Lines(cmd.Example) {
				text(line)
			}
			macro(".EE")
		}
	}
	macro(".SH FILES")
	paragraphs("The full manual is in /usr/share/kubelet-ready/docs.")
	return out.String()
}

func describe(cmd *cobra.Command) string {
	if cmd.Long == "" || cmd.HasSubCommands() {
		return cmd.Short + "."
	}
	return cmd.Long
}

func flagNames(f *pflag.Flag) string {
	if f.Shorthand != "" {
		return "-" + f.Shorthand + ", --" + f.Name
	}
	return "--" + f.Name
}
