//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/probe"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// A fault is caused for real on the guest, and repaired by what doctor prints.
type fault struct {
	name   string
	cause  func(machine)
	reason probe.Reason
	shows  []string
	hides  []string
	// byHand is the command that the operator chooses, where doctor's first step leaves a choice.
	byHand string
	// broken runs once the cluster has seen the node fail.
	broken func(machine)
	// unseen is set where the cluster sees nothing wrong at once.
	unseen bool
	// needsOldGuest is set for a fault that a current stack cannot have.
	needsOldGuest bool
	// twice is set for the repair of a credential, which is pasted a second time once it has worked.
	twice bool
	// withPod tries a new pod after the fault and after its repair, and pastes that repair twice. A pod is slow here.
	withPod bool
}

const (
	// restart returns once the old kubelet has gone, and does not wait for the hook of the new one.
	restart      = "systemctl stop kubelet; systemctl start --no-block kubelet"
	proxyFile    = "/etc/systemd/system/kubelet.service.d/proxy.conf"
	watchdogFile = "/etc/systemd/system/kubelet.service.d/watchdog.conf"
)

func script(text string) func(machine) { return func(m machine) { m.Run(text) } }

// store overwrites the link's target, and restarts the kubelet.
func store(issue issuer) func(machine) {
	return func(m machine) {
		m.Write(link, issue(m.cluster, cluster.GuestName).PEM())
		m.Run(dropSpares + "; test ! -e " + cluster.BootstrapKubeconfigPath + "; " + restart)
	}
}

// stopRuntime stops containerd, and waits the half minute that the kubelet takes to report it.
func stopRuntime(m machine) {
	m.Run("systemctl stop containerd")
	m.Eventually("the Node to name the runtime", func() bool {
		return strings.Contains(m.readiness().Message, "container runtime is down")
	})
}

// joinScriptFails requires the join script to time out. It leaves out kubeadm join, which would restart the kubelet.
func joinScriptFails(m machine) {
	gate := strings.NewReplacer("kubeadm join", ":", "--timeout=5m", "--timeout=10s").Replace(joinScript(m.t))
	if output, status := m.Try(gate); status != 124 || !strings.Contains(output, "NodeNotReady") {
		m.t.Errorf("the join script exited %d:\n%s", status, output)
	}
}

func (m machine) oracle() oracle { return oracle{m.t, m.cluster, 100 * time.Second} }

func (m machine) outsider() outsider {
	return outsider{m.t, m.cluster, cluster.GuestName, m.Eventually, time.Minute}
}

func setDriver(name string) string {
	return fmt.Sprintf("sed -i 's/^cgroupDriver: .*/cgroupDriver: %s/' %s", name, cluster.KubeletConfigPath)
}

// takeDriverFromRuntime gives the kubelet another cgroup driver, which does no harm beside containerd 2.
func (m machine) takeDriverFromRuntime() {
	m.Run(setDriver("cgroupfs") + "; " + restart + "; kubelet-ready wait --require=heartbeat")
	m.awaitHealthy()
	m.oracle().await(true)
	m.Run("kubelet-ready doctor --strict; " + setDriver("systemd"))
	m.oracle().clear()
}

var faults = []fault{
	{
		name:   "stopped",
		cause:  script("systemctl stop kubelet"),
		reason: probe.KubeletNotRunning,
		shows:  []string{"is stopped"},
		broken: func(m machine) {
			fixture.Contains(m.t, m.Run("kubelet-ready check"),
				"CREDENTIAL OK, but", "the kubelet is stopped", "kubelet-ready doctor")
		},
	},
	{
		name: "masked",
		cause: script("mv /etc/systemd/system/kubelet.service /usr/lib/systemd/system; " +
			"systemctl reenable kubelet; systemctl mask --now kubelet"),
		reason: probe.KubeletNotRunning,
		shows:  []string{"masked"},
		unseen: true,
	},
	{
		name:    "swap",
		cause:   script("head -c 8M /dev/zero | install -m 600 /dev/stdin /swap; mkswap /swap; swapon /swap; " + restart),
		reason:  probe.KubeletNotRunning,
		shows:   []string{"crash loop", "running with swap on is not supported", "swapoff -a"},
		broken:  func(m machine) { m.await("a second exit", "test $(systemctl show --value -p NRestarts kubelet) -gt 1") },
		withPod: true,
	},
	{
		name:    "configuration gone",
		cause:   script("rm " + cluster.KubeletConfigPath + "; " + restart),
		reason:  probe.KubeletNotRunning,
		shows:   []string{"config.yaml does not exist", "kubeadm upgrade node phase kubelet-config"},
		withPod: true,
	},
	{
		// This setting is the default from 1.35 on.
		name: "cgroup v1", needsOldGuest: true,
		cause:   script("echo 'failCgroupV1: true' >>" + cluster.KubeletConfigPath + "; " + restart),
		reason:  probe.KubeletNotRunning,
		shows:   []string{"this machine has cgroup v1", "failCgroupV1 in " + cluster.KubeletConfigPath + " to false"},
		byHand:  "sed -i 's/^failCgroupV1: true/failCgroupV1: false/' " + cluster.KubeletConfigPath,
		withPod: true,
	},
	{
		name: "cgroup drivers", needsOldGuest: true,
		cause: func(m machine) {
			m.Run(setDriver("cgroupfs") + "; " + restart + "; kubelet-ready wait --require=heartbeat")
			m.Eventually("the Node to be Ready", m.isSettled)
			m.oracle().awaitReadyNode()
		},
		reason:  probe.PodsCannotStart,
		shows:   []string{"config.yaml is cgroupfs", "SystemdCgroup = true", "expected cgroupsPath"},
		byHand:  setDriver("systemd"),
		unseen:  true,
		withPod: true,
	},
	{
		name:   "unknown flag",
		cause:  script("echo KUBELET_EXTRA_ARGS=--network-plugin=cni >/etc/default/kubelet; " + restart),
		reason: probe.KubeletNotRunning,
		shows:  []string{"unknown flag: --network-plugin", "in /etc/default/kubelet"},
		unseen: true,
		byHand: "rm /etc/default/kubelet",
	},
	{
		name: "watchdog",
		cause: func(m machine) {
			const dropIn = "[Service]\nRestart=no\nWatchdogSec=10\nUnsetEnvironment=NOTIFY_SOCKET WATCHDOG_USEC\n"
			m.Write(watchdogFile, []byte(dropIn))
			m.Run("systemctl daemon-reload; " + restart)
			m.await("the watchdog to end the kubelet", "systemctl is-failed kubelet")
		},
		reason: probe.KubeletNotRunning,
		shows:  []string{"watchdog"},
		hides:  []string{"its last error"},
		unseen: true,
		byHand: "rm " + watchdogFile + "; systemctl daemon-reload",
	},
	{
		name:   "runtime stopped",
		cause:  stopRuntime,
		reason: probe.RuntimeNotReady,
		shows:  []string{"containerd.service is stopped"},
		broken: joinScriptFails,
	},
	{
		name:   "renamed",
		cause:  script("hostnamectl set-hostname w1.example; " + restart),
		reason: probe.NodeNameMismatch,
		shows:  []string{"itself w1.example", "node w1", "--hostname-override=w1"},
		hides:  []string{"token"},
	},
	{
		name: "Node deleted",
		cause: func(m machine) {
			m.cluster.Kubectl("cordon", cluster.GuestName)
			m.cluster.Kubectl("delete", "node", cluster.GuestName)
		},
		reason: probe.NodeNotRegistered,
		shows:  []string{"without the cordon, taints and labels"},
	},
	{
		name: "registration refused",
		cause: func(m machine) {
			apply(m.t, m.cluster, refuseLabel)
			m.Run("echo KUBELET_EXTRA_ARGS=--node-labels=refused=yes >/etc/default/kubelet; systemctl stop kubelet")
			m.cluster.Kubectl("delete", "node", cluster.GuestName)
			m.Run("systemctl start kubelet")
			m.await("the kubelet to try", "journalctl -u kubelet -n 400 | grep -q 'not today'")
		},
		reason: probe.NodeNotRegistered,
		shows:  []string{"Unable to register node", "not today", "that fault is the cluster's"},
		byHand: "rm /etc/default/kubelet; " + restart,
	},
	{
		name: "dead proxy",
		cause: script("printf '[Service]\\nEnvironment=HTTPS_PROXY=http://me:hunter2@127.0.0.1:3128\\n' >" + proxyFile +
			"; systemctl daemon-reload; " + restart),
		reason: probe.ServerUnreachable,
		shows:  []string{"http://127.0.0.1:3128", proxyFile, "NO_PROXY"},
		hides:  []string{"hunter2"},
		broken: script("kubelet-ready check"),
		byHand: "echo Environment=NO_PROXY=198.51.100.100 >>" + proxyFile,
	},
	{
		name:   "expired",
		cause:  store(expiredPair),
		reason: probe.CertificateExpired,
		hides:  []string{"clock"},
		twice:  true,
	},
	{
		name: "foreign with the clock a little off",
		cause: func(m machine) {
			store(foreignPair)(m)
			m.Run("date -s '+3 minutes'")
		},
		reason: probe.Unauthorized,
		hides:  []string{"Keep the certificates"},
		byHand: "date -s '-3 minutes'",
		twice:  true,
	},
	{
		name:   "clock two years ahead",
		cause:  script("date -s '+2 years'"),
		reason: probe.ClockSkew,
		shows:  []string{"about 2y"},
		hides:  []string{"token", "mv ", "new certificate", "renew"},
		unseen: true,
		broken: func(m machine) {
			screen, _ := m.Try("kubelet-ready check")
			fixture.Contains(m.t, screen, "NOT READY: CertificateExpired", "1. Keep the certificates")
		},
		byHand: "date -s '-2 years'",
	},
}

const refuseLabel = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refuse}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}]}
  validations: [{expression: "!('refused' in object.metadata.labels)", message: not today}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refuse}
spec: {policyName: refuse, validationActions: [Deny]}
`

func (f fault) causeAndRepair(m machine) {
	m.awaitChart()
	f.cause(m)
	if !f.unseen {
		m.Eventually("the cluster to see the node fail", func() bool { return !m.isReady() })
	}
	if f.broken != nil {
		f.broken(m)
	}
	if f.withPod {
		m.oracle().await(false)
	}
	screen := m.doctor(f.reason)
	fixture.Contains(m.t, screen, f.shows...)
	for _, text := range f.hides {
		if strings.Contains(screen, text) {
			m.t.Errorf("do not want %q on the screen", text)
		}
	}

	m.outsider().await(f.name, f.reason)
	m.outsider().wantAgreement(false)
	repairCleanly(m.t, m.cluster, m.Run, func() { f.repair(m, screen) })
}

func (f fault) repair(m machine, screen string) {
	m.follow(screen, f.byHand, m.Run)
	m.awaitHealthy()
	if f.twice || f.withPod {
		m.follow(screen, "", m.runAndGoOn)
		m.awaitHealthy()
	}
	if f.withPod {
		pods := m.oracle()
		pods.await(true)
		m.Run("kubelet-ready doctor")
		pods.clear()
	}
}
