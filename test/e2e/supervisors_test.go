//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// A layout is a distribution whose supervisor runs the kubelet and containerd. The supervisor is a stand-in.
type layout struct {
	name, unit, dataDir     string
	kubeconfig, runtimeRoot string
	socket, certificate     string
	// runtimeFile is one in which a user changes containerd's settings.
	runtimeFile string
}

func rancherLayout(name string) layout {
	agent := "/var/lib/rancher/" + name + "/agent"
	return layout{
		name: name, unit: name + "-agent", dataDir: "/var/lib/rancher", kubeconfig: agent + "/kubelet.kubeconfig",
		runtimeRoot: agent + "/containerd", socket: "/run/k3s/containerd/containerd.sock",
		certificate: agent + "/client-kubelet.crt", runtimeFile: agent + "/etc/containerd/config-v3.toml.tmpl",
	}
}

var layouts = []layout{
	{
		name: "k0s", unit: "k0sworker", dataDir: "/var/lib/k0s", kubeconfig: "/var/lib/k0s/kubelet.conf",
		runtimeRoot: "/var/lib/k0s/containerd", socket: "/run/k0s/containerd.sock",
		certificate: "/var/lib/k0s/kubelet/pki/kubelet-client-current.pem", runtimeFile: "/etc/k0s/containerd.d/mine.toml",
	},
	rancherLayout("rke2"),
	rancherLayout("k3s"),
}

const supervisorUnit = `[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=nsenter --target %d --mount --cgroup /usr/bin/%s %s /run/kubelet.yaml /run/containerd.toml %s
KillMode=process
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
`

// generatedFiles are parts of the names of those that a supervisor writes at each start.
var generatedFiles = []string{"kubelet.conf.d", "/run/k0s/kubelet/", "containerd.toml", "containerd/config.toml"}

// TestSupervisors moves a worker to each layout. Its kubelet.service stays, and so does the host's containerd.
func TestSupervisors(t *testing.T) {
	shared := newWorker(t)
	shared.oracle().clear()
	shared.Run(fmt.Sprintf(`until test -z "$(ctr -n k8s.io tasks ls -q)"; do sleep 0.2; done
		systemctl disable --now kubelet
		cp %s /run/kubelet.yaml
		sed '/^root = /d' %s >/run/containerd.toml
		mv %s /run/kubelet.conf`, cluster.KubeletConfigPath, cluster.ContainerdConfigPath, cluster.KubeconfigPath))
	for _, l := range layouts {
		passed := t.Run(l.name, func(t *testing.T) {
			w := worker{shared.In(t), t, shared.cluster}
			defer l.remove(w)
			l.install(w)
			for _, f := range l.faults() {
				if !t.Run(f.name, func(t *testing.T) { l.causeAndRepair(worker{w.In(t), t, w.cluster}, f) }) {
					t.FailNow()
				}
			}
		})
		if !passed {
			t.FailNow()
		}
	}
}

func (l layout) install(w worker) {
	w.Run(fmt.Sprintf(`for dir in /run/k3s %[1]s %[2]s; do mkdir -p $dir; mount -t tmpfs -o size=64m tmpfs $dir; done
		mkdir -p %[3]s`, l.dataDir, l.runtimeRoot, filepath.Dir(l.runtimeFile)))
	w.Run(fmt.Sprintf("install -D -m 600 %[1]s %[2]s; sed 's|%[1]s|%[2]s|' /run/kubelet.conf >%[3]s",
		cluster.CurrentCertPath, l.certificate, l.kubeconfig))
	if l.name == "k0s" { // Its kubelet rotates the certificate.
		w.Run(fmt.Sprintf("mv %[1]s %[1]s.first; ln -s %[1]s.first %[1]s", l.certificate))
	}
	w.Run("install " + filepath.Join(filepath.Dir(binary), "supervisor") + " /usr/bin/" + l.name)
	l.setKubeletFlag("")(w)
	w.Run(fmt.Sprintf(`systemctl enable %s; until ctr -a %s -n k8s.io images import %s; do sleep 0.2; done
		kubelet-ready wait --require=heartbeat,node-ready`, l.unit, l.socket, cluster.SandboxArchivePath))
	for _, c := range w.awaitWorking().Checks {
		if c.Name != "control-plane" && (c.Status != "ok" || strings.Contains(c.Message, "cannot")) {
			w.t.Errorf("the check %s is %s: %s", c.Name, c.Status, c.Message)
		}
	}
	w.Run("kubelet-ready doctor --strict")
}

func (l layout) remove(w worker) {
	if w.t.Failed() {
		state, _ := w.Try("journalctl -n 25 -o cat -u " + l.unit + " | cut -c1-400; kubelet-ready doctor")
		w.t.Log(state)
		return
	}
	w.oracle().clear()
	w.Run(fmt.Sprintf(`until test -z "$(ctr -a %s -n k8s.io tasks ls -q)"; do sleep 0.2; done
		systemctl disable --now %s; umount --lazy %s /run/k3s`, l.socket, l.unit, l.dataDir))
}

// setKubeletFlag changes it where a user of the distribution does, and restarts the supervisor.
func (l layout) setKubeletFlag(flag string) func(worker) {
	return func(w worker) {
		var extra string
		if flag != "" {
			extra = "--kubelet-extra-args=--" + flag
		}
		if l.name != "k0s" {
			w.Write("/etc/rancher/"+l.name+"/config.yaml", []byte("kubelet-arg: ["+flag+"]\n"))
			extra = ""
		}
		w.Install(l.unit+".service", fmt.Sprintf(supervisorUnit, os.Getpid(), l.name, cluster.Bin("kubelet"), extra))
		w.Run("systemctl daemon-reload; systemctl restart " + l.unit)
	}
}

func (l layout) faults() []workerFault {
	flagsAt := map[bool]string{true: "k0sworker.service", false: "kubelet-arg of /etc/rancher/" + l.name}[l.name == "k0s"]
	return []workerFault{
		{
			name: "crash loop", reason: probe.KubeletNotRunning,
			cause: l.setKubeletFlag("no-such-flag"), byHand: l.setKubeletFlag(""),
			shows: []string{"crash loop", "unknown flag: --no-such-flag", flagsAt, "systemctl restart " + l.unit},
		},
		{
			name: "crash loop for a setting", reason: probe.KubeletNotRunning,
			cause: func(w worker) {
				l.setKubeletFlag("max-pods=-1")(w)
				wantNoOtherFaultAcrossRestarts(w)
			},
			byHand: l.setKubeletFlag(""),
			shows:  []string{"crash loop", "invalid configuration", "its settings come from"},
		},
		{
			name: "dead runtime", reason: probe.RuntimeNotReady,
			cause:  shell("echo '[' >" + l.runtimeFile + "; systemctl restart " + l.unit),
			byHand: shell("rm " + l.runtimeFile),
			shows: []string{
				l.socket, "cannot be parsed at line", "its last error is: containerd: ", filepath.Dir(l.runtimeFile),
				"systemctl restart " + l.unit,
			},
		},
		{
			name: "full disk", reason: probe.DiskUnusable,
			cause: shell(fmt.Sprintf(`cat /dev/zero >%[1]s/filler || true
				systemd-run --unit=filler sh -c 'while :; do cat /dev/zero >>%[1]s/filler 2>&- || sleep 0.02; done'`,
				l.runtimeRoot)),
			byHand: shell("systemctl stop filler; rm " + l.runtimeRoot + "/filler"),
			shows:  []string{l.runtimeRoot, "is full"},
		},
		{
			name: "failing sandbox", reason: probe.PodsCannotStart,
			cause:  wrapNetworkPlugin(`echo '{"code": 999, "msg": "the agent is down"}'; exit 1`),
			byHand: unwrapNetworkPlugin,
			shows:  []string{"the agent is down"},
		},
		{
			name: "stopped", reason: probe.KubeletNotRunning, cause: shell("systemctl stop " + l.unit),
			shows: []string{"along with " + l.unit, "systemctl start " + l.unit},
		},
	}
}

// wantNoOtherFaultAcrossRestarts runs doctor without a pause, so that some looks span an exit or a start.
func wantNoOtherFaultAcrossRestarts(w worker) {
	for start := time.Now(); time.Since(start) < 20*time.Second; {
		if r := w.doctor(); r.Verdict == probe.VerdictBroken && r.Reason != probe.KubeletNotRunning {
			w.t.Errorf("got %s: %s", r.Reason, r.Message)
		}
	}
}

// causeAndRepair runs each printed command, and does the work by hand at the first step that asks for some.
func (l layout) causeAndRepair(w worker, f workerFault) {
	f.cause(w)
	w.oracle().await(false)
	var r probe.Report
	defer func() { w.t.Logf("%s: %s\n%s\n%v", r.Reason, r.Message, r.Hint, r.Also) }()
	cluster.Eventually(w.t, "doctor to name the fault alone", func() bool {
		if r = w.doctor(); r.Verdict == probe.VerdictBroken && r.Reason != f.reason {
			w.t.Fatal("that is another fault")
		}
		return f.isNamedBy(faultsOf(r)[0]) && len(r.Also) == 0
	})
	for _, step := range r.Steps {
		if slices.ContainsFunc(generatedFiles, func(file string) bool { return strings.Contains(step.Text, file) }) {
			w.t.Errorf("this step names a generated file: %s", step.Text)
		}
	}
	byHand := 1 + slices.IndexFunc(r.Steps, func(step probe.Step) bool {
		return step.Command == "" || strings.HasPrefix(step.Text, "correct ")
	})
	fixture.Must(w.t, w.follow(r.Steps[:byHand], nil))
	if f.byHand != nil {
		f.byHand(w)
	}
	for range 2 {
		fixture.Must(w.t, w.follow(r.Steps[byHand:], nil))
		w.awaitWorking()
	}
}
