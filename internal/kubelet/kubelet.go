// Package kubelet finds out which kubelet this node runs, and how.
//
// What it returns chooses the files that root reads and the credential plugin
// that root runs. So it believes only what root on the host controls: the
// system manager's units, and the processes in those units' own cgroups.
package kubelet

import (
	"context"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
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

// Find returns the machine's kubelet. It returns nil and no error if there is none that may be trusted, and an error if
// systemd could not be asked. It starts no program while the kubelet runs.
func Find(ctx context.Context, m host.Machine) (*Kubelet, error) {
	if !m.HasSystemd() {
		return nil, nil // In a container, the kubelet's paths would mean other files.
	}
	if k := running(ctx, m); k != nil {
		return k, nil
	}
	return fromSystemd(ctx, m)
}

const (
	// The cgroups are read this often while no kubelet runs, and while one does.
	lookWhileAbsent, lookWhileRunning = time.Second, 5 * time.Second
	// askSystemdEvery is longer, since that starts a program.
	askSystemdEvery = 10 * time.Second
)

// Follow calls changed with each kubelet that differs from the one before, until
// ctx ends. It starts from what Find returned. When a kubelet goes and no other
// can be seen, it says nothing: the last one's files are still the best guess.
func Follow(ctx context.Context, m host.Machine, last *Kubelet, changed func(*Kubelet)) {
	if !m.HasSystemd() {
		return
	}
	asked := time.Now()
	for pause := lookWhileAbsent; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		k := running(ctx, m)
		pause = lookWhileRunning
		if k == nil {
			pause = lookWhileAbsent
			if time.Since(asked) >= askSystemdEvery {
				k, _ = fromSystemd(ctx, m) // After an error, the last kubelet stays.
				asked = time.Now()
			}
		}
		if k != nil && k.Kubeconfig != "" && (last == nil || *k != *last) {
			last = k
			changed(k)
		}
	}
}
