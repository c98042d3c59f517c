//go:build linux

package screen

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

func (p *page) advice(r probe.Report) {
	if r.Bootstrap != nil && r.Reason.Has(report.NeedsCertificate) {
		p.heading(bold, "Bootstrap: "+string(r.Bootstrap.State))
		p.indented(BootstrapMessage(r.Bootstrap))
	}
	if len(r.Steps) > 0 {
		p.heading(bold, "What to do:")
		p.steps(r.Steps)
	}
}

func (p *page) steps(steps []probe.Step) {
	for i, step := range steps {
		text := step.Text
		if step.On == report.ControlPlane {
			text = "on a control plane, " + text
		}
		p.step(i+1, text, step.Command)
	}
}

// warnings leaves out the warning that is the report's own verdict, and any that the screen has shown in other words.
func (p *page) warnings(r probe.Report, shown probe.Reason) {
	for _, w := range r.Warnings {
		if w.Message != r.Message && w.Reason != shown {
			p.heading(yellow, "Warning: "+string(w.Reason))
			p.indented(w.Message)
			p.steps(r.WarningSteps[w.Reason])
		}
	}
}

// checks gives each check a line, except that those which another check has blocked share one.
func (p *page) checks(r probe.Report) {
	p.line("")
	styles := map[probe.Status]style{probe.StatusOK: green, probe.StatusFailed: red}
	status := func(s probe.Status) string { return p.paint(cmp.Or(styles[s], faint), fmt.Sprintf("%-8s", s)) + " " }
	var blocked []string
	for _, check := range r.Checks {
		if check.Status == probe.StatusBlocked && check.Message == "" {
			blocked = append(blocked, check.Name)
			continue
		}
		seen := check.Seen
		if check.Status == probe.StatusOK && check.Message != "" {
			seen += "; not checked: " + check.Message
		} else if check.Status != probe.StatusFailed {
			seen = cmp.Or(seen, check.Message)
		}
		p.paragraph(status(check.Status)+fmt.Sprintf("%-15s ", check.Name), 25, seen)
	}
	if blocked != nil {
		p.paragraph(status(probe.StatusBlocked), 9, strings.Join(blocked, ", "))
	}
}

// BootstrapMessage says whether waiting will bring a certificate.
func BootstrapMessage(b *probe.Bootstrap) string {
	if b.Request == nil {
		return b.Message
	}
	return fmt.Sprintf("%s (requested by %s, %s)", b.Message, b.Request.Requester, ago(b.Request.CreatedAt))
}

func ago(t time.Time) string { return report.Ago(t, time.Now()) }
