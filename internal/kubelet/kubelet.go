// Package kubelet finds out which kubelet this node runs, and how.
//
// What it returns chooses the files that root reads and the credential plugin
// that root runs. So it believes only what root on the host controls: the
// system manager's units, and the processes in those units' own cgroups.
package kubelet

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

// Kubelet is the kubelet that runs, or else the one that systemd starts next.
type Kubelet struct {
	// Unit is its systemd service.
	Unit  string
	State State
	// PID is zero unless its own process was seen.
	PID int
	// Flags is zero if a script hides them.
	Flags
}

// State says whether a kubelet runs.
type State string

// The states, as a report spells them.
const (
	Running      State = "running"
	Stopped      State = "stopped"
	CrashLooping State = "crash-looping"
)

// A machine is where the kubelet is looked for. Tests lay one out in a directory.
type machine struct{ root string }

var thisMachine = machine{"/"}

// Find returns this node's kubelet, or nil if none can be seen. It starts no
// program while the kubelet runs.
func Find(ctx context.Context) *Kubelet { return thisMachine.find(ctx) }

func (m machine) find(ctx context.Context) *Kubelet {
	if !m.hasSystemd() {
		return nil
	}
	if k := m.running(ctx); k != nil {
		return k
	}
	return m.fromSystemd(ctx)
}

// hasSystemd is false in a container, even one that shares the host's processes.
// The kubelet's paths would mean other files there.
func (m machine) hasSystemd() bool {
	_, err := os.Stat(m.path("/run/systemd/system"))
	return err == nil
}

func (m machine) path(parts ...string) string { return filepath.Join(m.root, filepath.Join(parts...)) }

const (
	// The cgroups are read this often while no kubelet runs, and while one does.
	lookWhileAbsent, lookWhileRunning = time.Second, 5 * time.Second
	// askSystemdEvery is longer, since that starts a program.
	askSystemdEvery = 10 * time.Second
)

// Follow calls changed with each kubelet that differs from the one before, until
// ctx ends. It starts from what Find returned. When a kubelet goes and no other
// can be seen, it says nothing: the last one's files are still the best guess.
func Follow(ctx context.Context, last *Kubelet, changed func(*Kubelet)) {
	thisMachine.follow(ctx, last, changed)
}

func (m machine) follow(ctx context.Context, last *Kubelet, changed func(*Kubelet)) {
	if !m.hasSystemd() {
		return
	}
	asked := time.Now()
	for pause := lookWhileAbsent; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		k := m.running(ctx)
		pause = lookWhileRunning
		if k == nil {
			pause = lookWhileAbsent
			if time.Since(asked) >= askSystemdEvery {
				k, asked = m.fromSystemd(ctx), time.Now()
			}
		}
		if k != nil && k.Kubeconfig != "" && (last == nil || *k != *last) {
			last = k
			changed(k)
		}
	}
}
