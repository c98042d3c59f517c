package screen

import (
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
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
	p.warnings(r, "")
	if !r.Ready {
		p.checks(r)
	}
	return p.String()
}

func (p *page) doctorHeadline(r probe.Report) string {
	switch {
	case r.Verdict == probe.VerdictUnknown:
		return p.paint(yellow, "CANNOT TELL: "+string(r.Reason))
	case !r.Ready:
		return p.paint(red, "NODE NOT WORKING: "+string(r.Reason))
	case len(r.Warnings) > 0:
		return p.paint(yellow, "NODE OK, with warnings")
	}
	return p.paint(green, "NODE OK")
}

func (p *page) summary(r probe.Report) {
	if c := r.Certificate; c != nil {
		p.indented("its certificate " + finding.Expiry(c.NotAfter, time.Now()))
	}
	for _, check := range r.Checks {
		if check.Message != "" {
			p.indented("not checked: " + check.Message)
		}
	}
}
