package fleet

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

type change = func(*machine)

// machineWith returns a Ready node of some age with a live heartbeat, after those changes.
func machineWith(changes ...change) *machine {
	m := &machine{
		name:      "node-1",
		node:      &kube.Node{Ready: true, Created: now.Add(-time.Hour), Addresses: []string{"192.0.2.7"}},
		heartbeat: heartbeat{at: now.Add(-5 * time.Second), duration: 40 * time.Second},
	}
	for _, apply := range changes {
		apply(m)
	}
	return m
}

func silent(m *machine) { m.heartbeat.at, m.heartbeat.expired = now.Add(-10*time.Minute), true }

func noNode(m *machine) { m.node = nil }

func notReady(message string, since time.Duration) change {
	return func(m *machine) {
		m.node.Ready, m.node.Message, m.node.NotReadySince = false, redact.Quote(message), now.Add(-since)
	}
}

func logFails(fault *logFault, text string) change {
	return func(m *machine) { m.log = &logAnswer{fault: fault, text: redact.Quote(text)} }
}

func chartSays(reason report.Reason, wasReady bool) change {
	return func(m *machine) {
		m.chart = &chartAnswer{nodeName: m.name, reason: reason, said: "words", wasReady: wasReady}
	}
}

func csr(name string, state kube.CSRState, age time.Duration) change {
	return func(m *machine) {
		m.clientCSRs = append(m.clientCSRs, kube.CSR{Name: name, Requester: "joiner", State: state, Created: now.Add(-age)})
	}
}

func TestJudge(t *testing.T) {
	const refused, starting = "dial tcp 192.0.2.7:10250: connect: connection refused", "PLEG has yet to be successful"
	set := func(changes ...change) []change { return changes }
	isNew := func(m *machine) { m.node.Created = now.Add(-20 * time.Second) }
	inDate := func(m *machine) { m.chart.notBefore, m.chart.notAfter = now.Add(-time.Hour), now.Add(time.Hour) }
	for name, tc := range map[string]struct {
		changes []change
		// want is the verdict and the reason.
		want, says, omits string
	}{
		"healthy": {want: "works Ready"},
		"silent":  {set(silent), "broken HeartbeatStale", "no heartbeat for 10m", ""},
		"silent, with a port that refuses": {
			set(silent, logFails(&portIsClosed, refused)), "broken KubeletNotRunning", "", "",
		},
		"silent, with a tunnel that refuses": {
			set(silent, logFails(&portIsClosed, strings.Replace(refused, "192.0.2.7", "127.0.0.1",
				1))), "broken HeartbeatStale", "", "",
		},
		"silent, and rejected": {set(silent, chartSays(report.Unauthorized, false)), "broken Unauthorized", "", ""},
		"silent, with a file gone": {
			set(silent, chartSays(report.CertificateMissing, true)), "broken CertificateMissing", "", "",
		},
		"silent, with a pod that never had that file": {
			set(silent, chartSays(report.CertificateMissing, false)), "broken HeartbeatStale", "may be its own fault", "",
		},
		"Ready, with a pod that misses a file": {
			set(chartSays(report.CertificateMissing, false)), "unknown Undetermined", "CertificateMissing", "",
		},
		"Ready, with a pod that has just started": {set(chartSays(report.Starting, false)), "works Ready", "", ""},
		"silent, with a wrong clock": {
			set(silent, chartSays(report.CertificateExpired, true), inDate), "broken ClockSkew", "", "",
		},
		"silent, with a new CSR": {
			set(silent, csr("a", kube.CSRPending, time.Minute)), "broken HeartbeatStale", "approve a", "",
		},
		"silent, with an old CSR": {
			set(silent, csr("a", kube.CSRPending, time.Hour)), "broken HeartbeatStale", "", "approve",
		},
		"switched off": {
			set(silent, func(m *machine) { m.switchedOff = "it is off" }), "broken HeartbeatStale", "", "doctor",
		},
		"without a shell": {
			set(silent, func(m *machine) { m.noDoctor = true }), "broken HeartbeatStale", "describe node", "sudo",
		},
		"being deleted": {
			set(silent, func(m *machine) { m.deleting = true }), "unknown Undetermined", "no fault", "",
		},
		"its status without its Lease": {
			set(silent, func(m *machine) { m.node.ReportedAt = now }), "unknown HeartbeatStale", "", "",
		},

		"runtime down": {
			set(notReady("container runtime is down", 0), isNew), "broken RuntimeNotReady", "", "",
		},
		"no network":                   {set(notReady("NetworkPluginNotReady", 0)), "broken PodsCannotStart", "", ""},
		"no network yet":               {set(notReady("NetworkPluginNotReady", 0), isNew), "unknown Starting", "", ""},
		"a kubelet that starts slowly": {set(notReady(starting, 80*time.Second)), "unknown Starting", "", ""},
		"one that never gets further":  {set(notReady(starting, 100*time.Second)), "broken NodeNotReady", "", ""},
		"pressure": {
			set(func(m *machine) { m.node.Pressures = []string{"PIDPressure"} }), "broken NodeUnderPressure", "", "",
		},
		"logs are rejected":        {set(logFails(faultsOfKubelet[401], "")), "broken KubeletUnreachable", "", ""},
		"a port that hangs":        {set(logFails(&noAnswer, "")), "broken KubeletUnreachable", "firewall", ""},
		"a clock some minutes off": {set(func(m *machine) { m.heartbeat.skew = 5 * time.Minute }), "works Ready", "", ""},
		"a clock by which the API server's certificate has expired": {
			set(func(m *machine) {
				m.heartbeat.skew, m.log = 9000*time.Hour, &logAnswer{fault: faultsOfKubelet[401], fromKubelet: true}
			}), "broken ClockSkew", "logs and exec fail", "",
		},
		"a clock hours off": {
			set(func(m *machine) { m.heartbeat.skew = -2 * time.Hour }), "unknown ClockSkew", "behind", "",
		},
		"a stuck pod": {
			set(func(m *machine) { m.stuckPod = &suspectPod{name: "web"} }), "unknown Undetermined", "/web", "",
		},

		"no Node":           {set(noNode), "unknown NodeNotRegistered", "", ""},
		"a CSR of just now": {set(noNode, csr("a", kube.CSRPending, time.Second)), "unknown Starting", "", "approve"},
		"a pending CSR": {
			set(noNode, csr("a", kube.CSRPending, time.Hour)), "broken CertificateMissing", "approve a", "",
		},
		"two pending CSRs": {
			set(noNode, csr("a", kube.CSRPending, time.Hour), csr("b", kube.CSRPending, 0)),
			"broken CertificateMissing", "kubectl get csr", "certificate approve",
		},
		"a CSR with a hostile name": {
			set(noNode, csr("--all", kube.CSRPending, time.Hour)), "broken CertificateMissing", "", "certificate approve",
		},
		"a denied CSR": {
			set(noNode, csr("a", kube.CSRDenied, time.Hour)), "unknown NodeNotRegistered", "describe csr a", "",
		},
		"an unsigned CSR": {
			set(noNode, csr("a", kube.CSRUnsigned, time.Hour)), "broken CertificateMissing", "csrsigning", "",
		},
	} {
		r := machineWith(tc.changes...).judge(now)
		text := r.Message + " " + report.Hint(r.Steps)
		if got := fmt.Sprint(r.Status.Verdict(), " ", r.Reason); got != tc.want {
			t.Errorf("%s: want %s, got %s: %s", name, tc.want, got, text)
		}
		if !strings.Contains(text, tc.says) || (tc.omits != "" && strings.Contains(text, tc.omits)) {
			t.Errorf("%s: want %q and not %q in: %s", name, tc.says, tc.omits, text)
		}
	}
}

func TestVerdictOfACluster(t *testing.T) {
	deleting := func(m *machine) { m.deleting = true }
	forbidden := &refusal{code: http.StatusForbidden, isStatus: true}
	for name, tc := range map[string]struct {
		other *machine
		gap   error
		want  report.Verdict
	}{
		"all work":                {machineWith(), nil, report.Works},
		"one is broken":           {machineWith(silent), nil, report.Broken},
		"one is in doubt":         {machineWith(noNode), nil, report.Unknown},
		"one is being deleted":    {machineWith(silent, deleting), nil, report.Works},
		"a permission is missing": {machineWith(), forbidden, report.Works},
		"a list has failed":       {machineWith(), io.ErrUnexpectedEOF, report.Unknown},
	} {
		s := &cluster{now: now, machines: map[string]*machine{"a": machineWith(), "b": tc.other}, gaps: map[source]error{}}
		s.addGap(leases, tc.gap)
		if got := newReport(Options{}, s); got.Verdict != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestNodesThatWentSilentTogetherGetANote(t *testing.T) {
	for spacing, want := range map[time.Duration]int{20 * time.Second: 1, 40 * time.Second: 0} {
		var machines []*machine
		for _, later := range []time.Duration{0, spacing, 2 * spacing} {
			m := machineWith(silent)
			m.heartbeat.at = m.heartbeat.at.Add(later)
			machines = append(machines, m)
		}
		if notes := noteSharedSilence(machines, now); len(notes) != want {
			t.Errorf("%v apart: got %q", spacing, notes)
		}
	}
}
