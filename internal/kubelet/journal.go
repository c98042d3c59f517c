package kubelet

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

const (
	// registered is what a kubelet logs once its Node exists, whether or not it has made that Node itself.
	registered = "Successfully registered node"
	// NotRegistered begins the error of a kubelet that fails to make its Node.
	NotRegistered = "Unable to register node"
	leaseFailed   = `Failed to (ensure|update) lease`
	// cannotStart is systemd's.
	cannotStart = `: Failed (at step|to load environment)`
)

// ExitError returns the line of the journal that says why the kubelet's last run failed, if there is one.
func (d *Details) ExitError(ctx context.Context, m host.Machine) (redact.Text, error) {
	if !d.lastExit.IsZero() {
		lines, err := d.lastWords(ctx, m)
		return redact.Quote(exitError(lines, d.Unit)), err
	}
	// systemd can know of an exit before the journal has that run's lines. An earlier run's error stands in for them
	// only in a crash loop. A start begins with the test of the unit's conditions, even if it has none.
	var started time.Duration
	if d.State != CrashLooping {
		started = time.Duration(d.unit.Number("ConditionTimestampMonotonic")) * time.Microsecond
	}
	lines, err := m.JournalSince(ctx, "--unit="+d.Unit, started)
	run := lastFailedRun(lines, d.Unit)
	if d.Supervisor() != nil {
		return redact.Quote(cmp.Or(SupervisorError(run), lastMatch(run, regexp.MustCompile(cannotStart)))), err
	}
	line := exitError(run, d.Unit)
	if strings.Contains(line, "CSINode") { // A kubelet gives up on that object when it has no Node to own it.
		line = cmp.Or(registrationError(run), line)
	}
	return redact.Quote(line), err
}

func exitError(lines []string, unit string) string {
	// After a kill, or a signal on which Go prints its goroutines, the last error in the log is not the cause.
	killed := regexp.MustCompile(`^` + regexp.QuoteMeta(unit) + `: (Main process exited, code=(killed|dumped)|` +
		`Failed with result '(watchdog|oom-kill|timeout)')|^SIG(ABRT|QUIT): |^(gs|fault) +0x`)
	if slices.ContainsFunc(lines, killed.MatchString) {
		return ""
	}
	const fatal = `^([EF]\d{4} |panic: |fatal error: |Error: |\{"ts".*"err":)|` + cannotStart
	if line := lastMatch(lines, regexp.MustCompile(fatal)); line != "" {
		return line
	}
	if slices.ContainsFunc(lines, regexp.MustCompile(`^goroutine \d+ `).MatchString) {
		return "" // The line that began this dump is too far back to have been read.
	}
	// A start-up script may have failed, so take the last line that is neither systemd's nor the hook's.
	others := regexp.MustCompile(`^(` + regexp.QuoteMeta(unit) + `: |(Start|Stopp)(ed|ing) |Failed to start |` +
		`time=|\{"time")`)
	for _, line := range slices.Backward(lines) {
		if !others.MatchString(line) {
			return line
		}
	}
	return ""
}

// SupervisorError returns a supervisor's own last error. It also takes a line that is no error by its level, since k3s
// reports what it waits for as information.
func SupervisorError(lines []string) string {
	failed := regexp.MustCompile(`^Error: |^panic: |^(time="[^"]*" )?level=(error|fatal|info msg="?Waiting ` +
		`(to retrieve agent configuration|for containerd startup))`)
	return regexp.MustCompile(`^time="[^"]*" level=\w+ (msg=)?`).ReplaceAllString(lastMatch(lines, failed), "")
}

// lastFailedRun cuts lines down to the last run that systemd saw fail, with its line that says so.
func lastFailedRun(lines []string, unit string) []string {
	end, found := len(lines), false
	for i, line := range slices.Backward(lines) {
		failed := strings.HasPrefix(line, unit+": Failed with result")
		if failed && !found {
			end, found = i+1, true
		} else if found && (failed || strings.HasPrefix(line, unit+": Deactivated")) {
			return lines[i+1 : end]
		}
	}
	return lines[:end]
}

// RegistrationError returns the running kubelet's last error about its Node, unless it has registered since.
func (k *Kubelet) RegistrationError(ctx context.Context, m host.Machine) (redact.Text, error) {
	lines, err := k.processLog(ctx, m)
	return redact.Quote(registrationError(lines)), err
}

// LeaseError returns the running kubelet's last error about its Lease.
func (k *Kubelet) LeaseError(ctx context.Context, m host.Machine) (redact.Text, error) {
	lines, err := k.processLog(ctx, m)
	return redact.Quote(lastMatch(lines, regexp.MustCompile(leaseFailed))), err
}

// processLog returns the running kubelet's last lines, oldest first.
func (k *Kubelet) processLog(ctx context.Context, m host.Machine) (texts []string, _ error) {
	switch {
	case k.PID == 0:
		return nil, nil
	case k.Supervisor() == nil:
		return m.Journal(ctx, "_PID="+strconv.Itoa(k.PID))
	}
	lines, err := k.recentLines(ctx, m, recent)
	for _, line := range slices.Backward(lines) {
		texts = append(texts, line.Text)
	}
	if errors.Is(err, ErrNoLog) || errors.Is(err, host.ErrTooMuchOutput) {
		return texts, nil // These are all the last lines that there are to be had.
	}
	return texts, err
}

func registrationError(lines []string) string {
	last := lastMatch(lines, regexp.MustCompile(NotRegistered+"|"+registered))
	if strings.Contains(last, NotRegistered) {
		return last
	}
	return ""
}

// lastMatch returns the last line that matches, without klog's header. A value of many lines is joined.
func lastMatch(lines []string, pattern *regexp.Regexp) string {
	for i, line := range slices.Backward(lines) {
		if !pattern.MatchString(line) {
			continue
		}
		if strings.HasSuffix(line, "=<") {
			endsValue := func(next string) bool { return strings.HasPrefix(strings.TrimSpace(next), ">") }
			end := i + max(slices.IndexFunc(lines[i:], endsValue), 0)
			joined := strings.Join(lines[i:end+1], " ")
			line = strings.Join(strings.Fields(joined), " ")
		}
		return regexp.MustCompile(`^[IWEF]\d{4} [^\]]*\] `).ReplaceAllString(line, "")
	}
	return ""
}
