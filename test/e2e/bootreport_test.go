//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const (
	bootReportUnit  = "kubelet-ready-boot-report"
	bootReportStart = "kubelet-ready boot report: "
	wrongToken      = "abcdef.fedcba9876543210"
	// slowJournal is in a report for which the emulated journalctl, on a busy machine, took longer than doctor waits.
	slowJournal = "journalctl timed out"
)

var bootstrapToken = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)

// seed gives cloud-init the user data of a new machine.
func (m machine) seed(userData string) {
	m.Write("/var/lib/cloud/seed/nocloud/user-data", []byte(userData))
	m.Write("/var/lib/cloud/seed/nocloud/meta-data", fmt.Appendf(nil, "instance-id: %q\n", m.t.Name()))
}

// onlyJoin returns user data that prints nothing of ours.
func onlyJoin(config string) string {
	return "#cloud-config\nruncmd:\n  - kubeadm join --config " + config + "\n"
}

// rerunCloudInit starts the stages of a first boot, and does not wait for the last, which runs the commands.
func (m machine) rerunCloudInit(userData string) {
	m.seed(userData)
	m.Run("cloud-init clean")
	// Since cloud-init 24.3, one main process runs all stages, and the second stage has another name.
	m.Run(`for stage in cloud-init-main cloud-init-local cloud-init cloud-init-network cloud-config; do
			if systemctl cat $stage.service >/dev/null 2>&1; then systemctl restart $stage; fi
		done`)
	m.Run("systemctl restart --no-block cloud-final")
}

func (m machine) awaitCloudInit() {
	m.await("cloud-init to succeed", "systemctl is-active cloud-final")
}

// bootReports returns those on the console, as the journal has written them there.
func (m machine) bootReports() (reports []string) {
	for line := range strings.Lines(m.Console()) {
		if strings.Contains(line, bootReportStart) {
			reports = append(reports, "")
		}
		if len(reports) > 0 && strings.Contains(line, "] kubelet-ready[") {
			reports[len(reports)-1] += line
		}
	}
	return slices.DeleteFunc(reports, func(report string) bool { return strings.Contains(report, slowJournal) })
}

// awaitBootReport waits for the latest report to hold the texts, and requires that the console has no secret.
func (m machine) awaitBootReport(reason probe.Reason, texts ...string) {
	m.t.Helper()
	var last string
	defer func() { m.t.Log("\n" + last) }()
	m.Eventually("the cause on the console", func() bool {
		for _, report := range m.bootReports() {
			last = report
		}
		return workerFault{shows: texts}.isNamedBy(probe.Fault{Message: last})
	})
	fixture.Contains(m.t, last, bootReportStart+"NODE NOT WORKING: "+string(reason))
	fixture.Contains(m.t, m.Run("journalctl -b -o cat -u "+bootReportUnit), texts...)
	if len(last) > 4096 {
		m.t.Errorf("the report has %d bytes", len(last))
	}
	if console := m.Console(); bootstrapToken.MatchString(console) || strings.Contains(console, "PRIVATE KEY") {
		m.t.Error("the console holds a secret")
	}
}

// prepareBadJoin makes the next boot that of an image with the timer, whose user data has a token that is unknown.
func (m machine) prepareBadJoin() {
	config := bootstrapToken.ReplaceAllString(m.Run("cat "+cluster.JoinConfigPath), wrongToken)
	m.Write("/etc/kubeadm/bad.yaml", []byte(config+"\ntimeouts: {discovery: 45s}\n"))
	m.seed(onlyJoin("/etc/kubeadm/bad.yaml"))
	m.Write("/etc/systemd/system/"+bootReportUnit+".timer.d/sooner.conf", []byte("[Timer]\nOnBootSec=30s\n"))
	m.Run("test $(systemctl is-enabled " + bootReportUnit + ".timer) = disabled; " +
		"systemctl enable " + bootReportUnit + ".timer; rm /etc/cloud/cloud-init.disabled")
}

// reportBadToken goes on from that boot, which has reached multi-user.target.
func (m machine) reportBadToken() {
	m.awaitBootReport(probe.KubeconfigMissing, "has not joined")
	// By now, the pause between two looks may be longer than kubeadm tries.
	m.await("kubeadm to run", "pgrep -x kubeadm")
	m.Run("systemctl restart " + bootReportUnit)
	m.awaitBootReport(probe.KubeconfigMissing, "kubeadm join started", "kubeadm token create --print-join-command")
	m.awaitBootReport(probe.KubeconfigMissing, `token ID "abcdef"`, "so its token is wrong or has expired",
		"kubeadm token create --print-join-command")
	m.Run("systemctl stop " + bootReportUnit)
}

// reportPendingRequest leaves the cluster with the binding that doctor has printed, which the next join then needs.
func (m machine) reportPendingRequest() {
	m.cluster.Kubectl("delete", "clusterrolebinding", "kubeadm:node-autoapprove-bootstrap")
	m.rerunCloudInit(onlyJoin(cluster.JoinConfigPath))
	m.await("the kubelet to write its kubeconfig", "test -e "+cluster.KubeconfigPath)
	m.Run("systemctl start " + bootReportUnit)
	m.awaitBootReport(probe.CertificateMissing, "kubectl certificate approve csr-")

	m.wantPendingFromOutside()

	// The console has only the first report of this cause, which may lack the step for the binding.
	var screen string
	m.Eventually("doctor to miss the binding", func() bool {
		screen = m.doctor(probe.CertificateMissing)
		return strings.Contains(screen, "the next node will wait too")
	})
	m.follow(screen, "", m.Run)
	m.awaitCloudInit()
	m.awaitEndOfBootReport()
	m.Run("systemctl stop kubelet; rm -rf /etc/kubernetes/* /var/lib/kubelet/*")
	m.cluster.Kubectl("delete", "node", cluster.GuestName)
}

func (m machine) awaitEndOfBootReport() {
	m.await("the report to end, and not to fail", "test $(systemctl is-active "+bootReportUnit+") = inactive")
}

// wantNoBootReport starts the unit on a node that works, and then turns it and cloud-init off for later boots.
func (m machine) wantNoBootReport() {
	before := len(m.bootReports())
	m.Run("systemctl start " + bootReportUnit)
	m.awaitEndOfBootReport()
	if reports := m.bootReports(); len(reports) != before {
		m.t.Errorf("after a good join, the console has:\n%s", reports[before:])
	}
	m.Run("systemctl disable " + bootReportUnit + ".timer; touch /etc/cloud/cloud-init.disabled")
}

// nameRejectedPassword has a stand-in for k3s's agent, which goes on trying and logs this each time.
func (m machine) nameRejectedPassword() {
	const said = "Waiting to retrieve agent configuration; server is not ready: Node password rejected, duplicate hostname"
	m.Write("/run/systemd/system/k3s-agent.service",
		[]byte("[Service]\nType=notify\nExecStart=sh -c 'echo level=info msg=\""+said+"\"; exec sleep infinity'\n"))
	m.Run("systemctl daemon-reload; systemctl start --no-block k3s-agent")
	m.await("the unit to log", "journalctl -u k3s-agent | grep -q rejected")
	fixture.Contains(m.t, m.doctor(probe.KubeconfigMissing), "k3s-agent.service", said, "a name of its own")
	m.Run("systemctl stop k3s-agent; rm /run/systemd/system/k3s-agent.service")
}

// wantPendingFromOutside requires nodes to list the machine, which has no Node, with the command that doctor prints.
func (m machine) wantPendingFromOutside() {
	request := m.cluster.Kubectl("get", "csr", "-o=jsonpath={.items[0].metadata.name}")
	var screen string
	m.Eventually("the request to be a minute old", func() bool {
		screen = m.cluster.Shell(binary + " nodes || true")
		return !strings.Contains(screen, "Starting")
	})
	m.t.Log("\n" + screen)
	fixture.Contains(m.t, screen, "1 MACHINE WAITS FOR A CERTIFICATE",
		"CertificateMissing (1 name without a Node)\n  "+cluster.GuestName+" ",
		"anyone with a token can claim a node's name", "kubectl certificate approve "+request+"\n")
}
