package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// A layout is a machine in a directory. The e2e tests hold the same rules
// against the real kernel and systemd.
type layout struct {
	host.Machine
	t *testing.T
}

func newLayout(t *testing.T) layout {
	l := layout{host.Machine{Root: t.TempDir()}, t}
	l.write("/run/systemd/system/.keep", "")
	return l
}

func (l layout) write(path, text string) {
	fixture.Must(l.t, os.MkdirAll(filepath.Dir(l.Path(path)), 0o755))
	fixture.Must(l.t, os.WriteFile(l.Path(path), []byte(text), 0o755))
}

// answer makes one of systemd's programs print text.
func (l layout) answer(program, text string) {
	l.write("/"+program+".out", text)
	l.write("/usr/bin/"+program, fmt.Sprintf("#!/bin/sh\nexec /bin/cat '%s'\n", l.Path(program+".out")))
}

func (l layout) find() *Kubelet {
	k, err := Find(l.t.Context(), l.Machine)
	fixture.Must(l.t, err)
	return k
}

type process struct{ cgroup, name, uids, pids, args string }

func (l layout) start(pid string, p process) {
	l.write("/sys/fs/cgroup/"+cmp.Or(p.cgroup, "system.slice/kubelet.service")+"/cgroup.procs", "1\n"+pid+"\n")
	l.write("/proc/"+pid+"/cgroup", "0::/"+p.cgroup+"\n")
	status := fmt.Sprintf("Name:\t%s\nUid:\t%s\nNSpid:\t%s\n",
		cmp.Or(p.name, "kubelet"), cmp.Or(p.uids, "0\t0\t0\t0"), cmp.Or(p.pids, pid))
	l.write("/proc/"+pid+"/status", status)
	command := "kubelet " + cmp.Or(p.args, "--kubeconfig=/own")
	l.write("/proc/"+pid+"/cmdline", strings.ReplaceAll(command, " ", "\x00")+"\x00")
	fixture.Must(l.t, os.Symlink("/work", l.Path("/proc", pid, "cwd")))
}

func TestOnlyASystemServicesKubeletIsBelieved(t *testing.T) {
	for name, tc := range map[string]struct {
		process
		believed bool
	}{
		"kubelet.service":       {process{}, true},
		"in another slice":      {process{cgroup: "runtime.slice/kubelet.service"}, true},
		"a snap":                {process{cgroup: "system.slice/snap.kubelet-eks.daemon.service"}, true},
		"a child of k0s":        {process{cgroup: "system.slice/k0sworker.service"}, true},
		"a version in its name": {process{name: "kubelet-1.34"}, true},
		"the hook":              {process{name: "kubelet-ready"}, false},
		"without a kubeconfig":  {process{args: "--version"}, false},
		"an ordinary user's":    {process{uids: "1000\t1000\t1000\t1000"}, false},
		"a setuid program":      {process{uids: "1000\t0\t0\t0"}, false},
		"started by cron":       {process{cgroup: "system.slice/cron.service"}, false},
		"a template's instance": {process{cgroup: "system.slice/sshd@kubelet.service"}, false},
		"a user's service": {
			process{cgroup: "user.slice/user-1000.slice/user@1000.service/app.slice/kubelet.service"}, false,
		},
		"a pod with hostPID":     {process{cgroup: "kubepods.slice/kubepods-pod1.slice/cri-containerd-kubelet.scope"}, false},
		"a kind node":            {process{cgroup: "system.slice/docker-1.scope/kubelet.slice/kubelet.service"}, false},
		"a nested PID namespace": {process{pids: "7\t1"}, false},
	} {
		l := newLayout(t)
		l.start("7", tc.process)
		if k := l.find(); (k != nil) != tc.believed || k != nil && (k.PID != 7 || k.Kubeconfig != "/own") {
			t.Errorf("%s: got %+v", name, k)
		}
	}
}

func TestKubeletOfK0sIsFoundInContainerdsCgroup(t *testing.T) {
	for parent, believed := range map[int]bool{6: true, 5: false} {
		l := newLayout(t)
		l.start("6", process{cgroup: "system.slice/k0sworker.service", name: "k0s"})
		l.start("7", process{cgroup: "system.slice/containerd.service"})
		l.write("/proc/6/stat", fixture.ProcStat("k0s", "S", 1, 0))
		l.write("/proc/7/stat", fixture.ProcStat("kubelet", "S", parent, 0))
		if k := l.find(); (k != nil) != believed || (believed && k.Unit != "k0sworker.service") {
			t.Errorf("with the parent %d, got %+v", parent, k)
		}
	}
}

func TestCgroupV1(t *testing.T) {
	l := newLayout(t)
	l.write("/sys/fs/cgroup/systemd/init.scope/cgroup.procs", "1\n")
	l.start("7", process{cgroup: "systemd/system.slice/kubelet.service"})
	if l.find() == nil {
		t.Error("no kubelet")
	}
}

func TestNoKubeletIsSeenWithoutSystemdOrAmongSeveral(t *testing.T) {
	l := newLayout(t)
	l.start("7", process{cgroup: "system.slice/kubelet-a.service"})
	l.start("8", process{cgroup: "system.slice/kubelet-b.service"})
	if k := l.find(); k != nil {
		t.Errorf("of two, got %+v", k)
	}
	l.start("9", process{})
	if k := l.find(); k == nil || k.PID != 9 {
		t.Errorf("want that of kubelet.service, got %+v", k)
	}
	fixture.Must(t, os.RemoveAll(l.Path("/run")))
	if k := l.find(); k != nil {
		t.Errorf("in a container, got %+v", k)
	}
}

func paths(k *Kubelet) string {
	if k == nil || k.Kubeconfig == "" {
		return "none"
	}
	return fmt.Sprintf("%s|%s|%s", k.Kubeconfig, k.Bootstrap, k.CertDir)
}

func TestArgumentsAreReadAsTheKubeletReadsThem(t *testing.T) {
	for args, want := range map[string]string{
		"--kubeconfig /a --cert-dir /b --bootstrap-kubeconfig /c":                   "/a|/c|/b",
		"--kubeconfig=/a --kubeconfig=/b":                                           "/b||/var/lib/kubelet/pki",
		"--kubeconfig=a --cert_dir=../pki":                                          "/work/a||/pki",
		"--bootstrap-kubeconfig=/c --bootstrap-kubeconfig= --kubeconfig=/a":         "/a||/var/lib/kubelet/pki",
		"-v 2 --fail-swap-on --kubeconfig /a --node-ip 192.0.2.1 --cert-dir /b -v3": "/a||/b",
		"--node-labels=x=--kubeconfig=/b --kubeconfig=/a":                           "/a||/var/lib/kubelet/pki",
		"--kubeconfig": "none",
	} {
		l := newLayout(t)
		l.start("7", process{args: args})
		if got := paths(l.find()); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func unitWith(command string) string {
	return "LoadState=loaded\nExecStart={ path=/x ; argv[]=" + command +
		" ; ignore_errors=no ; start_time=[n/a] ; pid=0 }\n"
}

func TestKubeletThatSystemdStartsNext(t *testing.T) {
	const file = "EnvironmentFiles=/missing (ignore_errors=yes)\nEnvironmentFiles=/env (ignore_errors=no)\n"
	for name, tc := range map[string]struct{ show, file, want string }{
		"kubeadm": {
			unitWith("/usr/bin/kubelet $A $UNSET $B") +
				`Environment="A=--bootstrap-kubeconfig=/c --kubeconfig=/a" B=--v=1` + "\n" + file,
			"# B=--cert-dir=/old\nB=\"--cert-dir=/b\"\n", "/a|/c|/b",
		},
		"continued lines": {
			unitWith("/bin/kubelet $A") + file, "A=\"--v=2 \\\n--kubeconfig=/a\n  --cert-dir '/b c'\"\n", "/a||/b c",
		},
		"no quotes": {unitWith("/bin/kubelet $A") + file, " A = --kubeconfig=/a \\\n --cert-dir=/b \r\n", "/a||/b"},
		"braces": {
			unitWith("/bin/kubelet --kubeconfig=${D}/a --cert-dir ${D}$$") + file, "D='/x y'", "/x y/a||/x y$",
		},
		"spaces": {unitWith("/bin/kubelet --kubeconfig=/x y/a --cert-dir /b c d --v=2"), "", "/x y/a||/b c d"},
		"working directory": {
			unitWith("/bin/kubelet --kubeconfig=a --cert-dir=b") + "WorkingDirectory=!/w\n", "", "/w/a||/w/b",
		},
		"behind a wrapper": {unitWith("/bin/nsenter --target 1 /opt/kubelet --kubeconfig=/a --cert-dir=/b"), "", "/a||/b"},
		"a script":         {unitWith("/opt/start.sh --kubeconfig=/a"), "", "none"},
		"a shell":          {unitWith("/bin/sh -c . /env; exec /bin/kubelet --kubeconfig=$X"), "", "none"},
		"bash -ec":         {unitWith("/bin/bash -ec exec /bin/kubelet --kubeconfig=/$$KC"), "", "none"},
		"unset variable":   {unitWith("/bin/kubelet --kubeconfig=${KC}"), "", "none"},
		"with a version":   {unitWith("/opt/kubelet-1.34 --kubeconfig=/a --cert-dir=/b"), "", "/a||/b"},
		"quotes within quotes": {
			unitWith("/bin/kubelet --kubeconfig=/a $B") + file, `B="--node-labels=x"=b --cert-dir=/x`, "/a||/x",
		},
		"too many variables": {
			unitWith("/bin/kubelet --kubeconfig=/a $B") + file, strings.Repeat("A=1\n", 1<<20), "none",
		},
		"systemd 219": {
			unitWith("/bin/kubelet $A $B") + `Environment=A=--v=2\x20--kubeconfig=/a` +
				"\nEnvironmentFile=/env (ignore_errors=no)\n",
			"B=--cert-dir=/b\n", "/a||/b",
		},
		"systemd 239": {
			unitWith("/bin/kubelet $A $B") + "Environment=[unprintable] B=--cert-dir=/b\nDropInPaths=/env\n",
			"[Service]\nEnvironment=\"A=--v=2 --kubeconfig=/a\"\n", "/a||/b",
		},
		"no such unit": {"LoadState=not-found\n", "", "none"},
	} {
		l := newLayout(t)
		l.answer("systemctl", tc.show)
		l.write("/env", tc.file)
		if got := paths(l.find()); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestSystemdThatFailsIsNotTheSameAsNoKubelet(t *testing.T) {
	l := newLayout(t)
	l.write("/usr/bin/systemctl", "#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1\n")
	k, err := Find(t.Context(), l.Machine)
	if k != nil || err == nil || err.Error() != "systemctl failed (exit status 1): Failed to connect to bus" {
		t.Errorf("got %+v and %v", k, err)
	}
	l.start("7", process{})
	if d := l.find().Inspect(t.Context(), l.Machine); d.State != Running || d.UnitErr == nil {
		t.Errorf("of a kubelet that runs, got %+v", d)
	}
}

func TestMainProcessThatLeftItsCgroup(t *testing.T) {
	l := newLayout(t)
	l.start("7", process{cgroup: "kubelet"})
	l.answer("systemctl", "LoadState=loaded\nMainPID=7\n")
	if k := l.find(); k == nil || k.PID != 7 {
		t.Errorf("got %+v", k)
	}
}

func TestFollowNoticesALateKubeletAndKeepsItWhileItIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLayout(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		seen := make(chan string, 10)
		go Follow(ctx, l.Machine, nil, func(k *Kubelet) { seen <- string(k.Kubeconfig) })
		expect := func(want string) {
			t.Helper()
			time.Sleep(time.Minute)
			synctest.Wait()
			var got []string
			for len(seen) > 0 {
				got = append(got, <-seen)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		expect("")
		l.start("7", process{args: "--kubeconfig=/a"})
		expect("/a")
		fixture.Must(t, os.RemoveAll(l.Path("/proc/7")))
		expect("")
		l.start("8", process{args: "--kubeconfig=/b"})
		expect("/b")
	})
}
