package health

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// An exposition is a page in Prometheus's text format. That project's own client would add 2 MiB to the binary, so the
// tests use it only to read this page.
type exposition struct{ bytes.Buffer }

const expositionType = "text/plain; version=0.0.4; charset=utf-8"

// family begins the samples of one metric. The help must have no backslash and no line break.
func (e *exposition) family(name, kind, help string) {
	fmt.Fprintf(&e.Buffer, "# HELP %[1]s %[3]s\n# TYPE %[1]s %[2]s\n", name, kind, help)
}

// sample takes labels as the function label returns them.
func (e *exposition) sample(name string, value float64, labels ...string) {
	if len(labels) > 0 {
		name += "{" + strings.Join(labels, ",") + "}"
	}
	fmt.Fprintf(&e.Buffer, "%s %s\n", name, number(value))
}

func (e *exposition) gauge(name, help string, value float64, labels ...string) {
	e.family(name, "gauge", help)
	e.sample(name, value, labels...)
}

func (e *exposition) counter(name, help string, value float64) {
	e.family(name, "counter", help)
	e.sample(name, value)
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label(name, value string) string { return name + `="` + labelEscaper.Replace(value) + `"` }

func number(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }
