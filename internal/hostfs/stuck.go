//go:build unix

package hostfs

import (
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
