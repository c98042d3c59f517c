package advice

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func declared(t *testing.T, path, pattern string) (problems []Problem) {
	source, err := os.ReadFile(path)
	fixture.Must(t, err)
	for _, m := range regexp.MustCompile(pattern).FindAllSubmatch(source, -1) {
		problems = append(problems, Problem(m[1]))
	}
	if len(problems) == 0 {
		t.Fatalf("%s has no %s", path, pattern)
	}
	return problems
}

// nodes returns facts of many kinds, with awkward names.
func nodes() []Facts {
	const link = "/var/lib/it's here/kubelet-client-current.pem"
	all := []Facts{{Distribution: distro.At("")}}
	for _, known := range distro.Known {
		d := distro.At(known.Kubeconfig)
		all = append(all,
			Facts{Distribution: d, Kubeconfig: d.Kubeconfig, Link: link},
			Facts{Distribution: d, Kubeconfig: d.Kubeconfig, Link: link, HasCertificate: true, UsesLink: true, NodeName: "a b"},
			Facts{Distribution: d, Kubeconfig: d.Kubeconfig, Link: link, HasCertificate: true, UsesLink: true, Spare: link + ".old"},
			Facts{Distribution: d, Kubeconfig: d.Kubeconfig, Link: link, HasCertificate: true, LinkWorks: true, Bootstrap: "/b (1)"},
		)
	}
	return all
}

func TestEveryReasonHasAdviceOfItsOwn(t *testing.T) {
	problems := append(declared(t, "../../probe/reason.go", `Reason += "(\w+)"`), declared(t, "problems.go", `Problem += "(\w+)"`)...)
	commands := map[string]bool{}
	for _, problem := range problems {
		for _, facts := range nodes() {
			steps := For(problem, facts)
			if (len(steps) == 0) != (problem == "Ready") {
				t.Fatalf("%s has %d steps on %+v", problem, len(steps), facts)
			}
			for _, step := range steps {
				if step.Text == "" || step.On == "" {
					t.Errorf("%s: %+v", problem, step)
				}
				commands[step.Command] = true
			}
		}
	}
	for command := range commands {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", command).CombinedOutput(); err != nil {
			t.Errorf("a shell cannot read %q: %s", command, out)
		}
	}
}

func TestUnknownProblemGetsNoRepair(t *testing.T) {
	for _, facts := range nodes() {
		if steps := For("NewReason", facts); steps != nil {
			t.Errorf("got %+v", steps)
		}
	}
}
