package kubelet

import (
	"strings"
	"testing"
)

const failedUnit = "LoadState=loaded\nActiveState=activating\nSubState=auto-restart\nResult=exit-code\nExecMainStatus=1\nNRestarts=4\n"

func TestLastErrorIsThatOfTheLastFailedRun(t *testing.T) {
	const (
		started = "Started kubelet.service.\n"
		failed  = "time=1 level=ERROR msg=\"gave up\"\nkubelet.service: Main process exited, code=exited, status=1/FAILURE\nkubelet.service: Failed with result 'exit-code'.\n"
		earlier = started + "E0101 00:00:00.1 7 run.go:72] earlier\n" + failed + started
	)
	for log, want := range map[string]string{
		"E0101 00:00:00.1 8 a.go:1] noise\nE0101 00:00:00.2 8 run.go:72] \"command failed\" err=\"swap\"\n" + failed: `"command failed" err="swap"`,
		"E0101 00:00:00.2 8 run.go:72] \"failed\" err=<\n\tone\n\ttwo\n >\n" + failed:                                `"failed" err=< one two >`,
		"panic: oops\ngoroutine 1 [running]:\n" + failed:                                                             "panic: oops",
		"start.sh: line 3: no such file\n" + failed:                                                                  "start.sh: line 3: no such file",
		"kubelet.service: Failed at step EXEC spawning /bin/kubelet\n" + failed:                                      "kubelet.service: Failed at step EXEC spawning /bin/kubelet",
		"E0101 00:00:00.1 8 a.go:1] noise\n" + strings.Replace(failed, "code=exited", "code=killed", 1):              "",
		"E0101 00:00:00.1 8 a.go:1] in the next run\n":                                                               "earlier",
		failed: "",
	} {
		l := newLayout(t)
		l.answer("systemctl", failedUnit)
		l.answer("journalctl", earlier+log)
		d := l.inspect(t.Context(), l.find(t.Context()))
		if d.LastError != want || d.State != CrashLooping || d.Restarts != 4 {
			t.Errorf("got %+v, want %q from:\n%s", d, want, log)
		}
	}
}

func TestWithoutAJournalSystemdsAccountIsLeft(t *testing.T) {
	l := newLayout(t)
	l.answer("systemctl", failedUnit)
	if d := l.inspect(t.Context(), l.find(t.Context())); d.LastError != "" || d.Ending != "it exited with status 1" {
		t.Errorf("got %+v", d)
	}
}

func TestIdleUnitSaysNothingOfAKubeletStartedByHand(t *testing.T) {
	for cgroup, counts := range map[string]bool{"user.slice/login.scope": true, "system.slice/ssh.service": true, "kubepods.slice/pod.scope": false} {
		l := newLayout(t)
		l.answer("systemctl", "LoadState=loaded\nResult=success\n")
		l.start("7", process{cgroup: cgroup})
		if d := l.inspect(t.Context(), l.find(t.Context())); (d == nil) != counts {
			t.Errorf("with a kubelet in %s, got %+v", cgroup, d)
		}
	}
}

func TestRegistrationErrorEndsWithASuccess(t *testing.T) {
	const failure = `E0101 00:00:00.1 7 a.go:1] "Unable to register node with API server"`
	for later, want := range map[string]bool{"noise": true, `I0101 00:00:00.2 7 a.go:2] "Successfully registered node"`: false} {
		if got := registrationError([]string{failure, later}); (got != "") != want {
			t.Errorf("before %s, got %q", later, got)
		}
	}
}

func TestFlagsBeatDropInsWhichBeatTheConfiguration(t *testing.T) {
	const files = "--kubeconfig=/a --config=/config --config-dir=/d"
	for args, want := range map[string]Config{
		"--kubeconfig=/a":                      {Known: true},
		"--kubeconfig=/a --config=/config":     {true, true, false, "unix:///a"},
		files:                                  {true, true, true, "unix:///c"},
		files + " --rotate-certificates=false": {true, false, true, "unix:///c"},
		"--rotate-certificates --kubeconfig=/a --container-runtime-endpoint /x": {true, true, false, "/x"},
		files + " --tls-cert-file=/crt":                                         {true, true, false, "unix:///c"},
		"--kubeconfig=/a --config=/missing":                                     {},
		"--kubeconfig=/a --config=/d/notes":                                     {},
	} {
		l := newLayout(t)
		l.write("/config", "rotateCertificates: true\ncontainerRuntimeEndpoint: unix:///a\n")
		l.write("/d/1.conf", `{"serverTLSBootstrap": true, "containerRuntimeEndpoint": "unix:///b"}`)
		l.write("/d/2.conf", "containerRuntimeEndpoint: unix:///c")
		l.write("/d/notes", "not: [yaml")
		l.start("7", process{args: args})
		if got := l.inspect(t.Context(), l.find(t.Context())).Config; got != want {
			t.Errorf("%s: got %+v, want %+v", args, got, want)
		}
	}
}
