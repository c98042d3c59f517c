// Package screen lays a report out for a tired person: the verdict, the cause,
// the steps, and then the checks.
package screen

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// Render returns the screen of doctor, or else that of check.
func Render(r probe.Report, doctor bool, t Terminal) string {
	p := &page{Terminal: t}
	trouble := nodeTrouble(r)
	if doctor {
		p.line(p.doctorHeadline(r))
	} else {
		p.line(p.checkHeadline(r, trouble != nil))
	}
	p.indented(r.Message)
	if doctor && r.Ready {
		p.summary(r)
	}
	p.advice(r)
	if !doctor && r.Ready {
		p.node(r, trouble)
	}
	p.warnings(r, doctor)
	if !doctor || !r.Ready {
		p.checks(r)
	}
	return p.String()
}

// CannotTell reports whether a diagnosis found neither a working node nor a fault.
func CannotTell(r probe.Report) bool {
	return !r.Ready && !slices.ContainsFunc(r.Checks, func(c probe.CheckResult) bool { return c.Status == probe.StatusFailed })
}

func (p *page) doctorHeadline(r probe.Report) string {
	switch {
	case CannotTell(r):
		return p.paint(yellow, "CANNOT TELL: "+string(r.Reason))
	case !r.Ready:
		return p.paint(red, "NODE NOT WORKING: "+string(r.Reason))
	case len(r.Warnings) > 0:
		return p.paint(yellow, "NODE OK, with warnings")
	}
	return p.paint(green, "NODE OK")
}

func (p *page) checkHeadline(r probe.Report, troubled bool) string {
	ok := "CREDENTIAL OK"
	if r.VerifiedAt.IsZero() {
		ok = "FILES OK"
	}
	switch {
	case !r.Ready:
		return p.paint(red, "NOT READY: "+string(r.Reason))
	case troubled:
		return p.paint(yellow, ok+", but the node may not work")
	case len(r.Warnings) > 0:
		return p.paint(yellow, ok+", with warnings")
	}
	return p.paint(green, ok)
}

func (p *page) advice(r probe.Report) {
	if r.Bootstrap != nil {
		p.heading(bold, "Bootstrap: "+string(r.Bootstrap.State))
		p.indented(Outlook(r.Bootstrap))
	}
	if len(r.Steps) > 0 {
		p.heading(bold, "What to do:")
		p.steps(r.Steps)
	}
}

func (p *page) steps(steps []probe.Step) {
	for i, step := range steps {
		text := step.Text
		if step.On == string(advice.ControlPlane) {
			text = "on a control plane, " + text
		}
		text = strings.ToUpper(text[:1]) + text[1:]
		number := fmt.Sprintf("  %d. ", i+1)
		if step.Command == "" {
			p.paragraph(number, len(number), text+".")
			continue
		}
		p.paragraph(number, len(number), text+":")
		p.line(strings.Repeat(" ", len(number)+2) + p.paint(bold, step.Command))
	}
}

// warnings leaves out one that the verdict, or check's lines on the node, already give.
func (p *page) warnings(r probe.Report, doctor bool) {
	for _, w := range r.Warnings {
		if w.Reason != r.Reason && (doctor || w.Reason != probe.HeartbeatStale) {
			p.heading(yellow, "Warning: "+string(w.Reason))
			p.indented(w.Message)
			p.steps(r.WarningSteps[w.Reason])
		}
	}
}

// nodeTrouble returns what check saw, beside the credential, that a working node would not show.
func nodeTrouble(r probe.Report) (trouble []string) {
	if k := r.Kubelet; k != nil && k.State != "running" {
		trouble = append(trouble, "the kubelet is "+k.State)
	}
	switch node := r.Node; {
	case r.NodeError != "":
		return append(trouble, r.NodeError)
	case node == nil:
		return trouble
	case !node.Registered:
		return append(trouble, fmt.Sprintf("the Node %s is not registered", r.NodeName))
	case node.LastHeartbeat.IsZero():
		trouble = append(trouble, "the kubelet has sent no heartbeat")
	case slices.ContainsFunc(r.Warnings, func(w probe.Warning) bool { return w.Reason == probe.HeartbeatStale }):
		trouble = append(trouble, "the Lease has expired: the last heartbeat was "+ago(node.LastHeartbeat))
	}
	if !r.Node.Ready {
		trouble = append(trouble, fmt.Sprintf("the Node %s is not Ready: %s", r.NodeName, r.Node.Message))
	}
	return trouble
}

func (p *page) node(r probe.Report, trouble []string) {
	if trouble == nil {
		if r.Node != nil {
			p.indented(fmt.Sprintf("the Node %s is Ready; its last heartbeat was %s", r.NodeName, ago(r.Node.LastHeartbeat)))
		}
		return
	}
	p.heading(yellow, "The node:")
	for _, line := range trouble {
		p.indented(line)
	}
	p.steps([]probe.Step{{Text: "find the cause", Command: "kubelet-ready doctor"}})
}

// summary is all that a working node's screen says of its checks.
func (p *page) summary(r probe.Report) {
	if c := r.Certificate; c != nil {
		p.indented("its certificate " + expiry(c))
	}
	for _, check := range r.Checks {
		if check.Status == probe.StatusSkipped && check.Message != "" {
			p.indented("not checked: " + check.Message)
		}
	}
}

// checks puts those that were blocked on one line.
func (p *page) checks(r probe.Report) {
	p.line("")
	styles := map[probe.Status]style{probe.StatusOK: green, probe.StatusFailed: red}
	status := func(s probe.Status) string { return p.paint(cmp.Or(styles[s], faint), fmt.Sprintf("%-8s", s)) + " " }
	var blocked []string
	for _, check := range r.Checks {
		if check.Status == probe.StatusBlocked {
			blocked = append(blocked, check.Name)
			continue
		}
		p.paragraph(status(check.Status)+fmt.Sprintf("%-15s ", check.Name), 25, detail(r, check))
	}
	if blocked != nil {
		p.paragraph(status(probe.StatusBlocked), 9, strings.Join(blocked, ", "))
	}
}

// detail says what a check looked at.
func detail(r probe.Report, check probe.CheckResult) string {
	switch name := check.Name; {
	case name == finding.KubeconfigCheck:
		return redact.Printable(r.Kubeconfig)
	case name == finding.CertificateCheck:
		return certificateDetail(r)
	case name == finding.ServerCheck:
		return r.Server
	case name == finding.AuthenticationCheck && r.Identity != nil:
		return r.Identity.Username
	case name == "kubelet" && check.Status == probe.StatusSkipped:
		return check.Message
	case name == "kubelet" && r.Kubelet.Restarts > 0:
		return fmt.Sprintf("%s; restarts: %d", r.Kubelet.State, r.Kubelet.Restarts)
	case name == "kubelet":
		return r.Kubelet.State
	case name == finding.NodeCheck:
		return r.NodeName
	case name == finding.HeartbeatCheck && r.Node != nil && !r.Node.LastHeartbeat.IsZero():
		return ago(r.Node.LastHeartbeat)
	}
	return ""
}

func certificateDetail(r probe.Report) string {
	c := r.Certificate
	if c == nil {
		return "the credential is a " + r.Credential
	}
	text := cmp.Or(c.Path, "embedded")
	if path.Dir(c.Target) == path.Dir(c.Path) && c.Target != "" {
		text += " -> " + path.Base(c.Target)
	} else if c.Target != "" {
		text += " -> " + c.Target
	}
	if c.NotAfter.IsZero() {
		return text
	}
	return fmt.Sprintf("%s; %s; %s", text, c.Subject, expiry(c))
}

func expiry(c *probe.Certificate) string {
	if left := time.Until(c.NotAfter); left > 0 {
		return "expires in " + duration.HumanDuration(left)
	}
	return "expired " + ago(c.NotAfter)
}

// Outlook says whether waiting will bring a certificate.
func Outlook(b *probe.Bootstrap) string {
	if b.Request == nil {
		return b.Message
	}
	return fmt.Sprintf("%s (requested by %s, %s)", b.Message, b.Request.Requester, ago(b.Request.CreatedAt))
}

func ago(t time.Time) string { return duration.HumanDuration(max(time.Since(t), 0)) + " ago" }
