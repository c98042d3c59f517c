package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// programTimeout bounds each run of systemctl or journalctl.
const programTimeout = 5 * time.Second

// HasSystemd reports whether systemd is the service manager. It is false in a container, even one that shares the
// host's processes.
func (m Machine) HasSystemd() bool {
	_, err := os.Stat(m.Path("/run/systemd/system"))
	return err == nil
}

// run runs one of systemd's programs. Its output is empty if the machine has no such program. Neither $PATH nor any
// other variable of the caller's chooses what answers.
func (m Machine) run(ctx context.Context, stdout io.Writer, program string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	setting := ProgramSetting{Env: []string{"LC_ALL=C.UTF-8"}, Stdout: stdout}
	for _, dir := range []string{"/usr/bin", "/bin", "/run/current-system/sw/bin"} { // The last is NixOS's.
		switch output, err := RunProgram(ctx, setting, m.Path(dir, program), args...); {
		case err == nil:
			return nil
		case !output.LastError.IsEmpty():
			return fmt.Errorf("%s %w: %s", program, err, output.LastError)
		case !errors.Is(err, ErrProgramNotFound):
			return fmt.Errorf("%s %w", program, err)
		}
	}
	return nil
}

// Unit holds a service's properties. A property may come more than once.
type Unit map[string][]string

// Unit asks systemd about a service.
func (m Machine) Unit(ctx context.Context, name string) (Unit, error) {
	const properties = "LoadState,ActiveState,SubState,Result,ConditionResult,ConditionTimestampMonotonic,NRestarts," +
		"ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic," +
		"MainPID,ExecMainStatus,ExecStart,ExecStartPost,WorkingDirectory,FragmentPath,DropInPaths,UnitFileState," +
		"Transient,Environment,EnvironmentFiles,EnvironmentFile"
	var text cappedBuffer
	if err := m.run(ctx, &text, "systemctl", "show", "--property="+properties, "--", name); err != nil {
		return Unit{}, err
	}
	return parseUnit(string(text))
}

func parseUnit(text string) (Unit, error) {
	u := Unit{}
	for line := range strings.Lines(text) {
		property, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		u[property] = append(u[property], value)
	}
	if text != "" && u.Get("LoadState") == "" {
		return Unit{}, errors.New("systemctl did not print the unit's state")
	}
	return u, nil
}

// Get returns the first value of a property, or "".
func (u Unit) Get(property string) string {
	if values := u[property]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// Number returns the value of a numeric property, or zero.
func (u Unit) Number(property string) int {
	n, _ := strconv.Atoi(u.Get(property))
	return n
}

// WorkingDirectory returns the unit's directory, without the mark that lets it be missing.
func (u Unit) WorkingDirectory() string {
	return cmp.Or(strings.TrimLeft(u.Get("WorkingDirectory"), "-!"), "/")
}

// CommandLine returns ExecStart= as systemctl shows it: with its variables, and with no quotes around its words.
func (u Unit) CommandLine() string {
	_, line, _ := strings.Cut(u.Get("ExecStart"), " ; argv[]=")
	line, _, _ = strings.Cut(line, " ; ignore_errors=")
	return line
}

// files returns the unit's own file, and then its drop-ins.
func (u Unit) files() []string {
	return slices.Concat(u["FragmentPath"], splitWords(u.Get("DropInPaths")))
}

// FileThatSets returns the last of the unit's files that has the setting outside a comment. The setting must be in
// lower case, and matches any case.
func (m Machine) FileThatSets(u Unit, setting string) (found string) {
	for _, file := range append(u.files(), m.environmentFiles(u)...) {
		text, _ := m.ReadFile(file)
		for line := range strings.Lines(strings.ToLower(text)) {
			if code, _, _ := strings.Cut(line, "#"); strings.Contains(code, setting) {
				found = file
			}
		}
	}
	return found
}

// FileThatOverrides returns the last of the unit's files that replaces the command or the variable in which an earlier
// one gives a flag.
func (m Machine) FileThatOverrides(u Unit, flag string) (found string) {
	// A setting is ExecStart or a variable, and never Environment, which holds the variables.
	setting := regexp.MustCompile(`^\s*(?:Environment\s*=\s*["']?)?(\w+)\s*=`)
	var holders []string
	usesHolder := func(line string) bool {
		return strings.Contains(line, "$"+holders[0]) || strings.Contains(line, "${"+holders[0])
	}
	for _, file := range append(u.files(), m.environmentFiles(u)...) {
		text, _ := m.ReadFile(file)
		for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
			switch match := setting.FindStringSubmatch(line); {
			case match == nil:
			case strings.Contains(line, flag):
				holders, found = []string{match[1], "ExecStart"}, ""
			case slices.Contains(holders, match[1]) && !usesHolder(line):
				found = file
			case match[1] == "ExecStart" && found == file: // The file has cleared the command, and sets a good one.
				found = ""
			}
		}
	}
	return found
}
