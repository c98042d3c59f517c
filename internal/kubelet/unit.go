package kubelet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/subprocess"
)

const (
	usualUnit = "kubelet.service"
	// askTimeout bounds each run of systemctl or journalctl.
	askTimeout = 5 * time.Second
)

// A unit holds a service's properties. A property may come more than once.
type unit map[string][]string

const properties = "LoadState,ActiveState,SubState,Result,ConditionResult,ConditionTimestampMonotonic,NRestarts,MainPID,ExecMainStatus," +
	"ExecStart,Environment,EnvironmentFiles,WorkingDirectory,FragmentPath,DropInPaths"

// show returns no properties if systemd cannot be asked.
func (m machine) show(ctx context.Context, name string) unit {
	u := unit{}
	for line := range strings.Lines(m.run(ctx, "systemctl", "show", "--property="+properties, "--", name)) {
		property, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		u[property] = append(u[property], value)
	}
	return u
}

// run runs one of systemd's programs, and returns nothing if that fails. Neither
// $PATH nor any other variable of the caller's chooses what answers.
func (m machine) run(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for _, dir := range []string{"/usr/bin", "/bin", "/run/current-system/sw/bin"} { // the last is NixOS's
		output, err := subprocess.Run(ctx, subprocess.Setting{Env: []string{"LC_ALL=C.UTF-8"}}, m.path(dir, program), args...)
		if err == nil {
			return string(output.Stdout)
		}
		if !errors.Is(err, subprocess.ErrNotFound) {
			break
		}
	}
	return ""
}

func (u unit) get(property string) string {
	if values := u[property]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (u unit) number(property string) int {
	n, _ := strconv.Atoi(u.get(property))
	return n
}

// workingDirectory drops the mark of a directory that may be missing.
func (u unit) workingDirectory() string {
	return cmp.Or(strings.TrimLeft(u.get("WorkingDirectory"), "-!"), "/")
}

// fromSystemd returns the main process of kubelet.service, which may have left
// its cgroup, or else the kubelet that the unit starts next.
func (m machine) fromSystemd(ctx context.Context) *Kubelet {
	u := m.show(ctx, usualUnit)
	if loaded := u.get("LoadState"); loaded == "" || loaded == "not-found" {
		return nil
	}
	if k := m.process(ctx, usualUnit, u.get("MainPID")); k != nil {
		return k
	}
	return &Kubelet{Unit: usualUnit, State: u.state(), Flags: m.nextFlags(u)}
}

func (u unit) state() State {
	switch {
	case u.number("MainPID") != 0:
		return Running
	case u.get("SubState") == "auto-restart", u.get("ActiveState") == "activating" && u.number("NRestarts") > 0:
		return CrashLooping
	}
	return Stopped
}

func (m machine) nextFlags(u unit) Flags {
	command := expand(u.command(), m.environment(u))
	// The kubelet may come after a program that runs it, such as nsenter.
	start := slices.IndexFunc(command, func(word string) bool { return path.Base(word) == "kubelet" })
	if start < 0 || slices.Contains(command[:start], "-c") { // only a shell could tell what a script does
		return Flags{}
	}
	if flags, ok := parseFlags(command[start+1:], u.workingDirectory); ok {
		return flags
	}
	return Flags{}
}

// command returns the words of ExecStart=, with their variables still in them.
//
// systemctl joins the words with spaces and does not quote them. The kubelet
// takes nothing but flags, so a word that follows a flag's value is part of it.
func (u unit) command() (words []string) {
	_, line, _ := strings.Cut(u.get("ExecStart"), " ; argv[]=")
	line, _, _ = strings.Cut(line, " ; ignore_errors=")
	var inValue, wantsValue, afterKubelet bool
	for word := range strings.SplitSeq(line, " ") {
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
		afterKubelet = afterKubelet || path.Base(word) == "kubelet"
		words = append(words, word)
	}
	return words
}

// environment returns the variables that the unit sets. Its files win over its
// Environment= lines, and a later file over an earlier one.
func (m machine) environment(u unit) map[string]string {
	variables := map[string]string{}
	for _, setting := range splitWords(u.get("Environment")) {
		name, value, _ := strings.Cut(setting, "=")
		variables[name] = value
	}
	for _, file := range m.environmentFiles(u) {
		maps.Copy(variables, parseEnvironmentFile(m.read(file)))
	}
	return variables
}

func (m machine) environmentFiles(u unit) (files []string) {
	for _, entry := range u["EnvironmentFiles"] {
		pattern, _, _ := strings.Cut(entry, " (ignore_errors=")
		matches, _ := filepath.Glob(m.path(pattern))
		for _, match := range matches {
			files = append(files, path.Join("/", strings.TrimPrefix(match, m.root)))
		}
	}
	return files
}

// read returns nothing for a file that cannot be read, is no regular file or is very large.
func (m machine) read(file string) string {
	reader := hostfs.NewReader(m.root)
	defer reader.Close()
	contents, _ := reader.ReadFile(hostfs.Path(file))
	return string(contents.Data)
}
