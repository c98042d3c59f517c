package kubelet

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/host"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

const failedUnit = `LoadState=loaded
ActiveState=activating
SubState=auto-restart
Result=exit-code
ExecMainStatus=1
NRestarts=4
`

func TestExitErrorIsThatOfTheLastFailedRun(t *testing.T) {
	const (
		started = "Started kubelet.service.\n"
		failed  = "time=1 level=ERROR msg=\"gave up\"\n" +
			"kubelet.service: Main process exited, code=exited, status=1/FAILURE\n" +
			"kubelet.service: Failed with result 'exit-code'.\n"
		noise      = "E0101 00:00:00.1 8 a.go:1] noise\n"
		lastError  = "E0101 00:00:00.2 8 run.go:72] "
		notStarted = "kubelet.service: Failed at step EXEC spawning /bin/kubelet"
		earlier    = started + "E0101 00:00:00.1 7 run.go:72] earlier\n" + failed + started
	)
	for _, tc := range []struct{ log, want string }{
		{noise + lastError + "\"command failed\" err=\"swap\"\n" + failed, `"command failed" err="swap"`},
		{lastError + "\"failed\" err=<\n\tone\n\ttwo\n >\n" + failed, `"failed" err=< one two >`},
		{"panic: oops\ngoroutine 1 [running]:\n" + failed, "panic: oops"},
		{"start.sh: line 3: no such file\n" + failed, "start.sh: line 3: no such file"},
		{notStarted + "\n" + failed, notStarted},
		{noise + strings.Replace(failed, "code=exited", "code=killed", 1), ""},
		{"E0101 00:00:00.1 8 a.go:1] in the next run\n", "earlier"},
		{noise + "SIGABRT: abort\ngoroutine 1 [running]:\ngs     0x0\n" + failed, ""},
		{noise + strings.Replace(failed, "exit-code", "oom-kill", 1), ""},
		{failed, ""},
	} {
		l := newLayout(t)
		l.answer("systemctl", failedUnit)
		l.answer("journalctl", fixture.Journal(earlier+tc.log))
		d := l.find().Inspect(t.Context(), l.Machine)
		if got, err := d.ExitError(t.Context(), l.Machine); got.String() != tc.want || err != nil {
			t.Errorf("got %q and %v, want %q from:\n%s", got, err, tc.want, tc.log)
		}
	}
}

func TestEarlierRunsErrorIsQuotedOnlyInACrashLoop(t *testing.T) {
	const (
		earlier = `{"__MONOTONIC_TIMESTAMP":"1000","MESSAGE":"E0101 00:00:00.1 7 a.go:1] earlier"}` + "\n"
		last    = `{"__MONOTONIC_TIMESTAMP":"3000","MESSAGE":"E0101 00:00:00.2 8 a.go:1] last"}` + "\n"
	)
	firstExit := strings.Replace(failedUnit, "NRestarts=4", "NRestarts=0", 1)
	for name, tc := range map[string]struct{ unit, journal, want string }{
		"first exit":                    {firstExit, earlier + last, "last"},
		"first exit, not yet journaled": {firstExit, earlier, ""},
		"crash loop, not yet journaled": {failedUnit, earlier, "earlier"},
	} {
		l := newLayout(t)
		l.answer("systemctl", tc.unit+"ConditionTimestampMonotonic=2000\n")
		l.answer("journalctl", tc.journal)
		d := l.find().Inspect(t.Context(), l.Machine)
		if got, err := d.ExitError(t.Context(), l.Machine); got.String() != tc.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, tc.want)
		}
	}
}

func TestWithoutAJournalSystemdsAccountIsLeft(t *testing.T) {
	l := newLayout(t)
	l.answer("systemctl", failedUnit)
	d := l.find().Inspect(t.Context(), l.Machine)
	if d.State != CrashLooping || d.Restarts != 4 || !d.Failed || d.WhyStopped != "it exited with status 1" {
		t.Errorf("got %+v", d)
	}
	if line, err := d.ExitError(t.Context(), l.Machine); !line.IsEmpty() || err != nil {
		t.Errorf("got %q and %v", line, err)
	}
}

func TestKubeletThatExitsAfterItWasFoundIsNoticed(t *testing.T) {
	stat := func(state string) string { return fixture.ProcStat("kubelet", state, 1, 0) }
	for name, tc := range map[string]struct {
		change func(layout)
		exited bool
	}{
		"running": {func(layout) {}, false},
		"zombie":  {func(l layout) { l.write("/proc/7/stat", stat("Z")) }, true},
		"gone":    {func(l layout) { fixture.Must(t, os.RemoveAll(l.Path("/proc/7"))) }, true},
	} {
		l := newLayout(t)
		l.start("7", process{})
		l.write("/proc/7/stat", stat("S"))
		k := l.find()
		tc.change(l)
		if d := k.Inspect(t.Context(), l.Machine); d.Outdated != tc.exited {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestKubeletThatStartsAfterItWasFoundIsNoticed(t *testing.T) {
	const started = "LoadState=loaded\nActiveState=activating\nSubState=start-post\nNRestarts=5\nMainPID=7\n"
	for unit, want := range map[string]bool{failedUnit: false, started: true} {
		l := newLayout(t)
		l.answer("systemctl", failedUnit)
		k := l.find()
		l.answer("systemctl", unit)
		if d := k.Inspect(t.Context(), l.Machine); d.Outdated != want {
			t.Errorf("want %t for:\n%s", want, unit)
		}
	}
}

func TestSupervisorThatStartsOrExitsDuringALookIsNoticed(t *testing.T) {
	const runs = "LoadState=loaded\nActiveState=active\nMainPID=7\n"
	for _, tc := range []struct {
		before, after string
		state         State
	}{
		{failedUnit, failedUnit, CrashLooping},
		{failedUnit, runs, CrashLooping},
		{runs, runs, Running},
		{runs, failedUnit, Running},
	} {
		l := newLayout(t)
		l.answer("systemctl", tc.before)
		d := (&Kubelet{Unit: "k3s-agent.service", State: tc.state}).Inspect(t.Context(), l.Machine)
		l.answer("systemctl", tc.after)
		if d.RecheckSupervisor(t.Context(), l.Machine); d.Outdated != (tc.before != tc.after) {
			t.Errorf("got %t for:\n%s\nand then:\n%s", d.Outdated, tc.before, tc.after)
		}
	}
}

func TestIdleUnitSaysNothingOfAKubeletStartedByHand(t *testing.T) {
	for cgroup, counts := range map[string]bool{
		"user.slice/login.scope":   true,
		"system.slice/ssh.service": true,
		"kubepods.slice/pod.scope": false,
	} {
		l := newLayout(t)
		l.answer("systemctl", "LoadState=loaded\nResult=success\n")
		l.start("7", process{cgroup: cgroup})
		if l.find().RunsOutsideUnit(l.Machine) != counts {
			t.Errorf("with a kubelet in %s, want %t", cgroup, counts)
		}
	}
}

func TestRegistrationErrorEndsWithASuccess(t *testing.T) {
	const failure = `E0101 00:00:00.1 7 a.go:1] "Unable to register node with API server"`
	const success = `I0101 00:00:00.2 7 a.go:2] "Successfully registered node"`
	for later, want := range map[string]bool{"noise": true, success: false} {
		if got := registrationError([]string{failure, later}); (got != "") != want {
			t.Errorf("before %s, got %q", later, got)
		}
	}
}

func TestFlagsBeatDropInsWhichBeatTheConfiguration(t *testing.T) {
	const files = "--kubeconfig=/a --config=/config --config-dir=/d"
	type settings struct {
		rotates, serverTLSBootstrap bool
		socket                      string
	}
	for args, want := range map[string]*settings{
		"--kubeconfig=/a":                      {socket: DefaultRuntimeSocket},
		"--kubeconfig=/a --config=/config":     {true, false, "/a"},
		files:                                  {true, true, "/c"},
		files + " --rotate-certificates=false": {false, true, "/c"},
		"--rotate-certificates --kubeconfig=/a --container-runtime-endpoint /x": {true, false, "/x"},
		files + " --tls-cert-file=/crt":                                         {true, false, "/c"},
		"--kubeconfig=/a --config=/capitals":                                    {socket: DefaultRuntimeSocket},
		"--kubeconfig=/a --config=/missing":                                     nil,
		"--kubeconfig=/a --config=/d/notes":                                     nil,
	} {
		l := newLayout(t)
		l.write("/config", "rotateCertificates: true\ncontainerRuntimeEndpoint: unix:///a\n")
		l.write("/d/1.conf", `{"serverTLSBootstrap": true, "containerRuntimeEndpoint": "unix:///b"}`)
		l.write("/d/2.conf", "containerRuntimeEndpoint: unix:///c")
		l.write("/capitals", "RotateCertificates: true\nServerTLSBootstrap: true\n")
		l.write("/d/notes", "not: [yaml")
		l.start("7", process{args: args})
		var got *settings
		config, err := l.find().ReadConfig(l.Machine)
		if config != nil {
			got = &settings{config.RotateCertificates, config.ServerTLSBootstrap, config.RuntimeSocket()}
		}
		if !reflect.DeepEqual(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%s: got %+v and %v, want %+v", args, got, err, want)
		}
	}
}

func TestPlaceOfASettingIsTheOneThatWins(t *testing.T) {
	l := newLayout(t)
	l.write("/config", "enableServer: true\ncgroupDriver: systemd\n")
	l.write("/d/1.conf", `{"EnableServer": false}`)
	l.start("7", process{args: "--kubeconfig=/a --config=/config --config-dir=/d --cgroup-driver=cgroupfs"})
	config, err := l.find().ReadConfig(l.Machine)
	if err != nil {
		t.Fatal(err)
	}
	for setting, want := range map[string]string{
		"enableServer": "enableServer in /d/1.conf",
		"cgroupDriver": "the kubelet's flag --cgroup-driver",
		"address":      "address in /config",
	} {
		if got := config.Place(setting); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestFileThatLosesTheKubeconfig(t *testing.T) {
	const good = "Environment=\"ARGS=--kubeconfig=/a\"\nExecStart=\nExecStart=/bin/kubelet $ARGS\n"
	for later, want := range map[string]string{
		"Environment=ARGS=--v=2\n":                              "/later",
		"ExecStart=\nExecStart=/bin/kubelet --v=2\n":            "/later",
		"ExecStart=\nExecStart=/bin/kubelet \\\n  ${ARGS} -v\n": "",
		"# Environment=ARGS=\nEnvironment=OTHER=1\n":            "",
	} {
		l := newLayout(t)
		l.write("/first", good)
		l.write("/later", later)
		if got := l.FileThatOverrides(host.Unit{"DropInPaths": {"/first /later"}}, "--kubeconfig"); got != want {
			t.Errorf("with %q: want %q, got %q", later, want, got)
		}
	}
}
