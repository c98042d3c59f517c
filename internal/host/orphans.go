package host

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// ReapOrphans collects, from now on, every child of this process that Run is not
// waiting for. It is for PID 1, which inherits whatever a program leaves behind
// outside its group. The process must start no children except through Run.
func ReapOrphans() {
	orphans.mu.Lock()
	defer orphans.mu.Unlock()
	orphans.enabled = true
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			orphans.reap()
		}
	}()
}

// There is one reaper, since a process has one set of children.
var orphans reaper

// A reaper pauses while Run has a child, whose exit status it must not take.
type reaper struct {
	mu      sync.Mutex
	enabled bool
	running int
}

func (r *reaper) pause() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running++
}

func (r *reaper) resume() {
	r.mu.Lock()
	r.running--
	r.mu.Unlock()
	r.reap()
}

func (r *reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.enabled && r.running == 0 {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
