package screen

import (
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Explain returns the rows of the table of reasons that have the name, in any case. It returns "" if there are none.
func Explain(name string, t Terminal) string {
	var rows []string
	for _, group := range report.Table {
		for _, row := range group.Rows {
			if strings.EqualFold(string(row.Name), name) {
				rows = append(rows, explainRow(group, row, t))
			}
		}
	}
	return strings.Join(rows, "\n")
}

func explainRow(group report.Group, row report.Row, t Terminal) string {
	p := &page{Terminal: t}
	part := func(heading, text string) {
		if !strings.HasSuffix(heading, "?") {
			heading += ":"
		}
		p.indented(heading + " " + strings.ReplaceAll(text, "`", ""))
	}
	p.line(p.paint(bold, string(row.Name)))
	part(group.Headings[1], row.Cause)
	part(group.Headings[2], row.Fix)
	if row.See != "" {
		part("See", "docs/"+row.See)
	}
	return p.String()
}
