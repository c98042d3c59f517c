package cli

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

const interfaceFile = "test/cli/testdata/interface.txt"

// recorded returns the entries of one kind in that file.
func recorded(t *testing.T, kind string) []string {
	return matches(t, interfaceFile, `(?m)^`+kind+` (.+)$`)
}

// wantRecorded fails if the program has lost a recorded name, or has one that is not recorded. With -update, it records
// the new ones.
func wantRecorded(t *testing.T, kind string, current []string) {
	t.Helper()
	promised := recorded(t, kind)
	for _, name := range promised {
		if !slices.Contains(current, name) {
			t.Errorf("the %s %s is promised to users, and is gone", kind, name)
		}
	}
	for _, name := range current {
		switch {
		case slices.Contains(promised, name):
		case *update:
			promised = append(promised, name)
			text := fileText(t, interfaceFile) + kind + " " + name + "\n"
			fixture.Must(t, os.WriteFile(filepath.Join(repository, interfaceFile), []byte(text), 0o644))
		default:
			t.Errorf("the %s %s is new: if it is meant to be kept for ever, run go test ./test/cli -update", kind, name)
		}
	}
}

func TestRecordedCommandsExist(t *testing.T) {
	t.Parallel()
	for _, command := range recorded(t, "command") {
		typed(t, command+" --help").Exits(0)
	}
	typed(t, "no-such-command --help").Exits(2)
}

func TestRecordedFlagsAreAccepted(t *testing.T) {
	t.Parallel()
	for _, entry := range recorded(t, "flag") {
		commands, flag, _ := strings.Cut(entry, " ")
		for command := range strings.SplitSeq(commands, ",") {
			typed(t, command+" "+flag+" --help").Exits(0)
		}
	}
	typed(t, "check --no-such-flag --help").Exits(2)
}

func TestRecordedRoutesAndMetricsAreServed(t *testing.T) {
	t.Parallel()
	n, _, s := readySidecar(t)
	for _, route := range recorded(t, "route") {
		s.Answers(route, 200)
	}
	n.InstallServing(n.Good())
	n.Rotate(n.Dated(-100*time.Hour, time.Hour))
	s.Logs("RenewalOverdue")
	s.Becomes(probe.Ready)
	var metrics []string
	page := s.Answers("/metrics", 200)
	for _, m := range regexp.MustCompile(`# TYPE (kubelet_ready_.+)`).FindAllStringSubmatch(page, -1) {
		metrics = append(metrics, m[1])
	}
	wantRecorded(t, "metric", metrics)
}

func TestRecordedFieldsAndReasonsExist(t *testing.T) {
	fields := map[string]bool{}
	addFields(fields, "", reflect.TypeFor[probe.Report]())
	// A report lists its checks without their steps.
	maps.DeleteFunc(fields, func(name string, _ bool) bool { return strings.HasPrefix(name, "checks.steps") })
	wantRecorded(t, "field", slices.Sorted(maps.Keys(fields)))
	clear(fields)
	addFields(fields, "", reflect.TypeFor[fleet.Report]())
	wantRecorded(t, "nodes-field", slices.Sorted(maps.Keys(fields)))
	var reasons, states []string
	for _, group := range report.Table {
		for _, row := range group.Rows {
			if group.Name == "bootstrap" {
				states = append(states, string(row.Name))
			} else {
				reasons = append(reasons, string(row.Name))
			}
		}
	}
	wantRecorded(t, "reason", reasons)
	wantRecorded(t, "bootstrap-state", states)
	wantRecorded(t, "verdict", matches(t, "internal/report/result.go", `Verdict += "(\w+)"`))
}

func TestRecordedFilesAreShipped(t *testing.T) {
	for _, file := range recorded(t, "file") {
		if _, err := os.Stat(filepath.Join(repository, file)); err != nil {
			t.Error(err)
		}
	}
}

// The program is in a module of its own, as a user's is, so it can import nothing that is internal.
func TestRecordedGoCodeCompiles(t *testing.T) {
	t.Parallel()
	const module = "github.com/kubelet-ready/kubelet-ready"
	source := fmt.Sprintf(`package main
import ("context"; "fmt"; "time"; "%s/probe")
func main() {}
func documented(ctx context.Context) error {
%s
return nil
}
var report probe.Report
`, module, matches(t, "docs/commands.md", "(?s)```go\n(.*?)```")[0])
	source += "var _ = " + strings.Join(recorded(t, "go"), "\nvar _ = ")
	dir := t.TempDir()
	top, err := filepath.Abs(repository)
	fixture.Must(t, err)
	for name, text := range map[string]string{
		"main.go": source,
		"go.mod":  "module user\ngo 1.26.0\n",
		"go.work": fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", top),
	} {
		fixture.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	vet := program.Command(t, "go", "vet", ".")
	vet.Dir, vet.Env = dir, append(os.Environ(), "GOFLAGS=")
	if err := vet.Run(); err != nil {
		t.Errorf("%v: %s", err, &vet.Log)
	}
}

// addFields adds the dotted JSON names within a type.
func addFields(fields map[string]bool, prefix string, of reflect.Type) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice:
		addFields(fields, prefix, of.Elem())
	case reflect.Struct:
		for field := range of.Fields() {
			if field.Anonymous {
				addFields(fields, prefix, field.Type)
			}
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				fields[prefix+name] = true
				addFields(fields, prefix+name+".", field.Type)
			}
		}
	}
}
