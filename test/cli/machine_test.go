package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standincri"
)

const (
	kubeletConfig   = "/var/lib/kubelet/config.yaml"
	runtimeSocket   = "/run/containerd/containerd.sock"
	dropIn          = "/etc/systemd/system/kubelet.service.d/10-test.conf"
	environmentFile = "/etc/default/kubelet"
	systemctl       = "/usr/bin/systemctl"
	journalctl      = "/usr/bin/journalctl"
)

// A machine is a working kubeadm node in a directory, which the program gets as its root
// directory. Its /proc, its cgroups and systemd's answers are files. The e2e tests cause
// the same states on a real node.
type machine struct {
	*fixture.Node
	t      *testing.T
	server *standin.Server

	// The fields below describe the kubelet. layOut turns them into files.
	unit        string
	flags       []string
	environment []string
	age         time.Duration // zero if it does not run
	properties  string        // of its unit, as systemctl show prints them
	journal     string

	// runtime is nil if it does not run.
	runtime *standincri.Runtime

	// binary is the build of kubelet-ready that layOut installs.
	binary string
	// args are passed to kubelet-ready.
	args []string
}

func newMachine(t *testing.T) *machine {
	n, server := fixture.StandIn(t)
	m := &machine{Node: n, t: t, server: server, unit: "kubelet.service", age: time.Hour, binary: raceBinary}
	m.properties = "LoadState=loaded\nActiveState=active\nResult=success\n"
	m.flags = []string{
		"--kubeconfig=" + fixture.Kubeconfig, "--bootstrap-kubeconfig=" + fixture.Bootstrap,
		"--config=" + kubeletConfig, "--hostname-override=" + fixture.NodeName,
	}
	m.runtime = &standincri.Runtime{}
	m.Join()
	m.Write(kubeletConfig, []byte("rotateCertificates: true\ncontainerRuntimeEndpoint: unix://"+runtimeSocket+"\n"))
	fixture.Must(t, os.Chtimes(m.Path(kubeletConfig), time.Time{}, time.Now().Add(-2*m.age)))
	m.Write("/dev/null", nil)
	m.Write("/run/systemd/system/.keep", nil)
	m.Write("/proc/sys/kernel/random/boot_id", []byte("ours\n"))
	m.link(replay, systemctl)
	m.link(replay, journalctl)
	server.Change(func(s *standin.State) { s.Registered, s.Heartbeat, s.BootID = true, time.Now(), "ours" })
	return m
}

func (m *machine) link(file, path string) {
	fixture.Must(m.t, os.MkdirAll(filepath.Dir(m.Path(path)), 0o755))
	fixture.Must(m.t, os.Link(file, m.Path(path)))
}

// layOutRuntime starts the runtime, and makes this process look like containerd's.
func (m *machine) layOutRuntime() {
	m.Write(systemctl+".containerd.service.out", []byte("LoadState=loaded\nResult=success\n"))
	for _, absent := range []string{"crio", "k3s-agent", "k3s", "rke2-agent", "rke2-server", "k0sworker",
		"k0scontroller"} {
		m.Write(systemctl+"."+absent+".service.out", []byte("LoadState=not-found\n"))
	}
	if m.runtime == nil {
		return
	}
	// The socket is bound under a short name first, since its address holds only 107 bytes.
	short := filepath.Join(filepath.Dir(binary), strings.TrimPrefix(m.URL, "https://"))
	m.runtime.Serve(m.t, short)
	m.link(short, runtimeSocket)
	process := fmt.Sprintf("/proc/%d/", os.Getpid())
	m.Write(process+"stat", []byte(fixture.ProcStat("containerd", "S", 1, 0)))
	m.Write(process+"cgroup", []byte("0::/system.slice/containerd.service\n"))
}

// layOut writes what the kernel and systemd would show of the kubelet.
func (m *machine) layOut() {
	m.link(m.binary, "/usr/bin/kubelet-ready")
	m.Symlink("/usr/bin/kubelet-ready", "/proc/self/exe") // The race detector reads this.
	m.layOutRuntime()
	for _, file := range []string{fixture.Kubeconfig, fixture.Link} {
		_ = os.Chtimes(m.Path(file), time.Time{}, time.Now().Add(-2*time.Hour)) // It may be missing.
	}
	command := append([]string{"/usr/bin/kubelet"}, m.flags...)
	m.Write(dropIn, []byte(strings.Join(append(command, m.environment...), "\n")))
	m.properties += "EnvironmentFiles=" + environmentFile + " (ignore_errors=yes)\n"
	m.Write(systemctl+".out", fmt.Appendf(nil,
		"%sDropInPaths=%s\nEnvironment=%s\nExecStart={ path=x ; argv[]=%s ; ignore_errors=no }\n",
		m.properties, dropIn, strings.Join(m.environment, " "), strings.Join(command, " ")))
	m.Write(journalctl+".out", []byte(fixture.Journal(m.journal)))
	if m.age == 0 {
		return
	}
	var sinceBoot unix.Timespec
	fixture.Must(m.t, unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot))
	startTick := (time.Duration(sinceBoot.Nano()) - m.age) / (10 * time.Millisecond)
	m.Write("/sys/fs/cgroup/system.slice/"+m.unit+"/cgroup.procs", []byte("7\n"))
	m.Write("/proc/7/status", []byte("Name:\tkubelet\nUid:\t0\t0\t0\t0\n"))
	m.Write("/proc/7/cmdline", []byte(strings.Join(command, "\x00")))
	m.Write("/proc/7/stat", []byte(fixture.ProcStat("kubelet", "S", 1, int64(startTick))))
}

// start runs a command of the program inside the machine. A user other than root gets the
// right to change its root directory from a user namespace.
func (m *machine) start(args ...string) *program.Process {
	p := program.Command(m.t, "/usr/bin/kubelet-ready", append(args, m.args...)...)
	p.Dir, p.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: m.Root}
	if os.Geteuid() != 0 {
		p.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		p.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		p.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return p.Go()
}

// needChroot skips the test on a system that gives an ordinary user no user namespace. CI runs as root.
func needChroot(t *testing.T) {
	if os.Geteuid() == 0 {
		return
	}
	try := program.Command(t, "unshare", "--map-root-user", "--root=/", "true")
	if err := try.Run(); err != nil {
		t.Skipf("this test needs root or a user namespace: %v: %s", err, &try.Log)
	}
}

func (m *machine) stop() {
	m.age, m.properties = 0, "LoadState=loaded\nActiveState=inactive\nResult=success\n"
}

// crash makes the kubelet exit again and again, with the given last line in its log.
func (m *machine) crash(lastLine string) {
	m.age = 0
	m.properties = "LoadState=loaded\nActiveState=activating\nSubState=auto-restart\n" +
		"Result=exit-code\nExecMainStatus=1\nNRestarts=4\n"
	m.log(lastLine)
}

func (m *machine) log(line string) {
	if line != "" {
		m.journal += "E0101 00:00:00.1 7 run.go:72] " + line + "\n"
	}
}

// failSandbox logs that a plain pod has got no sandbox just now. The pod stays on the node.
func (m *machine) failSandbox(runtimeError string) {
	err := fmt.Sprintf(`failed to "CreatePodSandbox" for "web_shop(1)" with CreatePodSandboxError: %q`, runtimeError)
	m.log(fmt.Sprintf(`"Error syncing pod, skipping" err=%q pod="shop/web"`, err))
	m.server.Change(func(s *standin.State) { s.Pods = `{"metadata": {"namespace": "shop", "name": "web", "uid": "1"}}` })
	m.Write("/var/lib/kubelet/pods/1/etc-hosts", nil)
}

// removeUnit leaves a node that has no kubelet.
func (m *machine) removeUnit() { m.age, m.properties = 0, "LoadState=not-found\n" }

// hideKubelet leaves a node whose kubelet runs in a container, so that nothing tells how it runs.
func (m *machine) hideKubelet() {
	m.removeUnit()
	m.Write("/proc/9/status", []byte("Name:\tkubelet\nUid:\t0\t0\t0\t0\n"))
	m.Write("/proc/9/cgroup", []byte("0::/system.slice/docker-1.scope\n"))
}

// storeOnly leaves one certificate in the pki directory, behind the kubelet's link.
func (m *machine) storeOnly(pem []byte) {
	m.Remove(fixture.CertDir)
	m.Symlink(m.Write(fixture.CertDir+"/one.pem", pem), fixture.Link)
}

func (m *machine) lastHeartbeat(ago time.Duration) {
	m.server.Change(func(s *standin.State) { s.Heartbeat = time.Now().Add(-ago) })
}

// failReads answers every GET whose path holds the given text with an error.
func (m *machine) failReads(path string, code int, message string) {
	m.server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet && strings.Contains(r.URL.Path, path) {
				next = standin.Status(code, message)
			}
			next.ServeHTTP(w, r)
		}
	})
}

// clockAhead puts the node's clock ahead of the server's, by changing the date in the server's answers.
func (m *machine) clockAhead(by time.Duration) {
	m.server.Change(func(s *standin.State) {
		s.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			w.Header().Set("Date", time.Now().Add(-by).UTC().Format(http.TimeFormat))
			next.ServeHTTP(w, r)
		}
	})
}

// request adds a signing request of this node's. Each one is newer than those before it.
func (m *machine) request(name string, conditions ...string) {
	m.server.Change(func(s *standin.State) {
		s.SigningRequests = append(s.SigningRequests, standin.SigningRequest{
			Name: name, Node: fixture.NodeName, Requester: "system:bootstrap:abcdef", Conditions: conditions,
			Age: time.Hour - time.Duration(len(s.SigningRequests))*time.Minute,
		})
	})
}
