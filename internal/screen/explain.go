package screen

import "strings"

// Explanation is one row of the tables of reasons.
type Explanation struct {
	Name  string
	Parts []Part
}

// Part is one cell of a row, under its column's title.
type Part struct{ Title, Text string }

// Explain returns the screen of the command explain.
func Explain(rows []Explanation, t Terminal) string {
	p := &page{Terminal: t}
	for i, row := range rows {
		if i > 0 {
			p.line("")
		}
		p.line(p.paint(bold, row.Name))
		for _, part := range row.Parts {
			p.indented(strings.Replace(part.Title+":", "?:", "?", 1) + " " + part.Text)
		}
	}
	return p.String()
}
