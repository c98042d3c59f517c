package pods

import (
	"cmp"
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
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
	// LastError is the line of its log that says why it has failed, or why it has no CRI.
	LastError redact.Text
	// Other is a socket at which a runtime does answer, and EndpointFile the file that gives the kubelet Socket.
	Other, EndpointFile string
}

// usualRuntimes are the sockets of the usual runtimes, with their services.
var usualRuntimes = []struct{ socket, unit string }{
	{"/run/containerd/containerd.sock", "containerd.service"},
	{"/run/crio/crio.sock", "crio.service"},
	{"/run/cri-dockerd.sock", "cri-docker.service"},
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
	r.EndpointFile = cmp.Or(k.FileThatSets(host.Local, "--container-runtime-endpoint"),
		config.File("containerRuntimeEndpoint"))
	return r
}

func runtimeAt(ctx context.Context, socket string) *Runtime {
	r := &Runtime{Socket: socket}
	r.Process, r.Err = host.Local.SocketOwner(ctx, socket)
	r.Unit = host.Local.ServiceOf(r.Process.PID)
	command := host.Local.Command(r.Process.PID)
	if r.isDown() {
		command = r.readUnit(ctx)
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
func (r *Runtime) readUnit(ctx context.Context) []string {
	for _, usual := range usualRuntimes {
		if !sameSocket(usual.socket, r.Socket) {
			continue
		}
		u, _ := host.Local.Unit(ctx, usual.unit)
		if state := u.Get("LoadState"); state != "" && state != "not-found" {
			r.Unit, r.Masked, r.Disabled = usual.unit, state == "masked", u.Get("UnitFileState") == "disabled"
			r.Active = u.Get("ActiveState") == "active"
			r.Activating = u.Get("SubState") == "start" && u.Number("NRestarts") == 0
			r.Failed = cmp.Or(u.Get("Result"), "success") != "success"
		}
		return strings.Fields(u.CommandLine())
	}
	return nil
}

func sameSocket(inRun, other string) bool {
	return inRun == strings.TrimPrefix(path.Clean(other), "/var")
}

// otherSocket returns another of the usual sockets, at which a runtime answers. It returns "" if there is none.
func otherSocket(ctx context.Context, not string) string {
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime/3)
	defer cancel()
	for _, usual := range usualRuntimes {
		if sameSocket(usual.socket, not) {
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
		r.LastError = redact.Quote(r.readLastError(ctx))
		return
	}

	r.ImageDirs, _ = client.ImageDirs(calls) // The settings name the main directories without it.
}

func (r *Runtime) readLastError(ctx context.Context) string {
	var pattern string
	switch {
	case r.Unit == "":
		return ""
	case r.Failed:
		pattern = runtimeCrashed
	case errors.Is(r.Err, runtime.ErrUnimplemented) && r.Config.Value.CRIOff == nil:
		pattern = criDidNotLoad
	default:
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	lines, _ := host.Local.Journal(ctx, "--unit="+r.Unit)
	slices.Reverse(lines)
	if i := slices.IndexFunc(lines, regexp.MustCompile(pattern).MatchString); i >= 0 {
		return regexp.MustCompile(`^time="[^"]*" level=\w+ `).ReplaceAllString(lines[i], "")
	}
	return ""
}
