package kubelet

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// ErrNoLog is for a kubelet that logs to another place than is usual for it.
var ErrNoLog = errors.New("it is not in the usual place")

// recentLines returns what the running kubelet has logged within that time, newest first.
func (k *Kubelet) recentLines(ctx context.Context, m host.Machine, within time.Duration) ([]host.LogLine, error) {
	s := k.Supervisor()
	if k.PID == 0 {
		return nil, ErrNoLog
	}
	if s == nil || s.HoldsKubelet {
		return m.RecentLines(ctx, k.PID, within, nil)
	}
	process, err := m.Process(k.PID)
	if file := s.Kubelet.LogFile; err != nil || (file != "" && time.Since(m.Changed(file)) > process.Age+time.Minute) {
		return nil, ErrNoLog
	}
	return ChildLog(ctx, m, s.Kubelet, process.Parent, min(within, process.Age+time.Second))
}

// ChildLog returns what a program has logged within that time, newest first, where the process supervisor runs it.
func ChildLog(ctx context.Context, m host.Machine, child distro.Child, supervisor int, within time.Duration,
) ([]host.LogLine, error) {
	if child.LogFile != "" {
		return recentInFile(m, child.LogFile, within)
	}
	quoted := regexp.MustCompile(child.Quoted)
	return m.RecentLines(ctx, supervisor, within, func(text string) (line string) {
		if match := quoted.FindStringSubmatch(text); match != nil {
			line, _ = strconv.Unquote(match[1])
		}
		return line
	})
}

// recentInFile dates each line by its distance from the last one, since klog writes neither a year nor a time zone.
func recentInFile(m host.Machine, file string, within time.Duration) (lines []host.LogLine, _ error) {
	const size = 4 << 20
	changed := m.Changed(file)
	texts, isCut, err := m.Tail(file, size)
	var last time.Time
	at := changed
	for _, text := range slices.Backward(texts) {
		if stamp, hasStamp := stampOf(text); hasStamp {
			if last.IsZero() {
				last = stamp
			} else if stamp.Sub(last) > 24*time.Hour {
				stamp = stamp.AddDate(-1, 0, 0)
			}
			at = changed.Add(stamp.Sub(last))
		}
		if time.Since(at) > within {
			return lines, err
		}
		lines = append(lines, host.LogLine{Time: at, Text: text})
	}
	if isCut {
		err = host.ErrTooMuchOutput
	}
	return lines, err
}

// stampOf reads the time of a line in klog's text format or in JSON.
func stampOf(line string) (time.Time, bool) {
	const klogTime, jsonStart, jsonDigits = "0102 15:04:05.000000", `{"ts":`, 13
	if len(line) <= len(klogTime) {
		return time.Time{}, false
	}
	if line[:len(jsonStart)] == jsonStart {
		milliseconds, err := strconv.ParseInt(line[len(jsonStart):][:jsonDigits], 10, 64)
		return time.UnixMilli(milliseconds), err == nil
	}
	stamp, err := time.Parse("2006"+klogTime, strconv.Itoa(time.Now().Year())+line[1:1+len(klogTime)])
	return stamp, err == nil
}
