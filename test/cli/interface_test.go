package cli

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/probe"
)

// recorded returns the entries of one kind in testdata/interface.txt.
func recorded(t *testing.T, kind string) []string {
	return matches(t, "test/cli/testdata/interface.txt", `(?m)^`+kind+` (.+)$`)
}

// wantRecorded fails if the program has lost a recorded name, or has one that is not recorded.
func wantRecorded(t *testing.T, kind string, current []string) {
	t.Helper()
	promised := recorded(t, kind)
	for _, name := range promised {
		if !slices.Contains(current, name) {
			t.Errorf("the %s %s is promised to users, and is gone", kind, name)
		}
	}
	for _, name := range current {
		if !slices.Contains(promised, name) {
			t.Errorf("add this line to testdata/interface.txt:\n%s %s", kind, name)
		}
	}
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
	n.Server.CertificateAuthorityData, n.Server.InsecureSkipTLSVerify = nil, true
	n.WriteKubeconfig()
	s.Logs("InsecureServer")
	s.Becomes(probe.Ready)
	var metrics []string
	for _, m := range regexp.MustCompile(`# TYPE (kubelet_ready_.+)`).FindAllStringSubmatch(s.Answers("/metrics", 200), -1) {
		metrics = append(metrics, m[1])
	}
	wantRecorded(t, "metric", metrics)
}

func TestRecordedFieldsAndReasonsExist(t *testing.T) {
	fields := map[string]bool{}
	addFields(fields, "", reflect.TypeFor[probe.Report]())
	wantRecorded(t, "field", slices.Sorted(maps.Keys(fields)))
	wantRecorded(t, "reason", matches(t, "probe/reason.go", `Reason += "(\w+)"`))
	wantRecorded(t, "bootstrap-state", matches(t, "probe/reason.go", `BootstrapState += "(\w+)"`))
}

// addFields adds the dotted JSON names within a type.
func addFields(fields map[string]bool, prefix string, of reflect.Type) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice:
		addFields(fields, prefix, of.Elem())
	case reflect.Struct:
		for field := range of.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields[prefix+name] = true
				addFields(fields, prefix+name+".", field.Type)
			}
		}
	}
}
