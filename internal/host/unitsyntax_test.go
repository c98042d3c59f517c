package host

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestExpand(t *testing.T) {
	variables := map[string]string{"ARGS": `--a "b c"`, "DIR": "/my dir", "EMPTY": ""}
	got := Expand([]string{"$ARGS", "--dir=${DIR}/pki", "$EMPTY", "$$DIR", "$UNSET"}, variables)
	if want := []string{"--a", "b c", "--dir=/my dir/pki", "$DIR", "$UNSET"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestLaterFilesOfAUnitWin(t *testing.T) {
	m := machineWith(t, map[string]string{
		"/unit":    "[Service]\nEnvironment=\"ARGS=--kubeconfig=/k\"\nExecStart=/kubelet $ARGS\n",
		"/10.conf": "[Service]\n# Environment=HTTPS_PROXY=old\nExecStart=\nExecStart=/kubelet --v=2\n",
		"/default": "# A comment\nA = 'from a' \"file\"\nhttps_proxy=two \\\nlines\n",
	})
	u, err := parseUnit("LoadState=loaded\nFragmentPath=/unit\nDropInPaths=/10.conf\nEnvironment=A=unit \"B=x y\"\n" +
		"EnvironmentFiles=/default (ignore_errors=no)\nEnvironmentFiles=/missing (ignore_errors=yes)\n")
	fixture.Must(t, err)
	got, err := m.UnitEnvironment(u)
	if want := map[string]string{"A": "from afile", "B": "x y", "https_proxy": "two lines"}; !maps.Equal(got, want) {
		t.Errorf("got %q and %v", got, err)
	}
	if sets, overrides := m.FileThatSets(u, "https_proxy="), m.FileThatOverrides(u, "--kubeconfig"); sets != "/default" ||
		overrides != "/10.conf" {
		t.Errorf("the proxy is set in %q, and the flag is lost in %q", sets, overrides)
	}
}

// Any text can be parsed, and any value comes back from the quotes of a unit and of an environment file.
func FuzzUnitSyntax(f *testing.F) {
	for _, seed := range []string{"", `--a="b c" 'd`, "A=1\nB='2\n3'\\\n", `\`, "$A ${B} $$ `x`",
		"ExecStart={ ; argv[]=a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, _ := parseUnit("LoadState=loaded\n" + text)
		Expand(splitWords(u.CommandLine()+text), parseEnvironmentFile(text))
		if !utf8.ValidString(text) {
			return
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
		if got := splitWords(quoted + " next"); !slices.Equal(got, []string{text, "next"}) {
			t.Errorf("the words are %q", got)
		}
		if got := parseEnvironmentFile("A=" + quoted + "\nB=next\n"); got["A"] != text || got["B"] != "next" {
			t.Errorf("the variables are %q", got)
		}
	})
}
