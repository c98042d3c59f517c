package pods

import (
	"context"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	kubeletinfo "github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/runtime"
)

// Sandboxes is what tells whether a new pod can get its sandbox.
type Sandboxes struct {
	// Running counts the sandboxes that are ready. Its error is that of the list, without which Failures is empty.
	Running check.Fact[int]
	// Failures holds those of the kubelet's log whose pod is still waiting for its sandbox.
	Failures []kubeletinfo.SandboxFailure
	// LastStart is when the newest ready sandbox was made, and LastStartWithNetwork the same for one that does not use
	// the host's network. They are read only if there are Failures.
	LastStart, LastStartWithNetwork time.Time

	// MissingFiles has those of the host's files that every sandbox needs. It is read only if there are Failures.
	MissingFiles []string
	// Image is the sandbox image, if that is known. MissingImage is the same, if it is not on the node.
	Image, MissingImage string
	// ImageErr is set if the runtime did not say whether it is.
	ImageErr error
	// MissingProgram is one with which the runtime runs every pod, if that is not on the runtime's PATH.
	MissingProgram string
	// MissingNetworkPrograms are in none of the runtime's directories. NetworkProgramsAt is another that has them all.
	MissingNetworkPrograms []string
	NetworkProgramsAt      string
	// NetworkConfigs are the files in the runtime's directory for them. NetworkConfigsDropped is set if none of them
	// still names a missing program. Both are read only if the network has a fault.
	NetworkConfigs        []string
	NetworkConfigsDropped bool
	// SlowPlugin is a network plugin that has been setting a pod up for long, or zero.
	SlowPlugin host.Process
	// RuntimeTellsDriver is set if a kubelet can take its cgroup driver from the runtime.
	RuntimeTellsDriver bool
}

// retryTime is longer than the kubelet's pause between two tries of one sandbox, with a try that times out.
const retryTime = 3 * time.Minute

// isStale reports whether the kubelet has stopped trying that pod, or has not tried it with this run of the runtime.
// The kubelet connects to a new run only after a pause.
func (f *Facts) isStale(failure kubeletinfo.SandboxFailure) bool {
	age := f.Kubelet.Now().Sub(failure.Last)
	if f.Runtime == nil || f.Runtime.Process.Age == 0 {
		return age > retryTime
	}
	run := f.Runtime.Process.Age
	return age > min(retryTime, run) || (run < retryTime && matches(failure, notConnected))
}

// lastStartLike returns when a pod last got through all stages that this one has to.
func (f *Facts) lastStartLike(failure kubeletinfo.SandboxFailure) time.Time {
	if f.Specs.Value[failure.UID].HostNetwork {
		return f.Sandboxes.LastStart
	}
	return f.Sandboxes.LastStartWithNetwork
}

// hostsFile is copied into every sandbox.
const hostsFile = "/etc/hosts"

// usualNetworkProgramDirs are where packages and network plugins put the CNI programs.
var usualNetworkProgramDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}

// ReadSandboxes fills in Sandboxes, once the runtime has answered.
func (f *Facts) ReadSandboxes(ctx context.Context, client *runtime.Client) {
	p, r := &f.Sandboxes, f.Runtime
	p.readPrograms(r)
	p.readNetwork(r)

	// The log comes first, so that a sandbox which is made between the two clears its pod's failure.
	f.Kubelet.FinishReadingLog()
	failures := f.Kubelet.Log.Value.Failures
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime/2)
	defer cancel()
	if f.Kubelet.Config.Value.CgroupDriver != r.Status.CgroupDriver {
		p.RuntimeTellsDriver = client.TellsCgroupDriver(ctx)
	}
	p.readImage(ctx, client, r, failures)
	sandboxes, err := client.Sandboxes(ctx)
	if err == nil {
		p.Failures = f.stillFailing(failures, sandboxes)
	}
	ready := slices.DeleteFunc(sandboxes, func(s runtime.Sandbox) bool { return !s.Ready })
	p.Running = check.Read(len(ready), err)
	if len(p.Failures) > 0 {
		p.readLastStarts(ctx, client, ready)
		for _, file := range []string{f.Kubelet.Config.Value.ResolvConf, hostsFile} {
			if file != "" && host.Local.Lacks(file) {
				p.MissingFiles = append(p.MissingFiles, file)
			}
		}
	}
}

func (p *Sandboxes) readPrograms(r *Runtime) {
	if search := host.Getenv(host.Local.Environment(r.Process.PID), "PATH"); search != "" {
		// containerd also looks beside its own program, and in the directory of its plugin opt.
		dirs := append(filepath.SplitList(search), path.Dir(host.Local.Executable(r.Process.PID)), "/opt/containerd/bin")
		if missing := missingPrograms(r.Status.Programs, dirs); len(missing) > 0 {
			p.MissingProgram = missing[0]
		}
	}
	if len(r.Status.NetworkProgramDirs) > 0 {
		p.MissingNetworkPrograms = missingPrograms(r.Status.NetworkPrograms, r.Status.NetworkProgramDirs)
	}
	for _, dir := range usualNetworkProgramDirs {
		if len(p.MissingNetworkPrograms) > 0 && len(missingPrograms(p.MissingNetworkPrograms, []string{dir})) == 0 {
			p.NetworkProgramsAt = dir
			return
		}
	}
}

func (p *Sandboxes) readNetwork(r *Runtime) {
	const slow = 20 * time.Second
	for _, child := range host.Local.Children(r.Process.PID) {
		if child.Age > slow && host.Getenv(host.Local.Environment(child.PID), "CNI_COMMAND") == "ADD" {
			p.SlowPlugin = child
		}
	}
	missing := p.MissingNetworkPrograms
	if r.Status.NetworkConfigDir == "" || (r.Status.NetworkFault.IsEmpty() && len(missing) == 0) {
		return
	}
	for _, pattern := range []string{"*.conf", "*.conflist", "*.json"} {
		p.NetworkConfigs = append(p.NetworkConfigs, host.Local.Glob(path.Join(r.Status.NetworkConfigDir, pattern))...)
	}
	// The runtime runs loopback for each pod, whatever the files say.
	isNeeded := func(program string) bool {
		return program == "loopback" || slices.ContainsFunc(p.NetworkConfigs, func(file string) bool {
			text, err := host.Local.ReadFile(file)
			return err != nil || strings.Contains(text, program)
		})
	}
	p.NetworkConfigsDropped = len(p.NetworkConfigs) > 0 && !slices.ContainsFunc(missing, isNeeded)
}

func missingPrograms(names, dirs []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !host.Local.LacksProgram(name, dirs) })
}

// readImage takes the sandbox image from the runtime's status, from its files or, failing those, from an error.
func (p *Sandboxes) readImage(ctx context.Context, client *runtime.Client, r *Runtime,
	failures []kubeletinfo.SandboxFailure,
) {
	isPresent := func(image string) (present bool) {
		if p.Image = image; image != "" {
			present, p.ImageErr = client.HasImage(ctx, image)
		}
		return present
	}
	image, config := r.Status.SandboxImage, r.Config.Value
	if image == "" && config.File != "" {
		// To start a program takes as long as all the rest, so that is done only if the files name no image that is there.
		if isPresent(config.SandboxImage) {
			return
		}
		image = config.SandboxImageInUse(ctx, host.Local.Executable(r.Process.PID))
	}
	for _, failure := range failures {
		if names := failure.Error.Names(regexp.MustCompile(imageStage)); names != nil && image == "" {
			image = names[0]
		}
	}
	if !isPresent(image) && p.ImageErr == nil {
		p.MissingImage = image
	}
}

// stillFailing leaves out the pods that have gone from the node, or have been given a sandbox since.
func (f *Facts) stillFailing(logged []kubeletinfo.SandboxFailure, sandboxes []runtime.Sandbox,
) []kubeletinfo.SandboxFailure {
	return slices.DeleteFunc(slices.Clone(logged), func(failure kubeletinfo.SandboxFailure) bool {
		started := slices.ContainsFunc(sandboxes, func(s runtime.Sandbox) bool {
			return s.PodUID == failure.UID && (s.Ready || s.Created.After(failure.Last))
		})
		return started || host.Local.Lacks(string(f.Kubelet.Process.Value.RootDir.Join("pods").Join(failure.UID)))
	})
}

func (p *Sandboxes) readLastStarts(ctx context.Context, client *runtime.Client, ready []runtime.Sandbox) {
	slices.SortFunc(ready, func(a, b runtime.Sandbox) int { return b.Created.Compare(a.Created) })
	if len(ready) > 0 {
		p.LastStart = ready[0].Created
	}
	for _, sandbox := range ready {
		// A sandbox that cannot be asked about counts, since it may disprove a fault.
		if own, err := client.HasOwnNetwork(ctx, sandbox.ID); own || err != nil {
			p.LastStartWithNetwork = sandbox.Created
			return
		}
	}
}
