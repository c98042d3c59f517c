//go:build linux

package screen

import (
	"fmt"
	"time"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Progress returns one short line for an event of a wait, with the time left. The deadline may be zero. Advice is kept
// for GaveUp.
func Progress(e probe.Event, deadline time.Time, t Terminal) string {
	colour, label, text := yellow, "waiting", fmt.Sprintf("%s: %s", e.Reason, e.Message)
	switch {
	case e.Warning:
		label = "warning"
	case e.Reason == probe.Ready:
		colour, label, text = green, "ready", e.Message
	case !deadline.IsZero():
		label = max(time.Until(deadline), 0).Round(time.Second).String() + " left"
	}
	p := &page{Terminal: t}
	label = fmt.Sprintf("%-10s ", label)
	p.paragraph(p.paint(colour, label), len(label), text)
	return p.String()
}

// GaveUp returns why a wait has failed, and what to do.
func GaveUp(what string, r probe.Report, t Terminal) string {
	p := &page{Terminal: t}
	p.heading(red, fmt.Sprintf("NOT READY: %s (%s)", r.Reason, what))
	p.indented(r.Message)
	p.advice(r)
	return p.String()
}
