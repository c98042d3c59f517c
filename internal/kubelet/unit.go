package kubelet

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

const usualUnit = "kubelet.service"

// fromSystemd returns the main process of kubelet.service, which may have left
// its cgroup, or else the kubelet that the unit starts next.
func fromSystemd(ctx context.Context, m host.Machine) (*Kubelet, error) {
	u, err := m.Unit(ctx, usualUnit)
	if loaded := u.Get("LoadState"); loaded == "" || loaded == "not-found" {
		return nil, err
	}
	if k := fromProcess(ctx, m, usualUnit, u.Number("MainPID")); k != nil {
		return k, nil
	}
	return &Kubelet{Unit: usualUnit, State: stateOf(u), Flags: nextFlags(m, u)}, nil
}

// IsUninstalled reports whether systemd has no kubelet.service, and no kubelet runs in any other way.
func IsUninstalled(ctx context.Context, m host.Machine) bool {
	if !m.HasSystemd() {
		return false
	}
	u, _ := m.Unit(ctx, usualUnit)
	return u.Get("LoadState") == "not-found" && len(kubeletsAnywhere(m)) == 0
}

func stateOf(u host.Unit) State {
	switch {
	case u.Number("MainPID") != 0:
		return Running
	case isRestarting(u) && u.Number("NRestarts") > 0 && lastRunTime(u) < longestCrash:
		return CrashLooping
	}
	return Stopped
}

// longestCrash is how long a kubelet can run before it gives up on a fault that was there from its start.
const longestCrash = 10 * time.Minute

func isRestarting(u host.Unit) bool {
	isActivating := u.Get("ActiveState") == "activating"
	return u.Get("SubState") == "auto-restart" || (isActivating && u.Number("NRestarts") > 0)
}

func lastRunTime(u host.Unit) time.Duration {
	start, exit := u.Number("ExecMainStartTimestampMonotonic"), u.Number("ExecMainExitTimestampMonotonic")
	return time.Duration(exit-start) * time.Microsecond
}

// nextFlags returns the flags with which the unit will start the kubelet.
func nextFlags(m host.Machine, u host.Unit) Flags {
	variables, err := m.UnitEnvironment(u)
	if err != nil {
		return Flags{}
	}
	command := host.Expand(execStart(u), variables)
	// The kubelet may come after a program that runs it, such as nsenter.
	start := slices.IndexFunc(command, isKubeletProgram)
	if start < 0 || slices.ContainsFunc(command[:start], runsScript) { // Only a shell could tell what a script does.
		return Flags{}
	}
	flags, ok := parseFlags(command[start+1:], u.WorkingDirectory)
	if !ok || flags.holdVariable() {
		return Flags{}
	}
	return flags
}

// runsScript reports whether a word of a command is a shell, or the flag that gives a shell its script.
func runsScript(word string) bool {
	return regexp.MustCompile(`(^|/)(a|ba|da|k|z)?sh$|^-[a-z]*c[a-z]*$`).MatchString(word)
}

// execStart returns the words of ExecStart=, with their variables still in them.
//
// systemctl joins the words with spaces and does not quote them. The kubelet
// takes nothing but flags, so a word that follows a flag's value is part of it.
func execStart(u host.Unit) (words []string) {
	var inValue, wantsValue, afterKubelet bool
	for word := range strings.SplitSeq(u.CommandLine(), " ") {
		switch isFlag := strings.HasPrefix(word, "-"); {
		case isFlag:
			inValue, wantsValue = strings.Contains(word, "="), !strings.Contains(word, "=")
		case strings.HasPrefix(word, "$") || !afterKubelet:
			inValue, wantsValue = false, false
		case inValue:
			words[len(words)-1] += " " + word
			continue
		case wantsValue:
			inValue, wantsValue = true, false
		}
		afterKubelet = afterKubelet || isKubeletProgram(word)
		words = append(words, word)
	}
	return words
}
