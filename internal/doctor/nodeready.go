package doctor

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

// checkNodeReady checks that the Node is Ready. It also looks at the container runtime, since a kubelet takes half a
// minute to report that one has died.
func checkNodeReady(f *Facts) finding.Result {
	r := f.Credential.CheckNodeReady()
	startRuntime := append(f.stepsToStartRuntime(), f.Credential.AdviceFacts().Wait())
	switch {
	case r.Status == finding.Passed && f.runtimeIsDown():
		message := fmt.Sprintf("the container runtime does not listen at %s, though the Node still says Ready",
			f.Config.Value.RuntimeSocket)
		return fail(r.Seen, finding.NodeNotReady, message, startRuntime...)
	case r.Status == finding.Failed && f.runtimeIsDown():
		r.Steps = startRuntime
	case r.Status == finding.Failed:
		r.Steps = []finding.Step{finding.OnNode("the credential and the kubelet work, "+
			"so correct what the message above names; the kubelet's log has more", f.distro().Log)}
	}
	return r
}

// runtimeIsDown reports whether nothing listens at the container runtime's socket.
func (f *Facts) runtimeIsDown() bool {
	return errors.Is(f.RuntimeErr, syscall.ECONNREFUSED) || errors.Is(f.RuntimeErr, syscall.ENOENT)
}

var runtimeUnits = map[string]string{
	"/run/containerd/containerd.sock": "containerd",
	"/run/crio/crio.sock":             "crio",
	"/run/cri-dockerd.sock":           "cri-docker",
}

// stepsToStartRuntime returns no step unless the container runtime is down.
func (f *Facts) stepsToStartRuntime() []finding.Step {
	if !f.runtimeIsDown() {
		return nil
	}
	socket := f.Config.Value.RuntimeSocket
	step := finding.OnNode("start the container runtime, since nothing listens at "+socket, "")
	if unit, ok := runtimeUnits[strings.TrimPrefix(path.Clean(socket), "/var")]; ok {
		step.Command = "systemctl restart " + unit
	}
	return []finding.Step{step}
}
