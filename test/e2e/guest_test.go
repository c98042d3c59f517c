//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// guestIsOld is set for Debian 12, which has systemd 252, containerd 1.6 and cgroup v1.
var guestIsOld = os.Getenv("E2E_GUEST_SUITE") == "bookworm"

// A machine is the guest, and the cluster that it joins.
type machine struct {
	*cluster.Guest
	t       *testing.T
	cluster *cluster.Cluster
}

// TestWholeMachine boots one guest, and takes it through its life. Each part
// leaves the node as it found it, and a failure ends the test. To run some of
// the repairs alone, name the join and the chart too:
// -run 'WholeMachine/(^join|chart|swap)'.
func TestWholeMachine(t *testing.T) {
	installBinary(t)
	c := cluster.Start(t, cluster.Options{Guests: true, Scheduler: true})
	g := c.StartGuest()
	machine{g, t, c}.install()
	part := func(name string, run func(machine)) {
		passed := t.Run(name, func(t *testing.T) {
			m := machine{g.In(t), t, c}
			defer m.showJournalOnFailure()
			run(m)
		})
		if !passed {
			t.FailNow()
		}
	}
	part("boot as a new machine", machine.bootAsNew)
	part("boot with a bad token in the user data", machine.reportBadToken)
	part("a distribution's unit that is refused", machine.nameRejectedPassword)
	part("request that stays pending", machine.reportPendingRequest)
	part("fail to become a node without a runtime", machine.failToJoin)
	part("join", machine.join)
	part("impostor in a container", machine.ignoreImpostor)
	part("restart of a distribution's unit", machine.restartStoppedUnit)
	part("chart", machine.runChart)
	if !guestIsOld {
		part("the runtime's own driver", machine.takeDriverFromRuntime)
	}
	for _, f := range faults {
		if guestIsOld || !f.needsOldGuest {
			part(f.name, f.causeAndRepair)
		}
	}
	part("boot as a node", machine.bootAsNode)
	part("boot with the program in opt", machine.bootWithProgramInOpt)
}

func (m machine) showJournalOnFailure() {
	if m.t.Failed() {
		log, _ := m.Try("journalctl -u kubelet -n 25 --no-pager -o cat | cut -c1-400")
		m.t.Log(log)
	}
}

// install packs the program as a release does, and sets up all that docs/systemd.md offers.
func (m machine) install() {
	stage := m.t.TempDir()
	root, err := filepath.Abs("../..")
	fixture.Must(m.t, err)
	const pack = `cd "$0"; cp "$1" .; "$2/hack/stage" . v0.0.1 0
		VERSION=v0.0.1 ARCH=amd64 MAINTAINER=tests "$2/hack/nfpm" package ` +
		`--config "$2/hack/nfpm.yaml" --packager deb --target package.deb`
	cluster.Run(m.t, "sh", "-ec", pack, stage, binary, root)
	m.Write("/tmp/package.deb", []byte(textOf(m.t, stage+"/package.deb")))
	m.Write("/etc/systemd/system/agent.service",
		[]byte("[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"))
	m.Run(`apt-get install -qq /tmp/package.deb
		cd /usr/share/kubelet-ready/deploy/systemd
		install -Dm644 -t /etc/systemd/system/kubelet.service.d drop-ins/20-kubelet-ready.conf
		install -Dm644 -t /etc/systemd/system/agent.service.d drop-ins/require-kubelet-ready.conf
		systemctl enable kubelet-ready-serve agent`)
}

func (m machine) await(what, script string) {
	m.t.Helper()
	m.Eventually(what, func() bool {
		_, status := m.Try(script)
		return status == 0
	})
}

// readyzIs returns a script that succeeds if /readyz answers with status. The guest has no HTTP client.
func readyzIs(status int) string {
	return fmt.Sprintf(`bash -c 'exec 3<>/dev/tcp/127.0.0.1/10281; `+
		`printf "GET /readyz HTTP/1.0\r\n\r\n" >&3; `+
		`grep -q "^HTTP.* %d " <&3'`, status)
}

func (m machine) bootAsNew() {
	m.prepareBadJoin()
	m.Reboot()
	if got := m.Run("systemctl is-active agent kubelet-ready || true"); got != "inactive\nactivating" {
		m.t.Errorf("the agent and the gate are:\n%s", got)
	}
	m.await("serve to say no", readyzIs(503))
	fixture.Contains(m.t, m.doctor(probe.KubeconfigMissing), "\n  this node has not joined a cluster")
	// The hook logs at each of the kubelet's starts.
	log := m.Run("journalctl -b -u kubelet -o cat")
	if strings.Contains(log, "rancher") || !strings.Contains(log, "reason=KubeconfigMissing") {
		m.t.Errorf("the hook has logged:\n%s", log)
	}
}

func (m machine) bootAsNode() {
	// containerd 1.6 keeps the name of a sandbox whose start is cut short, so the chart's pod has to finish its own.
	const podRuns = "test $(ctr -n k8s.io tasks list | grep -c RUNNING) -ge 2"
	m.await("the chart's pod to run", podRuns)
	m.Reboot()
	m.await("the chart's pod to run again", podRuns)
	m.await("the gate to let the agent start", "systemctl is-active agent")
	m.await("serve to say yes", readyzIs(200))
	m.awaitHealthy()
}

// bootWithProgramInOpt moves the program to where a system with a read-only /usr keeps it, and changes no unit.
func (m machine) bootWithProgramInOpt() {
	const program = "/opt/bin/kubelet-ready"
	m.Run("mkdir -p /opt/bin; mv " + installedBinary + " " + program)
	m.bootAsNode()
	m.Run("test $(readlink /proc/$(systemctl show --value -p MainPID kubelet-ready-serve)/exe) = " + program)
	m.await("the hook to pass", "systemctl show -p ExecStartPost kubelet | grep -q 'code=exited ; status=0'")

	m.Run("systemctl stop kubelet; systemctl start " + bootReportUnit)
	m.awaitBootReport(probe.KubeletNotRunning, "is stopped", "systemctl start kubelet")
	m.Run("systemctl start kubelet")
	m.awaitEndOfBootReport()
}

// codeBlock returns the first block of code after a heading in a page of the docs.
func codeBlock(t testing.TB, page, heading string) string {
	block := regexp.MustCompile("(?s)" + heading + "\n.*?```\\w+\n(.*?)```").FindStringSubmatch(textOf(t, page))
	if block == nil {
		t.Fatalf("%s has no code under %s", page, heading)
	}
	return block[1]
}

func joinScript(t *testing.T) string {
	return codeBlock(t, "../../docs/systemd.md", "## A join script")
}

func cloudInitRecipe(t *testing.T) string {
	return codeBlock(t, "../../docs/systemd.md", "## cloud-init")
}

// cloudInitCommand returns the commands of that recipe.
func cloudInitCommand(t *testing.T) string {
	var recipe struct{ Runcmd []string }
	fixture.Must(t, yaml.Unmarshal([]byte(cloudInitRecipe(t)), &recipe))
	return strings.Join(recipe.Runcmd, "\n")
}

func (m machine) failToJoin() {
	m.Run("systemctl stop containerd; cp " + cluster.JoinConfigPath + " /tmp/join.yaml; " +
		"echo 'timeouts: {kubeletHealthCheck: 5s}' >>" + cluster.JoinConfigPath)
	if output, status := m.Try(joinScript(m.t)); status == 0 {
		m.t.Fatalf("the script passed:\n%s", output)
	}
	screen := m.doctor(probe.RuntimeNotReady)
	fixture.Contains(m.t, screen, "containerd.sock")
	output, status := m.Try(cloudInitCommand(m.t))
	if status != 1 || !strings.Contains(output, "NODE NOT WORKING: RuntimeNotReady") {
		m.t.Errorf("cloud-init's command exited %d:\n%s", status, output)
	}
	m.Eventually("the reason on the console", func() bool {
		return strings.Contains(m.Console(), "NODE NOT WORKING: RuntimeNotReady")
	})
	m.Run("cp /tmp/join.yaml " + cluster.JoinConfigPath + "; systemctl stop kubelet; " +
		"rm -rf /etc/kubernetes/* /var/lib/kubelet/*; systemctl start containerd")
}

func (m machine) join() {
	// This is for a run without the first boot.
	m.Run("systemctl daemon-reload; systemctl start kubelet-ready-serve; rm -f /etc/cloud/cloud-init.disabled")
	m.rerunCloudInit(cloudInitRecipe(m.t))
	m.awaitCloudInit()
	m.Run(strings.Replace(joinScript(m.t), "kubeadm join", ":", 1))
	if node := m.node(); node.Annotations["example.com/provisioned"] != "true" || !m.isReady() {
		m.t.Errorf("the Node is %+v", node)
	}
	fixture.Contains(m.t, m.Run("systemctl show -p ExecStartPost kubelet"), "code=exited ; status=0")
	m.await("the hardened serve to say yes", readyzIs(200))
	m.awaitHealthy()
	m.wantNoBootReport()
	if screen := m.Run("kubelet-ready doctor"); strings.Count(screen, "\n") > 3 {
		m.t.Errorf("a healthy node gets:\n%s", screen)
	}
	screen, status := m.Try("setpriv --reuid=65534 --regid=65534 --clear-groups kubelet-ready doctor")
	if !strings.HasPrefix(screen, "CANNOT TELL: PermissionDenied") || status != 3 {
		m.t.Errorf("without root, status %d:\n%s", status, screen)
	}
}

// ignoreImpostor runs a root process named kubelet in a container that shares the
// host's processes, and stops the real one, which would otherwise be preferred.
func (m machine) ignoreImpostor() {
	m.Run(`mkdir /opt/impostor; cd /opt/impostor
		sed 's/client-certificate.*/exec: {apiVersion: client.authentication.k8s.io\/v1beta1, ` +
		`command: touch, args: [\/opt\/impostor\/run]}/' /etc/kubernetes/kubelet.conf >kubeconfig
		cp /bin/dash kubelet
		ctr -n k8s.io run -d --null-io --with-ns pid:/proc/1/ns/pid --mount type=bind,src=/usr,dst=/usr,options=rbind:ro \
			--mount type=bind,src=/lib,dst=/lib,options=rbind:ro --mount type=bind,src=/lib64,dst=/lib64,options=rbind:ro \
			--mount type=bind,src=$PWD,dst=$PWD,options=rbind:ro ` + cluster.BusyboxImage + ` impostor \
			$PWD/kubelet -c '/usr/bin/sleep 1000; :' --kubeconfig=$PWD/kubeconfig </dev/null
		systemctl stop kubelet`)
	m.await("the impostor to run as root", "pgrep -u root -x kubelet")
	fixture.Contains(m.t, m.Run("kubelet-ready check --output=json"), `"kubeconfig": "`+cluster.KubeconfigPath)
	m.Run("kubelet-ready wait")
	m.doctor(probe.KubeletNotRunning)
	m.Run("test ! -e /opt/impostor/run")
	// Its kubeconfig does run the plugin, when root chooses it.
	m.Run("kubelet-ready check --kubeconfig /opt/impostor/kubeconfig || test -e /opt/impostor/run")
	m.Run("ctr -n k8s.io tasks delete --force impostor; systemctl start kubelet")
	m.awaitHealthy()
}

// restartStoppedUnit runs the restart command for RKE2 on two stand-in units, which conflict as RKE2's own do.
func (m machine) restartStoppedUnit() {
	const unit = "[Unit]\nConflicts=%s\n[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
	m.Write("/run/systemd/system/rke2-agent.service", fmt.Appendf(nil, unit, "rke2-server.service"))
	m.Write("/run/systemd/system/rke2-server.service", fmt.Appendf(nil, unit, "rke2-agent.service"))
	m.Run("systemctl enable rke2-agent")
	m.Run(distro.At("/var/lib/rancher/rke2/agent/kubelet.kubeconfig").Restart)
	m.Run("systemctl is-active rke2-agent; test $(systemctl is-active rke2-server) = inactive; " +
		"systemctl disable --now rke2-agent")
}

func (m machine) node() *corev1.Node {
	node, err := m.cluster.Admin.CoreV1().Nodes().Get(m.t.Context(), cluster.GuestName, metav1.GetOptions{})
	if err != nil {
		return &corev1.Node{}
	}
	return node
}

// readiness returns the Node's Ready condition, as the API server has it.
func (m machine) readiness() corev1.NodeCondition {
	for _, condition := range m.node().Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func (m machine) isReady() bool { return m.readiness().Status == corev1.ConditionTrue }

// isSettled reports whether the running kubelet has said that the Node is Ready. A Ready condition
// left by an earlier kubelet does not count, since the new one may yet report that it is starting.
func (m machine) isSettled() bool {
	var started int64
	output, _ := m.Try(`date +%s -d "$(systemctl show --value -p ExecMainStartTimestamp kubelet)"`)
	_, err := fmt.Sscan(output, &started)
	ready := m.readiness()
	return err == nil && ready.Status == corev1.ConditionTrue && ready.LastHeartbeatTime.Unix() > started
}

func (m machine) awaitHealthy() {
	m.t.Helper()
	m.Eventually("the Node to be Ready", m.isSettled)
	var screen string
	defer func() {
		if m.t.Failed() {
			m.t.Log(screen)
		}
	}()
	m.Eventually("doctor to agree", func() bool {
		var status int
		screen, status = m.Try("kubelet-ready doctor")
		return status == 0
	})
}

// doctor requires the verdict on a node that does not work, and returns the screen.
func (m machine) doctor(reason probe.Reason) string {
	m.t.Helper()
	var screen string
	var status int
	m.Eventually("doctor to read the journal", func() bool {
		screen, status = m.Try("kubelet-ready doctor")
		return !strings.Contains(screen, slowJournal)
	})
	m.t.Log("\n" + screen)
	if status != 1 || !strings.HasPrefix(screen, "NODE NOT WORKING: "+string(reason)+"\n") {
		m.t.Fatalf("want status 1 and %s, got status %d", reason, status)
	}
	return screen
}

// follow runs each command on a screen, on the machine that its step names. It runs those of the node with run. byHand
// is what the operator does for a first step that leaves a choice.
func (m machine) follow(screen, byHand string, run func(string) string) {
	m.t.Helper()
	_, advice, _ := strings.Cut(screen, "What to do:\n")
	advice, _, _ = strings.Cut(advice, "\n\n")
	var token string
	for i, step := range regexp.MustCompile(`(?m)^  \d+\. (.*)(?:\n {7}(.*))?`).FindAllStringSubmatch(advice, -1) {
		command := strings.ReplaceAll(step[2], "TOKEN", token)
		switch {
		case command == "":
		case strings.HasPrefix(step[1], "On a control plane"):
			token = m.cluster.Shell(lookingAgain(command))
		default:
			run(command)
		}
		if i == 0 && byHand != "" {
			m.Run(byHand)
		}
	}
}

// runAndGoOn runs a command as an operator does who pastes all the steps, whether or not one of them fails.
func (m machine) runAndGoOn(command string) string {
	output, status := m.Try(command)
	if status != 0 {
		m.t.Logf("a step exited %d: %s", status, output)
	}
	return output
}
