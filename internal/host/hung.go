package host

import (
	"os"
	"sync"
	"time"
)

// reads holds the reads of this process that are under way. A read on a dead mount cannot be cancelled and returns no
// error, so this is the only way to learn which path it is waiting for.
var reads sync.Map

type trackedRead struct {
	path    Path
	started time.Time
}

// Track notes that a read of p is under way, until done is called. A Reader does this for its own reads.
func Track(p Path) (done func()) {
	r := &trackedRead{p, time.Now()}
	reads.Store(r, nil)
	return func() { reads.Delete(r) }
}

// Stuck returns the path of a read that began after since, and has lasted for limit. It returns "" if there is none.
func Stuck(since time.Time, limit time.Duration) Path {
	for key := range reads.Range {
		if r := key.(*trackedRead); r.started.After(since) && time.Since(r.started) >= limit {
			return r.path
		}
	}
	return ""
}

// HungRead is a path that could not be read in time, and the mount that holds it, if that is known.
type HungRead struct {
	Path  string
	Mount Mount
}

// UnlessHung returns the result of read, unless a file below root that is read meanwhile does not answer within the
// limit. It then leaves read behind, since nothing can cancel a read on a dead mount.
func UnlessHung[T any](root string, limit time.Duration, read func() T) (result T, _ *HungRead) {
	started, done := time.Now(), make(chan T, 1)
	go func() { done <- read() }()
	// A path has to be stuck at two looks, since this whole process may have been paused before the first.
	var suspect Path
	for {
		select {
		case result = <-done:
			return result, nil
		case <-time.After(100 * time.Millisecond):
		}
		stuck := Stuck(started, limit)
		if stuck != "" && stuck == suspect {
			mounts, _ := Local.Mounts(os.Getpid())
			return result, &HungRead{string(stuck), mounts.Below(root).Of(string(stuck))}
		}
		suspect = stuck
	}
}
