//go:build linux

package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Doctor returns the screen of the command doctor. That of a working node is a few lines, with no list of checks.
func Doctor(r probe.Report, t Terminal) string {
	p := &page{Terminal: t}
	p.line(p.doctorHeadline(r))
	p.indented(r.Message)
	if r.Ready {
		p.summary(r)
	}
	p.advice(r)
	for _, fault := range r.Also {
		p.heading(red, "Also: "+string(fault.Reason))
		p.indented(fault.Message)
		if r.Bootstrap != nil && fault.Reason.Has(report.NeedsCertificate) {
			p.indented(BootstrapMessage(r.Bootstrap))
		}
		p.steps(fault.Steps)
	}
	p.warnings(r, "")
	if len(r.Notes) > 0 {
		p.line("")
	}
	for _, note := range r.Notes {
		p.note(note)
	}
	if !r.Ready {
		p.checks(r)
		p.line("")
		p.paragraph("", 0, origin(r))
	}
	return p.String()
}

func (p *page) doctorHeadline(r probe.Report) string {
	switch {
	case r.Verdict == probe.VerdictUnknown:
		return p.paint(yellow, "CANNOT TELL: "+string(r.Reason))
	case slices.ContainsFunc(r.Checks, failsOfWarning):
		return p.paint(red, "NODE WORKS, but --strict fails: "+string(r.Reason))
	case !r.Ready:
		return p.paint(red, "NODE NOT WORKING: "+string(r.Reason))
	case len(r.Warnings) > 0:
		return p.paint(yellow, "NODE OK, with warnings")
	}
	return p.paint(green, "NODE OK")
}

func failsOfWarning(c probe.CheckResult) bool {
	return c.Name == report.WarningsCheck && c.Status == probe.StatusFailed
}

func (p *page) summary(r probe.Report) {
	if c := r.Certificate; c != nil {
		p.indented("its kubelet's certificate " + report.Expiry(c.NotAfter, time.Now()))
	}
	if r.ControlPlaneCertificates != nil {
		first := slices.MinFunc(r.ControlPlaneCertificates, func(a, b probe.Certificate) int {
			return a.NotAfter.Compare(b.NotAfter)
		})
		p.indented("its control plane's first certificate " + report.Expiry(first.NotAfter, time.Now()))
	}
	var looked, gaps []string
	lacking := map[string][]string{}
	for _, check := range r.Checks {
		if check.Status == probe.StatusOK && check.Name != report.WarningsCheck {
			looked = append(looked, cmp.Or(subjects[check.Name], check.Name))
		}
		if check.Message != "" && lacking[check.Message] == nil {
			gaps = append(gaps, check.Message)
		}
		lacking[check.Message] = append(lacking[check.Message], check.Name)
	}
	if looked != nil {
		p.indented("looked at: " + strings.Join(slices.Compact(looked), ", ") + "; no pod was started")
	}
	for _, gap := range gaps {
		p.indented(fmt.Sprintf("not checked: %s (%s)", gap, strings.Join(lacking[gap], ", ")))
	}
}

// subjects join the checks that are about one thing, so that all fit on a line.
var subjects = map[string]string{
	report.KubeconfigCheck: "credential", report.CertificateCheck: "credential",
	report.ServerCheck: "credential", report.AuthenticationCheck: "credential",
	report.HeartbeatCheck: report.NodeCheck, report.NodeReadyCheck: report.NodeCheck,
	report.ServingCertificateCheck: report.NodeCheck,
}

// origin says when the report was made and of which programs, for whoever reads it in a ticket.
func origin(r probe.Report) string {
	text := fmt.Sprintf("checked at %s by kubelet-ready %s", report.Stamp(r.CheckedAt), r.Version)
	if r.Kubelet != nil && r.Kubelet.Version != "" {
		text += "; kubelet " + r.Kubelet.Version
	}
	if r.Runtime != nil {
		text += fmt.Sprintf("; %s %s", r.Runtime.Name, r.Runtime.Version)
	}
	return text
}
