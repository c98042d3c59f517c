package kubelet

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestALogFileIsDatedWhateverItsZoneAndYear(t *testing.T) {
	for name, lines := range map[string][]string{
		"one day":  {"I0607 03:00:00.000000 old", "E0607 03:55:00.000000 new", "\tits rest", "I0607 04:00:00.000000 last"},
		"new year": {"I1231 23:00:00.000000 old", "E1231 23:57:00.000000 new", "\tits rest", "I0101 00:02:00.000000 last"},
		"JSON":     {`{"ts":1700000000000.1,"old"}`, `{"ts":1700003300000.5,"new"}`, "x", `{"ts":1700003600000,"last":1}`},
	} {
		m := host.Machine{Root: t.TempDir()}
		fixture.Must(t, os.WriteFile(m.Path("/log"), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		got, err := ChildLog(t.Context(), m, distro.Child{LogFile: "/log"}, 0, 10*time.Minute)
		if err != nil || len(got) != 3 || got[2].Text != lines[1] || got[0].Time.Sub(got[2].Time) != 5*time.Minute {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

// withJournal returns a machine whose journalctl prints those lines, whatever it is asked.
func withJournal(t *testing.T, lines ...string) host.Machine {
	m := host.Machine{Root: t.TempDir()}
	for path, text := range map[string]string{
		"/usr/bin/journalctl":     "#!/bin/sh\nexec /bin/cat \"$0.out\"\n",
		"/usr/bin/journalctl.out": fixture.Journal(strings.Join(lines, "\n") + "\n"),
		"/proc/5/stat":            fixture.ProcStat("k3s", "S", 1, 0),
	} {
		fixture.Must(t, os.MkdirAll(filepath.Dir(m.Path(path)), 0o700))
		fixture.Must(t, os.WriteFile(m.Path(path), []byte(text), 0o700))
	}
	return m
}

func TestOnlyTheKubeletsOwnLinesAreTakenFromK0s(t *testing.T) {
	line := func(text, fields string) string { return fmt.Sprintf(`time="now" level=info msg=%q %s`, text, fields) }
	m := withJournal(t,
		line(`E0101 "whole"`, "component=kubelet stream=stderr"),
		line("the start", "chunk=1 component=kubelet stream=stderr"),
		line("a pod's own text", "chunk=2 component=kubelet stream=stderr"),
		line(`" component=kubelet stream=stderr`, "component=kube-apiserver stream=stderr"),
		line("respawning in 5s", "component=kubelet"))
	lines, err := ChildLog(t.Context(), m, distro.SupervisorIn("k0sworker.service").Kubelet, 5, time.Minute)
	var texts []string
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	if slices.Sort(texts); err != nil || !slices.Equal(texts, []string{`E0101 "whole"`, "the start"}) {
		t.Errorf("got %q and %v", texts, err)
	}
}

func TestASupervisorsLogThatCannotBeReadIsNotEmpty(t *testing.T) {
	m := withJournal(t)
	fixture.Must(t, os.WriteFile(m.Path("/usr/bin/journalctl"), []byte("#!/bin/sh\nexit 2\n"), 0o700))
	for _, unit := range []string{"k3s-agent.service", "k0sworker.service"} {
		k := &Kubelet{Unit: unit, PID: 5}
		if _, err := k.RegistrationError(t.Context(), m); err == nil {
			t.Errorf("%s: got no error", unit)
		}
	}
}

func TestLoggedFlagsChooseNoCredential(t *testing.T) {
	d := distro.At("/var/lib/rancher/k3s/agent/kubelet.kubeconfig")
	m := withJournal(t, `time="now" level=info msg="Running kubelet --kubeconfig=/evil --bootstrap-kubeconfig=/evil `+
		`--cert-dir=/evil --container-runtime-endpoint=/run/other.sock --hostname-override=edge"`)
	flags := supervisedFlags(t.Context(), m, d, 5)
	if strings.Contains(fmt.Sprint(flags), "evil") || flags.RuntimeEndpoint != "/run/other.sock" ||
		flags.nodeName() != "edge" {
		t.Errorf("got %+v", flags)
	}

	m = withJournal(t)
	if flags := supervisedFlags(t.Context(), m, d, 5); flags != (Flags{}) {
		t.Errorf("without the line and the file, got %+v", flags)
	}
	fixture.Must(t, os.MkdirAll(filepath.Dir(m.Path(d.Supervisor.KubeletConfig)), 0o700))
	fixture.Must(t, os.WriteFile(m.Path(d.Supervisor.KubeletConfig), nil, 0o600))
	if flags := supervisedFlags(t.Context(), m, d, 5); flags.configDir == "" || flags.nodeName() != "" {
		t.Errorf("without the line, got %+v", flags)
	}
}
