package host

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxEnvironment bounds a unit's environment files, all together. A real one has a few hundred bytes.
const maxEnvironment = 128 << 10

// UnitEnvironment returns the variables that the unit sets. Its files win over its Environment= lines, and a later file
// over an earlier one. A file that cannot be read sets nothing.
func (m Machine) UnitEnvironment(u Unit) (map[string]string, error) {
	variables := map[string]string{}
	for _, setting := range m.settings(u) {
		name, value, _ := strings.Cut(setting, "=")
		variables[name] = value
	}
	var size int
	for _, file := range m.environmentFiles(u) {
		text, _ := m.ReadFile(file)
		if size += len(text); size > maxEnvironment {
			return nil, fmt.Errorf("%s takes the environment files past the limit of %d KiB", file, maxEnvironment>>10)
		}
		maps.Copy(variables, parseEnvironmentFile(text))
	}
	return variables, nil
}

// settings returns the NAME=value words of the unit's Environment= lines.
func (m Machine) settings(u Unit) (settings []string) {
	// systemd 219 shows a space within a setting as \x20.
	settings = splitWords(strings.ReplaceAll(u.Get("Environment"), `\x20`, `\ `))
	if !slices.Contains(settings, "[unprintable]") {
		return settings
	}
	// systemd 234 to 245 do not show such a setting at all, so it is read from the unit's files.
	line := regexp.MustCompile(`(?m)^[ \t]*Environment[ \t]*=(.*)`)
	var inFiles []string
	for _, file := range u.files() {
		text, _ := m.ReadFile(file)
		text = strings.ReplaceAll(text[:min(len(text), maxEnvironment)], "\\\n", " ")
		for _, match := range line.FindAllStringSubmatch(text, -1) {
			words := splitWords(match[1])
			if len(words) == 0 {
				inFiles = nil // An empty line drops the earlier ones.
			}
			inFiles = append(inFiles, words...)
		}
	}
	// What systemd does show wins, since it has its specifiers filled in.
	return append(inFiles, settings...)
}

func (m Machine) environmentFiles(u Unit) (files []string) {
	// The property's name is in the singular up to systemd 237.
	for _, entry := range slices.Concat(u["EnvironmentFiles"], u["EnvironmentFile"]) {
		pattern, _, _ := strings.Cut(entry, " (ignore_errors=")
		files = append(files, m.Glob(pattern)...)
	}
	return files
}
