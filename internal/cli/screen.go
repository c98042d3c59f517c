package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubelet-ready/kubelet-ready/internal/checkname"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// ANSI styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
)

func wantsColour(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// asScreen lays a report out for a person. It does not wrap lines, so that a
// command in a hint can be copied.
func asScreen(r probe.Report, now time.Time, colour bool) string {
	paint := func(style, text string) string {
		if !colour {
			return text
		}
		return "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	var b strings.Builder
	line := func(parts ...string) { b.WriteString(strings.TrimRight(strings.Join(parts, ""), " ") + "\n") }

	switch {
	case !r.Ready:
		line(paint(red, "NOT READY: "+string(r.Reason)))
	case len(r.Warnings) > 0:
		line(paint(green, "READY"), paint(yellow, ", with warnings"))
	default:
		line(paint(green, "READY"))
	}
	line("  ", r.Message)
	if r.Bootstrap != nil {
		line("\n", paint(bold, "Bootstrap: "+string(r.Bootstrap.State)), "\n  ", outlook(r.Bootstrap))
	}
	if r.Hint != "" {
		line("\n", paint(bold, "Next step:"), "\n  ", r.Hint)
	}
	for _, w := range r.Warnings {
		if w.Reason != r.Reason {
			line("\n", paint(yellow, "Warning: "+string(w.Reason)), "\n  ", w.Message, "\n  Fix: ", w.Hint)
		}
	}

	line()
	styles := map[probe.Status]string{probe.StatusOK: green, probe.StatusFailed: red}
	for _, check := range r.Checks {
		status := paint(cmp.Or(styles[check.Status], faint), fmt.Sprintf("%-8s", check.Status))
		line(status, fmt.Sprintf(" %-15s ", check.Name), detail(r, check.Name, now))
	}
	if r.Node != nil {
		style, exists, beat := bold, "is registered", "no heartbeat"
		if !r.Node.LastHeartbeat.IsZero() {
			beat = "last heartbeat " + ago(r.Node.LastHeartbeat, now)
		}
		if !r.Node.Registered {
			exists = "is NOT registered"
		}
		if !r.Node.Registered || r.Node.LastHeartbeat.IsZero() {
			style, beat = yellow, beat+": is the kubelet running?"
		}
		line("\n", paint(style, fmt.Sprintf("Node %s %s; %s", r.NodeName, exists, beat)))
	}
	return b.String()
}

// detail says what a check looked at.
func detail(r probe.Report, check string, now time.Time) string {
	switch c := r.Certificate; {
	case check == checkname.Kubeconfig:
		return redact.Printable(r.Kubeconfig)
	case check == checkname.Server:
		return r.Server
	case check == checkname.Authentication && r.Identity != nil:
		return r.Identity.Username
	case check == checkname.Certificate && c == nil && r.Credential != "":
		return "the credential is a " + r.Credential
	case check == checkname.Certificate && c != nil:
		text := cmp.Or(c.Path, "embedded")
		if path.Dir(c.Target) == path.Dir(c.Path) && c.Target != "" {
			text += " -> " + path.Base(c.Target)
		} else if c.Target != "" {
			text += " -> " + c.Target
		}
		if c.NotAfter.IsZero() {
			return text
		}
		expiry := "expired " + ago(c.NotAfter, now)
		if c.NotAfter.After(now) {
			expiry = "expires in " + duration.HumanDuration(c.NotAfter.Sub(now))
		}
		return fmt.Sprintf("%s\n%25s%s, %s", text, "", c.Subject, expiry)
	}
	return ""
}

func outlook(b *probe.Bootstrap) string {
	if b.Request == nil {
		return b.Message
	}
	return fmt.Sprintf("%s (requested by %s, %s)", b.Message, b.Request.Requester, ago(b.Request.CreatedAt, time.Now()))
}

func ago(t, now time.Time) string { return duration.HumanDuration(max(now.Sub(t), 0)) + " ago" }
