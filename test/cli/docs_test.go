package cli

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
)

// fileText takes a path from the top of the repository.
func fileText(t *testing.T, path string) string {
	data, err := os.ReadFile(filepath.Join(repository, path))
	fixture.Must(t, err)
	return string(data)
}

func matches(t *testing.T, path, pattern string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(fileText(t, path), -1) {
		found = append(found, m[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s", path, pattern)
	}
	return found
}

func TestExplainKnowsEveryReasonInTheCode(t *testing.T) {
	t.Parallel()
	for _, name := range matches(t, "probe/reasons.go", `= "(\w+)"`) {
		text := typed(t, "explain "+strings.ToLower(name)).Exits(0).Out.String()
		if !strings.HasPrefix(text, name+"\n") || strings.Count(text, "\n") < 3 || strings.ContainsAny(text, "`[|") {
			t.Errorf("got:\n%s", text)
		}
	}
}

func TestDocsNameTheWholeInterface(t *testing.T) {
	for _, tc := range []struct{ source, pattern, page, before string }{
		{"test/cli/testdata/help.txt", `(--[a-z-]+)`, "docs/commands.md", ""},
		{"probe/report.go", `json:"(\w+)`, "docs/commands.md", "`"},
		{"internal/fleet/fleet.go", `json:"(\w+)`, "docs/nodes.md", "`"},
		{interfaceFile, `metric (\w+)`, "docs/http.md", "| `"},
		{"internal/health/handler.go", `"GET (/\w+)`, "docs/http.md", "`"},
		{"internal/distro/distro.go", `"(/[^" ]*(?:conf|yaml)[^"]*)"`, "docs/distributions.md", "`"},
	} {
		page := fileText(t, tc.page)
		for _, name := range matches(t, tc.source, tc.pattern) {
			if !strings.Contains(page, tc.before+name) {
				t.Errorf("%s lacks %s", tc.page, name)
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(repository), "docs/*.md")
	fixture.Must(t, err)
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "CONTRIBUTING.md") {
		for _, m := range regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`).FindAllStringSubmatch(fileText(t, page), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			heading := `(?mi)^#+ ` + strings.ReplaceAll(m[2], "-", "[ -]") + `\??$`
			if text := fileText(t, target); m[2] != "" && !regexp.MustCompile(heading).MatchString(text) {
				t.Errorf("%s: %s has no heading %s", page, target, m[2])
			}
		}
	}
}

func TestLibraryLinksNoMetricsOrClientset(t *testing.T) {
	p := program.Command(t, "go", "list", "-deps", repository+"/probe")
	p.Env = os.Environ()
	dependencies := p.Go().Exits(0).Out.String()
	fixture.Contains(t, dependencies, "k8s.io/client-go/rest")
	for _, unwanted := range []string{"prometheus/client_", "prometheus/common", "client-go/kubernetes", "grpc"} {
		if strings.Contains(dependencies, unwanted) {
			t.Errorf("probe depends on %s", unwanted)
		}
	}
}

// sample returns the page's block of code that begins with the given text, as a test's own output would be normalized.
func sample(t *testing.T, page, start string) string {
	block := matches(t, page, "(?s)```\\w+\n("+regexp.QuoteMeta(start)+".*?)```")[0]
	return program.Normalize(strings.ReplaceAll(block, "192.0.2.1", "127.0.0.1"), "/no/root")
}

func TestSampleScreensAreWhatDoctorPrints(t *testing.T) {
	const prompt = "$ sudo kubelet-ready doctor\n"
	for _, page := range []string{"README.md", "docs/doctor.md"} {
		screen := strings.TrimPrefix(sample(t, page, prompt), prompt)
		fixture.Contains(t, fileText(t, "test/cli/testdata/doctor-screens.txt"), screen)
	}
}

// The page's sample has only some of the fields.
func TestSampleReportIsWhatCheckPrints(t *testing.T) {
	t.Parallel()
	needChroot(t)
	type shortened struct {
		Ready                      bool
		Reason, Kubeconfig, Server string
		Checks                     []struct{ Name, Status, Reason string }
	}
	m := changedMachine(t, "server down")
	printed := program.Normalize(m.start("check", "--output=json").Exits(1).Out.String(), m.Root)
	var got, want shortened
	fixture.Must(t, json.Unmarshal([]byte(printed), &got))
	fixture.Must(t, json.Unmarshal([]byte(sample(t, "docs/commands.md", "{")), &want))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("check prints\n%+v\nand the page has\n%+v", got, want)
	}
}
