package kubelet

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// RecentLog reads as far back as recent. If the log is too long for that, it needs at least leastRecent, in which a
// kubelet has tried each waiting pod several times.
const recent, leastRecent = 10 * time.Minute, time.Minute

// RecentLog is what a running kubelet has lately logged of its pods and its callers.
type RecentLog struct {
	// Empty is set if the journal has no line of that time.
	Empty bool
	// Registered is set if the kubelet has logged that its Node exists.
	Registered bool
	// LastRefused is when it last logged an error about its Node's registration or its Lease.
	LastRefused time.Time
	// Failures has one entry for each pod whose sandbox failed, with the latest failure first.
	Failures []SandboxFailure
	// Rejections has the latest one for each CA that has signed a rejected certificate.
	Rejections []Rejection
	// Errors holds every line that is an error, newest first.
	Errors []LogEntry
}

// LogEntry is a line of a log, in the form in which a message may quote it.
type LogEntry struct {
	Time time.Time
	Text redact.Text
}

// SandboxFailure is about one pod that could not be given a sandbox.
type SandboxFailure struct {
	Namespace, Pod, UID string
	First, Last         time.Time
	// Error is the last one.
	Error redact.Text
}

// Rejection is about a caller of the kubelet's own API, whose certificate the kubelet did not trust.
type Rejection struct {
	// IssuerKeyID is empty if the certificate does not give it.
	IssuerKeyID string
	Error       redact.Text
}

// RecentLog reads the last minutes of the running kubelet's log, in klog's text format or in JSON.
func (k *Kubelet) RecentLog(ctx context.Context, m host.Machine) (RecentLog, error) {
	lines, err := k.recentLines(ctx, m, recent)
	isCutShort := errors.Is(err, host.ErrTooMuchOutput)
	if isCutShort && len(lines) > 0 && time.Since(lines[len(lines)-1].Time) >= leastRecent {
		err = nil
	} else if isCutShort {
		err = fmt.Errorf("%w for its last minute alone", err)
	}
	return parseRecentLog(lines), err
}

// parseRecentLog takes the newest line first.
func parseRecentLog(lines []host.LogLine) RecentLog {
	log := RecentLog{Empty: len(lines) == 0}
	escapes := regexp.MustCompile(`\\+.`)
	// Any line may hold text of a pod's author, so each pattern begins with the line's own message.
	const ownMessage = `^(?:E\d{4} [^\]]*\] |\{"ts"[^ ]*"msg":)"?`
	const thenError = `"(?: |(?:,"pod":\{[^}]*\}|,"podUID":"[\w-]*")*,")err"?[=:]"`
	isSyncError := regexp.MustCompile(ownMessage + `Error syncing pod, skipping` + thenError +
		`failed to \\"CreatePodSandbox`)
	failed := regexp.MustCompile(`"CreatePodSandbox" for "([^"_]+)_([^"(]+)\(([\w-]+)\)" with CreatePodSandboxError: ` +
		`"(?:Failed to create sandbox for pod "[^"]*": )?(?:rpc error: code = \w+ desc = )?(.*?)(?:""(?: pod=|,"|}|$)|$)`)
	sandboxID := regexp.MustCompile(`(sandbox|container) "[0-9a-f]{64}"`)
	rejected := regexp.MustCompile(ownMessage + `Unable to authenticate the request due to an error` + thenError +
		`\[?(verifying certificate .*?AKID=([0-9A-F:]*) failed: x509: [^"]*unknown authority)`)
	isError := regexp.MustCompile(`^E\d{4} |^\{"ts".*"err":`)
	refused := regexp.MustCompile(ownMessage + "(?:" + NotRegistered + "|" + leaseFailed + ")")
	for _, line := range lines {
		if isError.MatchString(line.Text) {
			log.Errors = append(log.Errors, LogEntry{Time: line.Time, Text: redact.Quote(line.Text)})
			if log.LastRefused.IsZero() && refused.MatchString(line.Text) {
				log.LastRefused = line.Time
			}
		}
		switch {
		case strings.Contains(line.Text, "CreatePodSandboxError") && isSyncError.MatchString(line.Text):
			if match := failed.FindStringSubmatch(escapes.ReplaceAllStringFunc(line.Text, unescape)); match != nil {
				text := redact.Quote(sandboxID.ReplaceAllString(match[4], "$1"))
				log.addFailure(SandboxFailure{match[2], match[1], match[3], line.Time, line.Time, text})
			}
		case strings.Contains(line.Text, "Unable to authenticate the request"):
			if match := rejected.FindStringSubmatch(line.Text); match != nil {
				keyID, _ := hex.DecodeString(strings.ReplaceAll(match[2], ":", ""))
				log.addRejection(Rejection{string(keyID), redact.Quote(match[1])})
			}
		case strings.Contains(line.Text, registered):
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
