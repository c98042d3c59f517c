package pods

import (
	"cmp"
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

// Runtime is what is known of the container runtime.
type Runtime struct {
	Socket string
	// NextSocket is set where the kubelet's files have been changed since its start, to a socket that does not answer.
	NextSocket string
	// Process is the one that listens at Socket, and Unit the service that runs it or should. Each may be zero.
	Process host.Process
	Unit    string
	// Child is set if the runtime is the kubelet's supervisor's own, which Unit then is.
	Child *distro.Child
	// IsReplaced is set if the file that Process runs has been replaced or deleted since it started.
	IsReplaced bool
	// Behind is a service that the runtime passes its calls on to, or "".
	Behind string
	// Config is zero for another runtime than containerd.
	Config check.Fact[runtime.ContainerdConfig]

	// Err is set if the runtime did not give its version and its status.
	Err error
	runtime.Version
	Status    runtime.Status
	ImageDirs []string

	// The fields below are read only if Err is set.

	Active, Masked, Disabled, Failed bool
	// Activating is set while systemd waits for the unit's first start to end.
	Activating bool
	// IsIdle is set if systemd holds the socket, and would start Unit for a call.
	IsIdle bool
	// LastError is the line of its log that says why it has failed, or why it has no CRI.
	LastError redact.Text
	// Other is a socket at which a runtime does answer, and EndpointFile the file that gives the kubelet Socket.
	Other, EndpointFile string
}

// A usualRuntime is the socket of one of the usual runtimes, with its service.
type usualRuntime struct {
	socket, unit string
	// socketUnit may hold the socket for that service. behind is another service that it needs.
	socketUnit, behind string
}

var usualRuntimes = []usualRuntime{
	{socket: "/run/containerd/containerd.sock", unit: "containerd.service"},
	{socket: "/run/crio/crio.sock", unit: "crio.service"},
	{"/run/cri-dockerd.sock", "cri-docker.service", "cri-docker.socket", "docker.service"},
}

// usualAt returns zero for a socket that is none of theirs.
func usualAt(socket string) usualRuntime {
	if i := slices.IndexFunc(usualRuntimes, func(u usualRuntime) bool { return sameSocket(u.socket, socket) }); i >= 0 {
		return usualRuntimes[i]
	}
	return usualRuntime{}
}

// isIdle reports whether a connection to the socket would start the service.
func (u usualRuntime) isIdle(ctx context.Context) bool {
	if u.socketUnit == "" || host.Local.Lacks(u.socket) {
		return false
	}
	socket, _ := host.Local.Unit(ctx, u.socketUnit)
	return socket.Get("SubState") == "listening"
}

// FindRuntime reads all that needs no answer from the runtime. It leaves Runtime nil if there is none to ask.
func (f *Facts) FindRuntime(ctx context.Context) { f.Runtime = f.findRuntime(ctx) }
func (f *Facts) findRuntime(ctx context.Context) *Runtime {
	config := f.Kubelet.Config.Value
	if config == nil || config.RuntimeSocket() == "" {
		return nil
	}
	// Up to 1.23, a kubelet without an endpoint was its own runtime, before Docker.
	if config.RuntimeEndpoint == "" && !host.Local.Lacks("/var/lib/dockershim") {
		return nil
	}
	if s := f.Kubelet.Supervisor(); s != nil && sameSocket(s.Socket, config.RuntimeSocket()) {
		return f.runtimeOfSupervisor(ctx, s)
	}
	r := runtimeAt(ctx, config.RuntimeSocket())
	if !r.isDown() {
		return r
	}
	k := f.Kubelet.Process.Value
	r.Other, r.Socket = otherSocket(ctx, r.Socket), redact.Unmatched(r.Socket)
	mayUseOther := k.RuntimeEndpoint == "" && f.Kubelet.ConfigIsNewer()
	if r.Other != "" && mayUseOther {
		inUse := runtimeAt(ctx, r.Other)
		inUse.NextSocket = r.Socket
		return inUse
	}
	r.EndpointFile = cmp.Or(k.PlaceOfFlag(host.Local, "--container-runtime-endpoint"),
		config.File("containerRuntimeEndpoint"))
	return r
}

func (f *Facts) runtimeOfSupervisor(ctx context.Context, s *distro.Supervisor) *Runtime {
	k := f.Kubelet.Process.Value
	r := &Runtime{Socket: s.Socket, Unit: k.Unit, Child: &s.Runtime}
	r.Process, r.Err = host.Local.SocketOwner(ctx, r.Socket)
	hasJustBegun := s.HoldsKubelet && f.Kubelet.Runs() && k.Age < check.SlowStartTime
	r.Activating = r.isDown() && (k.AwaitsSupervisor || hasJustBegun)
	args := s.Runtime.Args
	if command := host.Local.Command(r.Process.PID); len(command) > 1 { // k3s's containerd overwrites its own.
		args = command[1:]
	}
	r.Config = check.Read(runtime.ReadContainerdConfig(host.Local, args))
	return r
}

func runtimeAt(ctx context.Context, socket string) *Runtime {
	usual := usualAt(socket)
	r := &Runtime{Socket: socket, Behind: usual.behind, IsIdle: usual.isIdle(ctx), Err: syscall.ECONNREFUSED}
	if !r.IsIdle {
		r.Process, r.Err = host.Local.SocketOwner(ctx, socket)
	}
	r.Unit = host.Local.ServiceOf(r.Process.PID)
	if r.Unit == "" && r.Process.Name == "systemd" {
		r.Unit = usual.unit
	}
	command := host.Local.Command(r.Process.PID)
	if r.isDown() {
		command = r.readUnit(ctx, usual.unit)
	}
	if r.Process.Name == "containerd" || (r.isDown() && r.Unit == "containerd.service") {
		// containerd may come after a program that runs it.
		start := slices.IndexFunc(command, func(word string) bool { return path.Base(word) == "containerd" })
		r.Config = check.Read(runtime.ReadContainerdConfig(host.Local, command[start+1:]))
	}
	return r
}

// readUnit fills in the usual service of a socket at which nothing listens, if the node has it. It returns that
// service's command.
func (r *Runtime) readUnit(ctx context.Context, name string) []string {
	if name == "" {
		return nil
	}
	u, _ := host.Local.Unit(ctx, name)
	if state := u.Get("LoadState"); state != "" && state != "not-found" {
		r.Unit, r.Masked, r.Disabled = name, state == "masked", u.Get("UnitFileState") == "disabled" && !r.IsIdle
		r.Active = u.Get("ActiveState") == "active"
		r.Activating = u.Get("SubState") == "start" && u.Number("NRestarts") == 0
		r.Failed = cmp.Or(u.Get("Result"), "success") != "success"
	}
	return strings.Fields(u.CommandLine())
}

func sameSocket(inRun, other string) bool {
	return inRun == strings.TrimPrefix(path.Clean(other), "/var")
}

// otherSocket returns another of the usual sockets, at which a runtime answers. It returns "" if there is none.
func otherSocket(ctx context.Context, not string) string {
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime/3)
	defer cancel()
	for _, usual := range usualRuntimes {
		if sameSocket(usual.socket, not) || usual.isIdle(ctx) {
			continue
		}
		client := runtime.NewClient(usual.socket)
		_, err := client.Version(ctx)
		client.Close()
		if err == nil {
			return usual.socket
		}
	}
	return ""
}

// AskRuntime asks the runtime for its version, its status and its directories.
func (f *Facts) AskRuntime(ctx context.Context, client *runtime.Client) {
	r := f.Runtime
	calls, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	if !r.isDown() {
		r.Version, r.Err = client.Version(calls)
	}
	if r.Err == nil {
		r.Status, r.Err = client.Status(calls)
	}
	if r.Err != nil {
		r.LastError = redact.Quote(f.readLastRuntimeError(ctx))
		return
	}

	r.IsReplaced = strings.HasSuffix(host.Local.Executable(r.Process.PID), " (deleted)")
	r.ImageDirs, _ = client.ImageDirs(calls) // The settings name the main directories without it.
}

func (f *Facts) readLastRuntimeError(ctx context.Context) string {
	var pattern string
	r := f.Runtime
	switch {
	case r.Unit == "":
		return ""
	case r.Failed, r.Child != nil && r.isDown():
		pattern = runtimeCrashed
	case errors.Is(r.Err, runtime.ErrUnimplemented) && r.Config.Value.CRIOff == nil:
		pattern = criDidNotLoad
	default:
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	var lines []string
	if r.Child == nil {
		lines, _ = host.Local.Journal(ctx, "--unit="+r.Unit)
		slices.Reverse(lines)
	} else {
		lines = f.readLogOfChild(ctx)
	}
	if i := slices.IndexFunc(lines, regexp.MustCompile(pattern).MatchString); i >= 0 {
		return regexp.MustCompile(`^time="[^"]*" level=\w+ `).ReplaceAllString(lines[i], "")
	}
	return ""
}

// readLogOfChild returns the lines of the last run of a supervisor's runtime, newest first. Its log outlives that run.
func (f *Facts) readLogOfChild(ctx context.Context) (texts []string) {
	within := max(time.Minute, f.Runtime.Process.Age)
	lines, _ := kubeletinfo.ChildLog(ctx, host.Local, *f.Runtime.Child, f.Kubelet.Process.Value.SupervisorPID(), within)
	for _, line := range lines {
		if texts = append(texts, line.Text); strings.Contains(line.Text, runtimeStarts) {
			break
		}
	}
	return texts
}
