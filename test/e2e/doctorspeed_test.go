//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// wholeRuns returns a function that makes a contender of a command, which must end with the given status. One shell
// beside systemd starts them all, so that entering its namespaces is not timed.
func wholeRuns(b *testing.B, w worker) func(name string, status int, command ...string) contender {
	beside := w.Beside("sh")
	shell := program.Command(b, beside[0], beside[1:]...)
	shell.Stdout = nil
	input, err := shell.StdinPipe()
	fixture.Must(b, err)
	output, err := shell.StdoutPipe()
	fixture.Must(b, err)
	shell.Go()
	return func(name string, want int, command ...string) contender {
		return contender{name, func() time.Duration {
			start := time.Now()
			_, err := fmt.Fprintln(input, strings.Join(command, " "), ">/dev/null; echo $?")
			fixture.Must(b, err)
			var status int
			if _, err := fmt.Fscanln(output, &status); err != nil || status != want {
				b.Fatalf("%s: status %d, error %v", name, status, err)
			}
			return time.Since(start)
		}}
	}
}

// BenchmarkSpeedOfDoctor times whole processes on the worker: healthy, with a part that hangs, and then busy.
func BenchmarkSpeedOfDoctor(b *testing.B) {
	w := newWorker(b)
	whole := wholeRuns(b, w)
	doctor, kubectl := whole("kubelet-ready doctor", 0, binary, "doctor"), whole("kubectl auth whoami", 0, whoami(b)...)

	b.Run("healthy", func(b *testing.B) {
		contenders := []contender{kubectl, doctor, whole("kubelet-ready check", 0, binary, "check")}
		if *baseline != "" {
			contenders = append(contenders,
				whole("baseline doctor", 0, *baseline, "doctor"), whole("baseline check", 0, *baseline, "check"))
		}
		if medians := compareSpeeds(b, *rounds, contenders...); medians[0] < 1.5*medians[1] {
			b.Error("doctor is not 1.5 times as fast as kubectl")
		}
	})

	b.Run("default sandbox image", func(b *testing.B) {
		w.replaceIn(cluster.ContainerdConfigPath, "sandbox_image", "# sandbox_image")
		compareSpeeds(b, *rounds, kubectl, doctor)
		w.replaceIn(cluster.ContainerdConfigPath, "# sandbox_image", "sandbox_image")
	})

	within := func(b *testing.B, limit time.Duration, rounds int, c contender) {
		if median := compareSpeeds(b, rounds, c, kubectl)[0]; median > float64(limit.Milliseconds()) {
			b.Errorf("the median is %.0f ms, want at most %v", median, limit)
		}
	}
	failing := whole("kubelet-ready doctor", 1, binary, "doctor")
	b.Run("hung runtime", func(b *testing.B) {
		w.Run("systemctl kill --kill-whom=main --signal=STOP containerd")
		within(b, 5*time.Second, 3, failing)
		w.Run("systemctl kill --kill-whom=main --signal=CONT containerd")
	})
	b.Run("hung mount", func(b *testing.B) {
		server := mountSilent(w, "/var/lib/containerd")
		within(b, 5*time.Second, 3, failing)
		fixture.Must(b, syscall.Unmount("/var/lib/containerd", syscall.MNT_DETACH))
		fixture.Must(b, server.Close())
	})

	b.Run("busy", func(b *testing.B) {
		w.becomeBusy(250, 100_000)
		// doctor cannot tell until the part of the log that it reads reaches back a minute.
		w.Run("timeout 2m sh -c 'until kubelet-ready doctor --output=line; do sleep 5; done'")
		within(b, time.Second, max(*rounds/5, 1), doctor)
		kibibytes, err := strconv.ParseFloat(w.Run("/usr/bin/time --format=%M kubelet-ready doctor 2>&1 >/dev/null"), 64)
		fixture.Must(b, err)
		b.ReportMetric(kibibytes/1024, "peak-MiB")
		if kibibytes > 48<<10 {
			b.Errorf("doctor or its journalctl holds %.0f KiB, want at most 48 MiB", kibibytes)
		}
	})
}

// BenchmarkSpeedOfDoctorOnASite times whole processes on the first of three control planes, with the time that it takes
// to enter that machine.
func BenchmarkSpeedOfDoctorOnASite(b *testing.B) {
	s := cluster.StartSite(b, func(m *cluster.Machine) { m.Run("install " + binary + " " + installedBinary) })
	first := s.ControlPlanes[0]
	timed := func(name, command string) contender {
		return contender{name, func() time.Duration {
			start := time.Now()
			first.Try(command)
			return time.Since(start)
		}}
	}
	doctor := timed("doctor", "kubelet-ready doctor")
	kubectl := timed("kubectl version", "kubectl --kubeconfig "+cluster.AdminKubeconfigPath+" version")
	first.Run("until kubelet-ready doctor --strict; do sleep 1; done; sleep 15")
	b.Run("healthy", func(b *testing.B) { compareSpeeds(b, *rounds, doctor, kubectl) })
	for name, m := range map[string]*cluster.Machine{"hung peer": s.ControlPlanes[2], "hung etcd": first} {
		b.Run(name, func(b *testing.B) {
			etcd := etcdPID(m)
			m.Run("kill -STOP " + etcd)
			if median := compareSpeeds(b, 3, doctor, kubectl)[0]; median > 3300 {
				b.Errorf("the median is %.0f ms, want at most 3 s more than a healthy look", median)
			}
			m.Run("kill -CONT " + etcd + "; until kubelet-ready doctor --strict; do sleep 1; done")
		})
	}
}

// becomeBusy starts that many pods, and then logs that many errors of other pods in the kubelet's name.
func (w worker) becomeBusy(pods, lines int) {
	each(extraArgs("--max-pods=300"), restartKubelet)(w)
	w.oracle().clear()
	for started := 1; started <= pods; started++ {
		w.oracle().create(newPod("busy"))
		if started%25 == 0 {
			cluster.Eventually(w.t, "the pods to run", func() bool {
				return strings.Count(w.cluster.Kubectl("get", "pods"), "Running") >= started
			})
		}
	}

	pid, err := strconv.Atoi(w.Show(kubeletUnit, "MainPID"))
	fixture.Must(w.t, err)
	asKubelet := syscall.UnixCredentials(&syscall.Ucred{Pid: int32(pid)})
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{})
	fixture.Must(w.t, err)
	defer func() { _ = conn.Close() }()
	journal := &net.UnixAddr{Name: "/run/systemd/journal/socket", Net: "unixgram"}
	for i := range lines {
		failure := fmt.Sprintf(`failed to "CreatePodSandbox" for "gone-%d_shop(%[1]d)" with CreatePodSandboxError: %q`,
			i, "failed to setup network for sandbox: "+strings.Repeat("and so on ", 10))
		entry := fmt.Sprintf("MESSAGE=E0101 00:00:00.0 1 a.go:1] \"Error syncing pod, skipping\" err=%q pod=\"shop/gone\"\n",
			failure)
		_, _, err := conn.WriteMsgUnix([]byte(entry), asKubelet, journal)
		fixture.Must(w.t, err)
	}
	cluster.Eventually(w.t, "the journal to hold them", func() bool {
		count, _ := strconv.Atoi(w.Run(fmt.Sprintf("journalctl -o cat _PID=%d | wc -l", pid)))
		return count >= lines
	})
}
