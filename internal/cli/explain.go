package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-ready/kubelet-ready/internal/screen"
)

// newExplain takes the text of docs/reasons.md.
func newExplain(page string) *cobra.Command {
	return &cobra.Command{
		Use:     "explain REASON",
		Short:   "Print the cause and the fix of a reason",
		Long:    "Print the cause and the general fix of a reason, a warning or a bootstrap state.\nFor steps that fit this node, run doctor.",
		Example: "  kubelet-ready explain CertificateExpired",
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return names(explanations(page)), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("explain takes one reason, such as CertificateExpired, but got %d", len(args))
			}
			all := explanations(page)
			found := slices.DeleteFunc(slices.Clone(all), func(e screen.Explanation) bool { return !strings.EqualFold(e.Name, args[0]) })
			if len(found) == 0 {
				return fmt.Errorf("unknown reason %q%s", args[0], didYouMean(args[0], names(all), ""))
			}
			cmd.Print(screen.Explain(found, screen.For(cmd.OutOrStdout())))
			return nil
		},
	}
}

// explanations reads the page's tables of three columns. A name may be in more than one.
func explanations(page string) (all []screen.Explanation) {
	link := regexp.MustCompile(`\[([^\]]+)\]\(([^)]+)\)`)
	var heading []string
	for line := range strings.Lines(page) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		if !strings.HasPrefix(line, "| ") || len(cells) != 3 {
			continue
		}
		if !strings.HasPrefix(cells[0], "`") {
			heading = cells
			continue
		}
		e := screen.Explanation{Name: strings.Trim(cells[0], "`")}
		for i := 1; i < len(cells); i++ {
			text := strings.ReplaceAll(link.ReplaceAllString(cells[i], "$1"), "`", "")
			e.Parts = append(e.Parts, screen.Part{Title: heading[i], Text: text})
		}
		for _, m := range link.FindAllStringSubmatch(line, -1) {
			target := m[2]
			if strings.HasPrefix(target, "#") {
				target = "reasons.md" + target
			}
			e.Parts = append(e.Parts, screen.Part{Title: "See", Text: "docs/" + target})
		}
		e.Parts = slices.Compact(e.Parts)
		all = append(all, e)
	}
	return all
}

func names(all []screen.Explanation) (list []string) {
	for _, e := range all {
		list = append(list, e.Name)
	}
	slices.Sort(list)
	return slices.Compact(list)
}
