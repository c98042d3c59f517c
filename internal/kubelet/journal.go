package kubelet

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// journal returns the newest lines of this boot that match, oldest first.
func (m machine) journal(ctx context.Context, match string) []string {
	text := m.run(ctx, "journalctl", "--boot", "--quiet", "--no-pager", "--output=cat", "--lines=400", match)
	return strings.Split(strings.TrimSpace(text), "\n")
}

// lastWords returns the line that says why the unit's last run failed.
func (m machine) lastWords(ctx context.Context, unit string) string {
	lines := lastFailedRun(m.journal(ctx, "--unit="+unit), unit)
	// After a kill, the last error in the log is not the cause.
	if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, unit+": Main process exited, code=killed") }) {
		return ""
	}
	fatal := regexp.MustCompile(`^([EF]\d{4} |panic: |fatal error: |Error: |\{"ts".*"err":)|: Failed (at step|to load environment)`)
	if line := lastMatch(lines, fatal); line != "" {
		return line
	}
	// A script's own words, then: neither systemd's nor those of the hook.
	others := regexp.MustCompile(`^(` + regexp.QuoteMeta(unit) + `: |(Start|Stopp)(ed|ing) |Failed to start |time=|\{"time")`)
	for _, line := range slices.Backward(lines) {
		if !others.MatchString(line) {
			return line
		}
	}
	return ""
}

// lastFailedRun cuts lines down to the last run that systemd saw fail.
func lastFailedRun(lines []string, unit string) []string {
	end := len(lines)
	for i, line := range slices.Backward(lines) {
		failed := strings.HasPrefix(line, unit+": Failed with result")
		if failed && end == len(lines) {
			end = i
		} else if end < len(lines) && (failed || strings.HasPrefix(line, unit+": Deactivated")) {
			return lines[i+1 : end]
		}
	}
	return lines[:end]
}

// LastFailure is LastError for a kubelet that has been restarted since.
func (d *Details) LastFailure(ctx context.Context) string { return thisMachine.lastWords(ctx, d.Unit) }

// RegistrationError returns the running kubelet's last word on why it cannot register.
func (d *Details) RegistrationError(ctx context.Context) string { return registrationError(d.log(ctx)) }

// LeaseError returns the running kubelet's last error about its Lease.
func (d *Details) LeaseError(ctx context.Context) string {
	return lastMatch(d.log(ctx), regexp.MustCompile(`Failed to (ensure|update) lease`))
}

func (d *Details) log(ctx context.Context) []string {
	if d.PID == 0 {
		return nil
	}
	return thisMachine.journal(ctx, "_PID="+strconv.Itoa(d.PID))
}

func registrationError(lines []string) string {
	const failed = "Unable to register node"
	if last := lastMatch(lines, regexp.MustCompile(failed+`|Successfully registered node`)); strings.Contains(last, failed) {
		return last
	}
	return ""
}

// lastMatch leaves out klog's header, and joins a value that klog has spread over lines.
func lastMatch(lines []string, pattern *regexp.Regexp) string {
	for i, line := range slices.Backward(lines) {
		if !pattern.MatchString(line) {
			continue
		}
		if strings.HasSuffix(line, "=<") {
			end := slices.IndexFunc(lines[i:], func(next string) bool { return strings.HasPrefix(strings.TrimSpace(next), ">") })
			line = strings.Join(strings.Fields(strings.Join(lines[i:i+max(end, 0)+1], " ")), " ")
		}
		return regexp.MustCompile(`^[IWEF]\d{4} [^\]]*\] `).ReplaceAllString(line, "")
	}
	return ""
}
