package kubelet

import (
	"context"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// recent is how far back RecentLog reads.
const recent = 10 * time.Minute

// RecentLog is what a running kubelet has lately logged of its pods and its callers.
type RecentLog struct {
	// Empty is set if the journal has no line of that time.
	Empty bool
	// Registered is set if the kubelet has logged that its Node exists.
	Registered bool
	// Failures has one entry for each pod whose sandbox failed, with the latest failure first.
	Failures []SandboxFailure
	// Rejections has the latest one for each CA that has signed a rejected certificate.
	Rejections []Rejection
	// Errors holds every line that is an error, newest first.
	Errors []host.Entry
}

// SandboxFailure is about one pod that could not be given a sandbox.
type SandboxFailure struct {
	Namespace, Pod, UID string
	First, Last         time.Time
	// Error is the last one.
	Error string
}

// Rejection is about a caller of the kubelet's own API, whose certificate the kubelet did not trust.
type Rejection struct {
	// IssuerKeyID is empty if the certificate does not give it.
	IssuerKeyID string
	Error       string
}

// RecentLog reads the last minutes of the running kubelet's log, in klog's text format or in JSON.
func (k *Kubelet) RecentLog(ctx context.Context, m host.Machine) (RecentLog, error) {
	entries, err := m.RecentEntries(ctx, k.PID, recent)
	return parseRecentLog(entries), err
}

// parseRecentLog takes the newest entry first.
func parseRecentLog(entries []host.Entry) RecentLog {
	log := RecentLog{Empty: len(entries) == 0}
	escapes := regexp.MustCompile(`\\+.`)
	failed := regexp.MustCompile(`"CreatePodSandbox" for "([^"_]+)_([^"(]+)\(([\w-]+)\)" with CreatePodSandboxError: ` +
		`"(?:Failed to create sandbox for pod "[^"]*": )?(?:rpc error: code = \w+ desc = )?(.*?)""(?: pod=|,"|}|$)`)
	sandboxID := regexp.MustCompile(` "[0-9a-f]{64}"`)
	rejected := regexp.MustCompile(`verifying certificate .*?AKID=([0-9A-F:]*) failed: x509: [^"]*unknown authority`)
	isError := regexp.MustCompile(`^E\d{4} |^\{"ts".*"err":`)
	for _, entry := range entries {
		if isError.MatchString(entry.Text) {
			log.Errors = append(log.Errors, entry)
		}
		switch {
		case strings.Contains(entry.Text, "CreatePodSandboxError"):
			if match := failed.FindStringSubmatch(escapes.ReplaceAllStringFunc(entry.Text, unescape)); match != nil {
				text := sandboxID.ReplaceAllString(match[4], "")
				log.addFailure(SandboxFailure{match[2], match[1], match[3], entry.Time, entry.Time, text})
			}
		case strings.Contains(entry.Text, "Unable to authenticate the request"):
			if match := rejected.FindStringSubmatch(entry.Text); match != nil {
				keyID, _ := hex.DecodeString(strings.ReplaceAll(match[1], ":", ""))
				log.addRejection(Rejection{string(keyID), match[0]})
			}
		case strings.Contains(entry.Text, registered):
			log.Registered = true
		}
	}
	return log
}

// unescape takes a character and the backslashes before it, of which each layer of an error has added more.
func unescape(escape string) string {
	switch character := strings.TrimLeft(escape, `\`); character {
	case `"`:
		return character
	case "n":
		return " "
	default:
		return `\` + character
	}
}

func (l *RecentLog) addFailure(older SandboxFailure) {
	if i := slices.IndexFunc(l.Failures, func(f SandboxFailure) bool { return f.UID == older.UID }); i >= 0 {
		l.Failures[i].First = older.First
	} else {
		l.Failures = append(l.Failures, older)
	}
}

func (l *RecentLog) addRejection(older Rejection) {
	if !slices.ContainsFunc(l.Rejections, func(r Rejection) bool { return r.IssuerKeyID == older.IssuerKeyID }) {
		l.Rejections = append(l.Rejections, older)
	}
}
