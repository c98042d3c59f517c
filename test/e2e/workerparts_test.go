//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// This file has the parts of TestWorker that go through several states, and so fit no table.

// plainSecret has no shape by which it could be told from any other word.
const plainSecret = "hunter2hunter2"

const pauseDropIn = "kubelet.service.d/pause.conf"

// startBootReport returns once it has printed a report.
func (w worker) startBootReport() *program.Process {
	command := w.Beside(binary, "boot-report")
	p := program.Command(w.t, command[0], command[1:]...).Go()
	cluster.Eventually(w.t, "the boot report", func() bool { return p.Out.String() != "" })
	return p
}

// wantNotPrinted is for a node that does not work.
func (w worker) wantNotPrinted(secret string) {
	w.t.Helper()
	output, _ := w.Try("kubelet-ready doctor || kubelet-ready doctor --output=json")
	report := w.startBootReport()
	fixture.Must(w.t, report.Process.Kill())
	if output += report.Out.String(); strings.Contains(output, secret) {
		w.t.Errorf("the secret is in:\n%s", output)
	}
}

func (w worker) breakConfigAndFreeze() {
	const typo = "\tmaxPods: 50\n"
	w.replaceIn(cluster.KubeletConfigPath, endpointLine, endpointLine+typo)
	r := w.doctor()
	if r.Verdict != probe.VerdictUnknown || len(r.Warnings) != 1 || r.Warnings[0].Reason != probe.KubeletConfigInvalid {
		w.t.Fatalf("got %s: %s, with %+v", r.Reason, r.Message, r.Warnings)
	}
	w.Run("systemctl kill --kill-whom=main --signal=STOP containerd")
	if r := w.doctor(); r.Verdict == probe.VerdictWorks {
		w.t.Error("a frozen runtime passes")
	}
	fixture.Must(w.t, w.startBootReport().Process.Kill())

	// The warning was right: the kubelet does not start with that file.
	w.Run("systemctl restart kubelet; until journalctl -u kubelet -n 20 | grep -q 'failed to load'; do sleep 0.2; done")
	w.replaceIn(cluster.KubeletConfigPath, typo, "")

	report := w.startBootReport()
	fixture.Contains(w.t, report.Out.String(), "RuntimeNotReady")
	for _, open := range []bool{false, true, false} {
		cluster.Eventually(w.t, "each look to close its sockets", func() bool { return holdsSocket(report) == open })
	}
	fixture.Must(w.t, report.Process.Kill())
	w.Run("systemctl kill --kill-whom=main --signal=CONT containerd")
	restartKubelet(w)
	w.awaitWorking()
}

func holdsSocket(p *program.Process) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Process.Pid))
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "socket:") {
			return true
		}
	}
	return false
}

// pauseBetweenRuns has systemd wait an hour before it restarts the kubelet. It returns the function that undoes that.
func (w worker) pauseBetweenRuns() (undo func()) {
	w.Install(pauseDropIn, "[Service]\nRestartSec=1h\n")
	w.Run("systemctl daemon-reload")
	return func() {
		w.Install(pauseDropIn, "")
		w.Run("systemctl daemon-reload")
		restartKubelet(w)
		w.awaitWorking()
	}
}

func (w worker) killKubeletOnce() {
	const kill = "systemctl kill --kill-whom=main --signal=KILL kubelet"
	restartKubelet(w)
	undo := w.pauseBetweenRuns()
	w.Run(kill)
	w.Await(kubeletUnit, "SubState", "auto-restart")
	fixture.Contains(w.t, w.doctor().Message, "has just exited, and is about to be restarted", "signal")
	undo()

	w.Run(kill)
	cluster.Eventually(w.t, "doctor to be green", func() bool {
		r := w.doctor()
		if strings.Contains(r.Message, "crash loop") {
			w.t.Fatal(r.Message)
		}
		return r.Ready
	})
	w.awaitWorking()
}

// exitWithoutALine follows a run that logs an error with one that logs nothing. The journal also looks like that when
// it is a moment behind systemd.
func (w worker) exitWithoutALine() {
	const dropIn = "kubelet.service.d/exit.conf"
	exitOnce := func(command string) {
		w.Install(dropIn, "[Service]\nExecStart=\nExecStart="+command+"\n")
		w.Run("systemctl daemon-reload; systemctl restart kubelet")
		w.Await(kubeletUnit, "SubState", "auto-restart")
	}
	restartKubelet(w)
	undo := w.pauseBetweenRuns()
	exitOnce("/bin/sh -c 'echo Error: the earlier run; sleep 1; exit 1'")
	cluster.Eventually(w.t, "doctor to quote the error", func() bool {
		return strings.Contains(w.doctor().Message, "the earlier run")
	})
	exitOnce("/bin/sh -c 'exit 7'")
	if message := w.doctor().Message; !strings.HasSuffix(message, "it exited with status 7") {
		w.t.Error(message)
	}
	w.Install(dropIn, "")
	undo()
}

func (w worker) spoilRegistryPassword() {
	const password = "918273645"
	good := textOf(w.t, cluster.ContainerdConfigPath)
	w.Write(cluster.ContainerdConfigPath, []byte(good+
		"\n[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.\"registry.example\".auth]\npassword = "+password+"\n"))
	w.Run("systemctl restart containerd || true")
	w.Run("until journalctl -u containerd | grep -q -e Password -e " + password + "; do sleep 0.2; done")
	cluster.Eventually(w.t, "doctor to name the runtime", func() bool {
		return w.doctor().Reason == probe.RuntimeNotReady
	})
	w.t.Log(w.doctor().Message)
	w.wantNotPrinted(password)
	w.Write(cluster.ContainerdConfigPath, []byte(good))
	w.Run("systemctl restart containerd")
	restartKubelet(w)
	w.awaitWorking()
}

// refuseRegistration looks at a kubelet throughout its run, which ends after some minutes for lack of a CSINode.
func (w worker) refuseRegistration() {
	undo := w.pauseBetweenRuns()
	webhook := strings.NewReplacer("[coordination.k8s.io]", `[""]`, "leases", "nodes", "  namespaceSelector", "  # ")
	apply(w.t, w.cluster, webhook.Replace(refuseLeases))
	w.Run("systemctl stop kubelet")
	w.cluster.Kubectl("delete", "node", cluster.NodeName)
	w.Run("systemctl start kubelet; until journalctl -u kubelet -n 99 | grep -q nodes.e2e.example; do sleep 0.2; done")
	named := workerFault{reason: probe.NodeNotRegistered, shows: []string{"nodes.e2e.example", "fault is the cluster's"}}
	for deadline, exited := time.Now().Add(5*time.Minute), false; !exited; time.Sleep(5 * time.Second) {
		exited = w.Show(kubeletUnit, "SubState") == "auto-restart"
		if r := w.doctor(); !named.isNamedBy(faultsOf(r)[0]) || len(r.Also) > 0 || time.Now().After(deadline) {
			w.t.Fatalf("got %s: %s, and also %+v", r.Reason, r.Message, r.Also)
		}
	}
	w.Run("journalctl -u kubelet -n 200 | grep -q CSINode")
	w.cluster.Kubectl("delete", "validatingwebhookconfiguration", "nodes")
	undo()
}

// loseImageEarly has the runtime's files name the image, and then leaves that to its default.
func (w worker) loseImageEarly() {
	w.oracle().clear()
	wantWarning := func(image string) {
		cluster.Eventually(w.t, "a warning about "+image, func() bool {
			return strings.Contains(fmt.Sprint(w.doctor().Warnings), "the sandbox (pause) image "+image)
		})
	}
	w.Run("ctr -n k8s.io images rm " + cluster.SandboxImage)
	wantWarning(cluster.SandboxImage)
	w.Run("ctr -n k8s.io images import " + cluster.SandboxArchivePath)

	w.replaceIn(cluster.ContainerdConfigPath, "sandbox_image", "# sandbox_image")
	w.Run("systemctl restart containerd")
	wantWarning("registry.k8s.io/pause:3.")
	w.replaceIn(cluster.ContainerdConfigPath, "# sandbox_image", "sandbox_image")
	w.Run("systemctl restart containerd")
	w.awaitWorking()
}

// leaveHeldSocketAlone has cri-dockerd's units. Its service is a stand-in, which passes calls on to containerd.
func (w worker) leaveHeldSocketAlone() {
	const socket, containerd = "/run/cri-dockerd.sock", "/run/containerd/containerd.sock"
	w.Install("cri-docker.socket", "[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream="+socket+"\nRemoveOnStop=yes\n")
	w.Install("cri-docker.service", "[Service]\nExecStart=/lib/systemd/systemd-socket-proxyd "+containerd+"\n")
	w.Install("docker.service", "[Service]\nExecStart=sleep infinity\nExecStartPost=systemctl start containerd\n")
	w.Run("systemctl daemon-reload; systemctl start cri-docker.socket; systemctl stop containerd")
	fixture.Contains(w.t, w.doctor().Message, "containerd.service is stopped")
	if state := w.Show("cri-docker.service", "ActiveState"); state != "inactive" {
		w.t.Errorf("doctor has left cri-docker.service %s", state)
	}

	w.Run("systemctl start containerd")
	each(extraArgs("--container-runtime-endpoint=unix://"+socket), restartKubelet)(w)
	w.awaitWorking()
	w.Run("systemctl stop containerd")
	r := w.doctor()
	fixture.Contains(w.t, string(r.Reason)+r.Hint, "RuntimeNotReady", "systemctl restart docker cri-docker")
	fixture.Must(w.t, w.follow(r.Steps, nil))
	w.awaitWorking()
	each(noExtraArgs, restartKubelet, shell("systemctl stop cri-docker.socket cri-docker docker"))(w)
	w.awaitWorking()
}
