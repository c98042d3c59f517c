package cli

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// changes are the ways in which a machine can differ from a working one.
var changes = map[string]func(*machine){
	"nothing wrong": func(*machine) {},
	"offline":       func(m *machine) { m.args = append(m.args, "--offline") },
	"strict":        func(m *machine) { m.args = append(m.args, "--strict") },
	"another kubeconfig": func(m *machine) {
		m.args = append(m.args, "--kubeconfig", m.Write("/other.conf", m.Render(m.User)))
	},

	// The kubelet.
	"no systemd":                func(m *machine) { m.Remove("/run/systemd") },
	"no systemctl":              func(m *machine) { m.Remove(systemctl) },
	"systemctl hangs":           func(m *machine) { m.Write(systemctl+".hangs", nil) },
	"journalctl hangs":          func(m *machine) { m.Write(journalctl+".hangs", nil) },
	"systemctl prints nonsense": func(m *machine) { m.age, m.properties = 0, "nonsense\n" },
	"no journalctl":             func(m *machine) { m.Remove(journalctl) },
	"kubelet unseen":            (*machine).hideKubelet,
	"no unit":                   (*machine).removeUnit,
	"stopped":                   (*machine).stop,
	"masked":                    func(m *machine) { m.age, m.properties = 0, "LoadState=masked\nResult=success\n" },
	"killed": func(m *machine) {
		m.age, m.properties = 0, "LoadState=loaded\nActiveState=failed\nResult=signal\nExecMainStatus=9\n"
	},
	"crashing": func(m *machine) { m.crash(`"command failed" err="swap is on"`) },
	"crashing with secrets": func(m *machine) {
		m.environment = append(m.environment, "API_SECRET=hunter2a")
		m.crash("hunter2a \x1b[2J http://me:hunter2b@proxy")
	},
	"crashing at once": func(m *machine) {
		m.age = time.Second
		m.log("panic: oops")
		m.Write(systemctl+".next", []byte(m.properties+"NRestarts=2\n"))
		m.properties += "NRestarts=1\n"
	},
	"restarted before": func(m *machine) { m.properties += "NRestarts=3\n" },
	"just started":     func(m *machine) { m.age = 14 * time.Second },
	"started by hand": func(m *machine) {
		m.stop()
		m.Write("/proc/8/status", []byte("Name:\tkubelet\nUid:\t0\t0\t0\t0\n"))
		m.Write("/proc/8/cgroup", []byte("0::/user.slice/login.scope\n"))
	},
	"flags hidden":     func(m *machine) { m.flags = nil },
	"another unit":     func(m *machine) { m.unit = "my-kubelet.service" },
	"no configuration": func(m *machine) { m.Remove(kubeletConfig) },
	"unreadable drop-in": func(m *machine) {
		m.flags = append(m.flags, "--config-dir=/etc/kubelet.d")
		m.Symlink("/gone", "/etc/kubelet.d/10.conf")
	},
	"rotation off":      func(m *machine) { m.flags = append(m.flags, "--rotate-certificates=false") },
	"no bootstrap flag": func(m *machine) { m.flags = append(m.flags, "--bootstrap-kubeconfig=") },
	"host renamed":      func(m *machine) { m.flags = append(m.flags, "--hostname-override=") },
	"name overridden":   func(m *machine) { m.flags = append(m.flags, "--hostname-override=other") },
	"named by a cloud":  func(m *machine) { m.flags = append(m.flags, "--cloud-provider=aws") },
	"runtime stopped":   func(m *machine) { m.runtime = nil },
	"CRI-O stopped": func(m *machine) {
		m.flags = append(m.flags, "--container-runtime-endpoint=unix:///var/run/crio/crio.sock")
	},
	"unknown runtime stopped": func(m *machine) {
		m.flags = append(m.flags, "--container-runtime-endpoint=unix:///run/other.sock")
	},

	// The runtime and its pods.
	"runtime hangs": func(m *machine) { m.runtime.Hangs = true },
	"CRI off": func(m *machine) {
		m.runtime.NoCRI = true
		m.Write("/etc/containerd/config.toml", []byte("disabled_plugins = [\"cri\"]\n"))
	},
	"no sandbox image": func(m *machine) { m.runtime.Info = map[string]string{"config": `{"sandboxImage": "pause:3"}`} },
	"pull fails":       func(m *machine) { m.failSandbox("cannot pull pause:3 at https://me:hunter2@mirror \x1b[2J") },
	"no subnet file": func(m *machine) {
		m.failSandbox("failed to setup network for sandbox: open /run/flannel/subnet.env: no such file or directory")
	},
	"pod has a runtime class": func(m *machine) {
		m.server.Change(func(s *standin.State) { s.Pods = `{"spec": {"runtimeClassName": "kata"}, ` + s.Pods[1:] })
	},
	"pods not listed": func(m *machine) { m.server.Change(func(s *standin.State) { s.Pods = "}" }) },
	"pod deleted":     func(m *machine) { m.Remove("/var/lib/kubelet/pods") },
	"runtime skipped": func(m *machine) { m.args = append(m.args, "--skip=runtime", "--skip", "disk,pressure") },
	"host root":       func(m *machine) { m.Symlink("/", "/host"); m.args = append(m.args, "--host-root=/host") },

	// The files.
	"never joined":       func(m *machine) { m.Remove("/etc/kubernetes"); m.Remove(fixture.CertDir) },
	"no kubeconfig":      func(m *machine) { m.Remove(fixture.Kubeconfig) },
	"empty kubeconfig":   func(m *machine) { m.Write(fixture.Kubeconfig, nil) },
	"no certificate":     func(m *machine) { m.Remove(fixture.CertDir) },
	"bootstrap token":    func(m *machine) { m.WriteBootstrap(m.BootstrapToken) },
	"bootstrap rejected": func(m *machine) { m.WriteBootstrap("stale") },
	"empty store":        func(m *machine) { m.storeOnly(nil) },
	"foreign store":      func(m *machine) { m.storeOnly(m.Foreign().PEM()) },
	"expired store":      func(m *machine) { m.storeOnly(m.Expired().PEM()) },
	"future store":       func(m *machine) { m.storeOnly(m.Dated(time.Hour, 100*time.Hour).PEM()) },
	"old store":          func(m *machine) { m.storeOnly(m.Dated(-1000*time.Hour, 10*time.Hour).PEM()) },
	"good embedded":      func(m *machine) { m.Embed(m.Good()) },
	"foreign embedded":   func(m *machine) { m.Embed(m.Foreign()) },
	"expired embedded":   func(m *machine) { m.Embed(m.Expired()) },
	"one name for all nodes": func(m *machine) {
		m.storeOnly(m.CA.Issue(testca.Spec{Name: "system:node", Groups: []string{"system:nodes"}}).PEM())
	},
	"token too": func(m *machine) {
		m.User.Token = m.Token
		m.WriteKubeconfig()
	},
	"token revoked": func(m *machine) {
		m.Remove(fixture.CertDir)
		m.Use(clientcmdapi.AuthInfo{Token: "revoked"})
	},
	"token alone": func(m *machine) { m.Use(clientcmdapi.AuthInfo{Token: m.Token}) },
	"plugin on the kubelet's PATH": func(m *machine) {
		const version = "client.authentication.k8s.io/v1beta1"
		m.link(replay, "/opt/get-token")
		m.Write("/opt/get-token.out",
			fmt.Appendf(nil, `{"apiVersion":%q,"kind":"ExecCredential","status":{"token":%q}}`, version, m.Token))
		m.Use(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{APIVersion: version, Command: "get-token"}})
		m.environment = append(m.environment, "PATH=/opt")
	},
	"serverTLSBootstrap":  func(m *machine) { m.flags = append(m.flags, "--rotate-server-certificates") },
	"serving certificate": func(m *machine) { m.InstallServing(m.Good()) },

	// The way to the server.
	"server down": func(m *machine) { m.server.Stop() },
	"server silent": func(m *machine) {
		m.server.Fail(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		m.args = append(m.args, "--request-timeout=3s")
	},
	"dead proxy": func(m *machine) {
		// Go never proxies loopback. The unspecified address is proxied, and reaches only this machine.
		m.environment = append(m.environment, "https_proxy=http://me:hunter2@"+program.FreeAddress())
		m.Server.Server = "https://0.0.0.0:1"
		m.WriteKubeconfig()
	},
	"proxy-url": func(m *machine) {
		m.Server.Server, m.Server.TLSServerName = "https://"+program.FreeAddress(), "localhost"
		m.Server.ProxyURL = program.Tunnel(m.t, m.URL)
		m.WriteKubeconfig()
	},
	"clock far ahead":    func(m *machine) { m.clockAhead(90 * time.Minute) },
	"clock ahead":        func(m *machine) { m.clockAhead(10 * time.Minute) },
	"clock behind":       func(m *machine) { m.clockAhead(-2 * time.Hour) },
	"server rejects all": func(m *machine) { m.server.Fail(standin.Status(http.StatusUnauthorized, "")) },

	// The cluster.
	"etcd down":          func(m *machine) { m.failReads("/", 500, "etcdserver: request timed out") },
	"Node forbidden":     func(m *machine) { m.failReads("/nodes/", 403, "forbidden") },
	"Lease forbidden":    func(m *machine) { m.failReads("/leases/", 403, "forbidden") },
	"requests forbidden": func(m *machine) { m.failReads("/certificatesigningrequests", 403, "forbidden") },
	"no Node":            func(m *machine) { m.server.Change(func(s *standin.State) { s.Registered = false }) },
	"Node refused":       func(m *machine) { m.log(`"Unable to register node with API server" err="not today"`) },
	"no Lease":           func(m *machine) { m.server.Change(func(s *standin.State) { s.Heartbeat = time.Time{} }) },
	"Lease expired":      func(m *machine) { m.lastHeartbeat(2 * time.Hour) },
	"Lease refused":      func(m *machine) { m.log(`"Failed to update lease" err="not today"`) },
	"no new heartbeat":   func(m *machine) { m.age = 16 * time.Second; m.lastHeartbeat(20 * time.Second) },
	"not Ready": func(m *machine) {
		m.server.Change(func(s *standin.State) { s.NotReady = "cni plugin not initialized" })
	},
	"cloned":           func(m *machine) { m.server.Change(func(s *standin.State) { s.BootID = "theirs" }) },
	"request pending":  func(m *machine) { m.request("csr-pending") },
	"request denied":   func(m *machine) { m.request("csr-denied", "Denied") },
	"request unsigned": func(m *machine) { m.request("csr-unsigned", "Approved") },
}

// diagnoses holds one machine on each line, as a list of changes.
const diagnoses = `nothing wrong
strict
offline
another kubeconfig
no systemd
kubelet unseen
kubelet unseen, no systemctl
kubelet unseen, Lease expired
kubelet unseen, no Node
no unit
no unit, Lease expired
no unit, never joined
started by hand
restarted before
restarted before, not Ready
no configuration
stopped
stopped, strict
stopped, flags hidden
stopped, runtime stopped
stopped, unknown runtime stopped
stopped, Lease expired
masked
killed
crashing
crashing, no journalctl
crashing, offline
crashing, server down
crashing, etcd down
crashing, empty store
crashing, foreign store
crashing, expired store
crashing, expired store, bootstrap rejected
crashing, expired store, clock far ahead
crashing, no kubeconfig, bootstrap token
crashing, no certificate
crashing, no certificate, CRI-O stopped
crashing, never joined
crashing, never joined, runtime stopped
crashing, no kubeconfig
crashing, good embedded, empty store
crashing, expired embedded
crashing with secrets
crashing at once
kubelet unseen, never joined
empty kubeconfig
no certificate, bootstrap token
no certificate, bootstrap token, request pending
no certificate, bootstrap token, request denied
no certificate, bootstrap rejected
expired store
expired store, no bootstrap flag
expired store, clock ahead
expired store, clock far ahead
expired store, server down
future store
future store, clock behind
clock ahead
clock ahead, strict
clock ahead, server rejects all
old store
foreign store
foreign store, another unit
foreign store, token too
foreign store, token too, rotation off
foreign store, good embedded
foreign store, foreign embedded
foreign store, token alone
expired store, good embedded
expired embedded
good embedded, rotation off
rotation off
rotation off, strict
no certificate, token alone
no certificate, plugin on the kubelet's PATH
no certificate, plugin on the kubelet's PATH, kubelet unseen
one name for all nodes
one name for all nodes, kubelet unseen
server down
server down, kubelet unseen
dead proxy
proxy-url
proxy-url, rotation off
etcd down
Node forbidden
Node forbidden, Node refused
Lease forbidden
no Node
no Node, Node refused
no Node, another unit
no Lease
no Lease, just started
Lease expired
Lease expired, Lease refused
no new heartbeat
host renamed
host renamed, Lease expired
host renamed, Lease expired, named by a cloud
name overridden, no Node, no Lease
name overridden, cloned
cloned
cloned, just started
cloned, kubelet unseen
not Ready
not Ready, runtime stopped
runtime stopped
serverTLSBootstrap
serverTLSBootstrap, serving certificate
serverTLSBootstrap, not Ready
serverTLSBootstrap, request pending
serverTLSBootstrap, request unsigned
serverTLSBootstrap, request denied
serverTLSBootstrap, request denied, request pending
systemctl hangs
systemctl hangs, stopped
systemctl hangs, stopped, Lease expired
journalctl hangs, crashing
journalctl hangs, no Node
unreadable drop-in
unreadable drop-in, runtime stopped
systemctl prints nonsense
systemctl hangs, stopped, never joined
serverTLSBootstrap, requests forbidden
runtime hangs
runtime hangs, runtime skipped
runtime stopped, host root
runtime stopped, expired store, bootstrap rejected
CRI off
CRI-O stopped
no sandbox image
no sandbox image, pull fails
no subnet file
no subnet file, pod has a runtime class
no subnet file, pods not listed
no subnet file, pod deleted
journalctl hangs
server silent`

func changedMachine(t *testing.T, list string) *machine {
	m := newMachine(t)
	for name := range strings.SplitSeq(list, ", ") {
		changes[name](m)
	}
	m.layOut()
	return m
}

// inParallel returns what describe says of each machine, in the order of the lists.
func inParallel(t *testing.T, lists []string, describe func(m *machine, list string) string) string {
	texts := make([]string, len(lists))
	t.Run("machines", func(t *testing.T) {
		for i, list := range lists {
			t.Run(list, func(t *testing.T) {
				t.Parallel()
				texts[i] = describe(changedMachine(t, list), list)
			})
		}
	})
	return strings.Join(texts, "")
}

func TestOutcomesOfDoctor(t *testing.T) {
	t.Parallel()
	needChroot(t)
	verdicts := map[int]probe.Verdict{0: probe.VerdictWorks, 1: probe.VerdictBroken, 3: probe.VerdictUnknown}
	golden(t, "doctor-outcomes.txt", inParallel(t, strings.Split(diagnoses, "\n"), func(m *machine, list string) string {
		doctor := m.start("doctor", "--output=json")
		if verdict := doctor.Report().Verdict; verdict != verdicts[doctor.ProcessState.ExitCode()] {
			m.t.Errorf("the verdict %q has the %v", verdict, doctor.ProcessState)
		}
		// No update of the golden file may let one of these in.
		if strings.Contains(doctor.Out.String(), "hunter2") {
			m.t.Error("a secret is printed")
		}
		return fmt.Sprintf("%s: %s\n", list, doctor.Summary(m.Root))
	}))
}

// Each of these screens shows a part of the layout that the others lack.
func TestScreensOfDoctor(t *testing.T) {
	t.Parallel()
	needChroot(t)
	lists := []string{
		"nothing wrong", "kubelet unseen", "rotation off, strict", "stopped", "crashing with secrets",
		"runtime stopped, expired store, bootstrap rejected", "no sandbox image, pull fails", "unreadable drop-in",
	}
	golden(t, "doctor-screens.txt", inParallel(t, lists, func(m *machine, list string) string {
		doctor := m.start("doctor")
		<-doctor.Done
		if strings.Contains(doctor.Out.String(), "hunter2") {
			m.t.Error("a secret is printed")
		}
		return fmt.Sprintf("## %s\n\n%s\n", list, program.Normalize(doctor.Out.String(), m.Root))
	}))
}

func TestOneFailureOfSystemctlIsNoCrashLoop(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := newMachine(t)
	m.age, m.properties = 10*time.Second, m.properties+"NRestarts=1\n"
	m.lastHeartbeat(20 * time.Second)
	m.layOut()
	// systemctl fails until doctor, which asks it first, has come to the server. Then the kubelet sends a heartbeat.
	fixture.Must(t, os.Rename(m.Path(systemctl+".out"), m.Path("/answer")))
	doctor := m.start("doctor")
	fixture.Eventually(t, "doctor's first request", func() bool { return m.server.Requests.Load() > 0 })
	fixture.Must(t, os.Rename(m.Path("/answer"), m.Path(systemctl+".out")))
	fixture.Eventually(t, "doctor's second look", func() bool { return m.server.Connections.Load() > 1 })
	m.lastHeartbeat(0)
	doctor.Exits(0)
}

func TestDoctorDoesNotBlameTheServerForASlowSystemctl(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := newMachine(t)
	m.age = time.Second
	changes["systemctl hangs"](m)
	changes["not Ready"](m)
	m.lastHeartbeat(-10 * time.Second) // This one stays newer than the kubelet, however slowly the test starts.
	m.layOut()
	// Each look takes 5 s and a pause, so doctor's time runs out during the third.
	report := m.start("doctor", "--request-timeout=1900ms", "--output=json").Exits(1).Report()
	if report.Reason != probe.NodeNotReady {
		t.Errorf("got %s: %s", report.Reason, report.Message)
	}
}

func TestWaitKeepsItsTimeoutWhileSystemctlHangs(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := changedMachine(t, "systemctl hangs, stopped, never joined")
	report := m.start("wait", "--timeout=100ms", "--output=json").Exits(124).Report()
	if report.Reason != probe.KubeconfigMissing {
		t.Errorf("got %s: %s", report.Reason, report.Message)
	}
	changedMachine(t, "systemctl hangs, stopped").start("wait", "--timeout=4s").Exits(0)
}

func TestTokenThatTheKubeletDoesNotSendIsNotQuotedFromItsLog(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := newMachine(t)
	m.User.Token = "plainword"
	m.WriteKubeconfig()
	m.crash("cannot use plainword here")
	m.layOut()
	fixture.Contains(t, m.start("doctor").Exits(1).Out.String(), "cannot use [redacted] here")
}

func TestRotatingKubeletOnlyAsksForACertificateWithItsToken(t *testing.T) {
	t.Parallel()
	needChroot(t)
	r := changedMachine(t, "no certificate, token alone, Lease expired, request pending").
		start("doctor", "--output=json").Exits(1).Report()
	if r.Reason != probe.CertificateMissing || r.Bootstrap == nil || r.Bootstrap.State != probe.RequestPending {
		t.Errorf("got %+v", r)
	}
	fixture.Contains(t, r.Hint, "kubectl certificate approve csr-pending")
}

func TestClockIsBlamedOnlyForWhatItExplains(t *testing.T) {
	t.Parallel()
	needChroot(t)
	for names, want := range map[string]probe.Reason{
		"clock ahead, expired store":     probe.CertificateExpired,
		"clock ahead, foreign store":     probe.Unauthorized,
		"clock ahead, token revoked":     probe.Unauthorized,
		"clock far ahead, expired store": probe.ClockSkew,
	} {
		if r := changedMachine(t, names).start("doctor", "--output=json").Exits(1).Report(); r.Reason != want {
			t.Errorf("%s: got %s: %s", names, r.Reason, r.Message)
		}
	}
}

func TestDoctorRunsThePluginOnce(t *testing.T) {
	t.Parallel()
	needChroot(t)
	m := changedMachine(t, "no certificate, plugin on the kubelet's PATH, serverTLSBootstrap, request pending")
	m.Write("/opt/get-token.next", []byte("what a second run would print"))
	fixture.Contains(t, m.start("doctor").Exits(1).Out.String(), "csr-pending")
}

func TestGateNeitherNeedsSystemdNorUsesTheKubeletsEnvironment(t *testing.T) {
	t.Parallel()
	needChroot(t)
	report := changedMachine(t, "systemctl hangs, stopped").start("check", "--output=json").Exits(0).Report()
	if report.KubeconfigSource != "location" || report.Verdict != "" {
		t.Errorf("got %+v", report)
	}
	screen := changedMachine(t, "no certificate, plugin on the kubelet's PATH").start("check").Exits(1).Out.String()
	fixture.Contains(t, screen, "CredentialPluginFailed")
}

func TestOutcomesWhereDoctorCannotSee(t *testing.T) {
	t.Parallel()
	n, _ := fixture.StandIn(t)
	golden(t, "doctor-cannot-see-outcomes.txt", program.Summaries(t, binary, n.Cluster, "doctor",
		"not root", "wrong host root", "plugin under a host root", "link's target outside the mount"))
}
