// Reasons writes docs/reasons.md, from the table of reasons and the prose in page.md. Usage: reasons FILE.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

//go:embed page.md
var prose string

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: reasons FILE")
	}
	text, err := page()
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], []byte(text), 0o644); err != nil {
		log.Fatal(err)
	}
}

func page() (string, error) {
	layout, err := template.New("page.md").Funcs(template.FuncMap{"table": table}).Parse(prose)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = layout.Execute(&text, nil)
	return text.String(), err
}

// table returns the group of that name in Markdown.
func table(name string) (string, error) {
	i := slices.IndexFunc(finding.Table, func(g finding.Group) bool { return g.Name == name })
	if i < 0 {
		return "", fmt.Errorf("the table of reasons has no group %q", name)
	}
	group := finding.Table[i]
	lines := []string{"| " + strings.Join(group.Headings[:], " | ") + " |", "|---|---|---|"}
	for _, row := range group.Rows {
		fix := row.Fix
		if row.See != "" {
			fix += fmt.Sprintf(" ([more](%s))", strings.TrimPrefix(row.See, "reasons.md"))
		}
		lines = append(lines, fmt.Sprintf("| `%s` | %s | %s |", row.Name, row.Cause, fix))
	}
	return strings.Join(lines, "\n"), nil
}
