//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const (
	hookDropIn  = "systemd/drop-ins/20-kubelet-ready.conf"
	kubeletUnit = "kubelet.service"
	// agentUnit stands for an operator's service, ordered after the kubelet.
	agentUnit = "agent.service"
)

// systemdNode is a node that has yet to join, whose real kubelet is a unit.
type systemdNode struct {
	*cluster.Systemd
	t       testing.TB
	cluster *cluster.Cluster
}

func newSystemdNode(t testing.TB, kubeletArgs ...string) systemdNode {
	t.Helper()
	installBinary(t)
	c := cluster.Start(t, cluster.Options{})
	k := c.NewKubelet(t, cluster.KubeletOptions{Args: kubeletArgs})
	s := cluster.StartSystemd(t)
	// nsenter gives the kubelet the sandbox's view of the cgroups, not systemd's.
	// The start timeout is one that the hook has to override.
	s.Install(kubeletUnit, fmt.Sprintf(`
[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=nsenter --target %d --mount --cgroup --wd=. %s
Restart=always
RestartSec=200ms
TimeoutStartSec=1s
[Install]
WantedBy=multi-user.target
`, os.Getpid(), strings.Join(k.Command(), " ")))
	s.Install(agentUnit, `
[Unit]
After=kubelet.service
[Service]
ExecStart=sleep infinity
[Install]
WantedBy=multi-user.target
`)
	return systemdNode{s, t, c}
}

// run starts the program on the node.
func (n systemdNode) run(args ...string) *program.Process {
	command := n.Beside(append([]string{binary}, args...)...)
	return program.Command(n.t, command[0], command[1:]...).Go()
}

// ship copies a file from deploy/ into dir, below the directory of units.
func (n systemdNode) ship(dir, name string, oldNew ...string) {
	n.t.Helper()
	n.Install(filepath.Join(dir, filepath.Base(name)), shippedFile(n.t, name, oldNew...))
	n.Ctl("daemon-reload")
}

func (n systemdNode) want(unit, property, want string) {
	n.t.Helper()
	if got := n.Show(unit, property); got != want {
		n.t.Fatalf("%s has %s=%s, want %s", unit, property, got, want)
	}
}

// wantKubeletUntouched checks that the kubelet is running and was never restarted.
func (n systemdNode) wantKubeletUntouched() {
	n.t.Helper()
	n.want(kubeletUnit, "SubState", "running")
	n.want(kubeletUnit, "NRestarts", "0")
}

func (n systemdNode) awaitCrashLoop() {
	n.t.Helper()
	cluster.Eventually(n.t, "two restarts of the kubelet", func() bool {
		restarts, err := strconv.Atoi(n.Show(kubeletUnit, "NRestarts"))
		return err == nil && restarts >= 2
	})
}

func (n systemdNode) wantHookEnd(want string) {
	n.t.Helper()
	if got := n.Show(kubeletUnit, "ExecStartPost"); !strings.Contains(got, want) {
		n.t.Errorf("the hook did not end with %s: %s", want, got)
	}
}

func TestHookHoldsLaterUnitsButNotTheBoot(t *testing.T) {
	n := newSystemdNode(t)
	n.ship("kubelet.service.d", hookDropIn)
	n.Ctl("enable", kubeletUnit)
	n.Ctl("start", "multi-user.target")
	n.Ctl("start", "--no-block", agentUnit)

	request := n.cluster.PendingRequest()
	n.want(kubeletUnit, "SubState", "start-post")
	n.want(agentUnit, "ActiveState", "inactive")

	n.cluster.Approve(request.Name)
	n.Await(agentUnit, "ActiveState", "active")
	n.wantHookEnd("code=exited ; status=0")
	n.wantKubeletUntouched()
}

func TestHookThatGivesUpLeavesTheKubeletRunning(t *testing.T) {
	n := newSystemdNode(t)
	n.ship("kubelet.service.d", hookDropIn, "--timeout=60s", "--timeout=3s")
	start := time.Now()
	n.Ctl("start", "--no-block", kubeletUnit, agentUnit)

	n.Await(agentUnit, "ActiveState", "active")
	if waited := time.Since(start); waited < 3*time.Second {
		t.Errorf("the agent started after %v, before the hook gave up", waited)
	}
	n.wantHookEnd("code=exited ; status=124")
	n.cluster.PendingRequest()
	n.wantKubeletUntouched()
}

func TestHookThatIsFrozenOrMissingLeavesTheKubeletRunning(t *testing.T) {
	n := newSystemdNode(t)
	n.ship("kubelet.service.d", hookDropIn, "65s", "3s")
	n.Ctl("start", "--no-block", kubeletUnit)
	n.Await(kubeletUnit, "SubState", "start-post")
	var hook []byte
	parent := n.Show(kubeletUnit, "ControlPID")
	cluster.Eventually(t, "timeout to start the hook", func() bool {
		hook, _ = os.ReadFile("/proc/" + parent + "/task/" + parent + "/children")
		return len(hook) > 0
	})
	cluster.Run(t, "sh", "-c", "kill -STOP "+string(hook))
	n.Await(kubeletUnit, "ActiveState", "active")
	n.wantHookEnd("code=killed ; status=9")
	n.wantKubeletUntouched()

	removePath(t, installedBinary)
	n.Ctl("restart", kubeletUnit)
	n.wantHookEnd("code=exited ; status=127")
	n.wantKubeletUntouched()
}

func TestHookDoesNotHoldUpARestart(t *testing.T) {
	n := newSystemdNode(t)
	n.ship("kubelet.service.d", hookDropIn)
	n.Ctl("start", "--no-block", kubeletUnit)
	n.cluster.PendingRequest()
	n.want(kubeletUnit, "SubState", "start-post")

	first, start := n.Show(kubeletUnit, "MainPID"), time.Now()
	n.Ctl("kill", "--kill-who=main", "--signal=KILL", kubeletUnit)
	cluster.Eventually(t, "a new kubelet", func() bool {
		pid := n.Show(kubeletUnit, "MainPID")
		return pid != first && pid != "0"
	})
	took := time.Since(start)
	t.Logf("the restart took %v, with RestartSec=200ms", took)
	if took > 5*time.Second {
		t.Error("the hook held up the restart")
	}
}

func TestHookDoesNotHoldUpAKubeletThatExitsAtOnce(t *testing.T) {
	n := newSystemdNode(t)
	n.ship("kubelet.service.d", hookDropIn)
	removePath(t, cluster.KubeletConfigPath)

	start := time.Now()
	if err := n.Try("start", kubeletUnit); err == nil {
		t.Error("systemctl start succeeded although the kubelet exited")
	}
	n.awaitCrashLoop()
	if took := time.Since(start); took > 30*time.Second {
		t.Errorf("two restarts took %v", took)
	}
}

func TestHookDoesNotHoldUpAControlPlaneJoin(t *testing.T) {
	n := newSystemdNode(t)
	n.ship("kubelet.service.d", hookDropIn, "--timeout=60s", "--timeout=1s")
	n.want(kubeletUnit, "TimeoutStartUSec", "10min")
	// No request is approved, so a hook that waits gives up.
	cluster.WriteFile(t, cluster.StaticPodDir+"/kube-apiserver.yaml", nil)
	n.Ctl("restart", kubeletUnit)
	n.wantHookEnd("code=exited ; status=0")

	cluster.WriteFile(t, cluster.StaticPodDir+"/etcd.yaml", nil)
	n.Ctl("restart", kubeletUnit)
	n.wantHookEnd("code=exited ; status=124")
}

func TestCrashLoopDropInKeepsTheKubeletStoppedUntilAJoin(t *testing.T) {
	n := newSystemdNode(t)
	config := []byte(textOf(t, cluster.KubeletConfigPath))
	removePath(t, cluster.KubeletConfigPath)
	n.Ctl("start", kubeletUnit)
	n.awaitCrashLoop()
	n.Ctl("stop", kubeletUnit)

	n.ship("kubelet.service.d", "systemd/kubeadm/30-wait-for-join.conf")
	n.Ctl("start", kubeletUnit)
	n.want(kubeletUnit, "ConditionResult", "no")
	n.want(kubeletUnit, "MainPID", "0")

	// kubeadm writes the file, and then restarts the kubelet itself.
	cluster.WriteFile(t, cluster.KubeletConfigPath, config)
	n.Ctl("restart", kubeletUnit)
	n.cluster.PendingRequest()
}

func TestOneshotHoldsItsDependentsButNotTheBoot(t *testing.T) {
	const gate = "kubelet-ready.service"
	n := newSystemdNode(t)
	n.ship(".", "systemd/"+gate)
	n.ship("agent.service.d", "systemd/drop-ins/require-kubelet-ready.conf")
	n.Ctl("enable", agentUnit)

	n.Ctl("start", "multi-user.target", kubeletUnit)
	request := n.cluster.PendingRequest()
	n.want(gate, "ActiveState", "activating")
	n.want(agentUnit, "ActiveState", "inactive")

	n.cluster.Approve(request.Name)
	n.Await(agentUnit, "ActiveState", "active")
	n.want(gate, "Result", "success")

	// An earlier success does not open the gate, and nor does ending the wait.
	linkNodeCertificate(t, testca.New("another cluster"))
	n.Ctl("restart", "--no-block", agentUnit)
	n.Await(gate, "ActiveState", "activating")
	n.Await(agentUnit, "ActiveState", "inactive")
	n.Ctl("kill", gate)
	n.Await(agentUnit, "Job", "")
	n.want(agentUnit, "ActiveState", "inactive")
}

func TestServeUnitWorksUnderItsHardening(t *testing.T) {
	const unit = "kubelet-ready-serve.service"
	awaitReadyz := func(want int) {
		t.Helper()
		cluster.Eventually(t, fmt.Sprint("/readyz to answer ", want), func() bool {
			status, _ := fetchPage(t, "http://127.0.0.1:10281/readyz")
			return status == want
		})
	}
	n := newSystemdNode(t)
	n.ship(".", "systemd/"+unit)
	n.Ctl("enable", unit)
	n.Ctl("start", "multi-user.target", kubeletUnit)
	awaitReadyz(http.StatusServiceUnavailable)
	wantUnprivileged(t, "/proc/"+n.Show(unit, "MainPID"), "/etc/kubernetes", "/var/lib/kubelet")

	n.cluster.Approve(n.cluster.PendingRequest().Name)
	awaitReadyz(http.StatusOK)
	removePath(t, cluster.CertDir)
	awaitReadyz(http.StatusServiceUnavailable)
	linkNodeCertificate(t, n.cluster.CA)
	awaitReadyz(http.StatusOK)

	n.want(unit, "NRestarts", "0")
	n.Ctl("stop", unit)
	n.want(unit, "Result", "success")
}

// This checks the units as the system manager loads them, among the machine's own.
func TestUnitsPassSystemdAnalyzeVerify(t *testing.T) {
	installBinary(t)
	dir := t.TempDir()
	const service = "[Service]\nExecStart=/bin/true\n"
	args := []string{"verify"}
	for name, text := range map[string]string{
		kubeletUnit:                   service,
		agentUnit:                     service,
		"kubelet.service.d/20.conf":   shippedFile(t, hookDropIn),
		"kubelet.service.d/30.conf":   shippedFile(t, "systemd/kubeadm/30-wait-for-join.conf"),
		"agent.service.d/10.conf":     shippedFile(t, "systemd/drop-ins/require-kubelet-ready.conf"),
		"kubelet-ready.service":       shippedFile(t, "systemd/kubelet-ready.service"),
		"kubelet-ready-serve.service": shippedFile(t, "systemd/kubelet-ready-serve.service"),
		bootReportUnit + ".service":   shippedFile(t, "systemd/"+bootReportUnit+".service"),
		bootReportUnit + ".timer":     shippedFile(t, "systemd/"+bootReportUnit+".timer"),
	} {
		path := cluster.WriteFile(t, filepath.Join(dir, name), []byte(text))
		cluster.Run(t, "chmod", "644", path)
		if filepath.Ext(name) != ".conf" {
			args = append(args, path)
		}
	}
	// Most findings leave the exit status at 0.
	out, err := exec.CommandContext(t.Context(), "systemd-analyze", args...).CombinedOutput()
	if err != nil || len(out) > 0 {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}
