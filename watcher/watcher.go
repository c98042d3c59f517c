// Package watcher says when a set of paths is worth another look. It uses
// file system events for speed and a poll for correctness.
package watcher

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	slowPoll = 5 * time.Second
	fastPoll = 250 * time.Millisecond
)

// Options configures a Watcher. The zero value is ready to use.
type Options struct {
	// Poll is how often Changes fires whatever the events say, which covers
	// what causes none, such as a mount. The default is 5 s. Without events
	// it is at most 250 ms.
	Poll time.Duration
	// Logger is told, once, that inotify is unavailable.
	Logger *slog.Logger
}

// Watcher watches paths that need not exist. Its methods must be called from
// one goroutine.
type Watcher struct {
	opts    Options
	changes chan struct{}
	ticker  *time.Ticker
	done    chan struct{}
	workers sync.WaitGroup
	closed  bool

	events  *fsnotify.Watcher // It is nil while inotify is unavailable.
	dirs    map[string]fs.FileInfo
	names   atomic.Pointer[map[string]bool]
	polling bool
	warned  bool
	resume  time.Time // A Suspend ends at this time.
}

// New returns a Watcher that watches nothing yet. Close it after use.
func New(opts Options) *Watcher {
	opts.Poll = cmp.Or(opts.Poll, slowPoll)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	w := &Watcher{
		opts:    opts,
		changes: make(chan struct{}, 1),
		ticker:  time.NewTicker(opts.Poll),
		done:    make(chan struct{}),
	}
	w.workers.Go(func() {
		for {
			select {
			case <-w.ticker.C:
				w.notify()
			case <-w.done:
				return
			}
		}
	})
	return w
}

// Changes receives a value when a path may have changed. Changes that come
// before it is read are merged.
func (w *Watcher) Changes() <-chan struct{} { return w.changes }

// Polling reports whether the last Watch had to fall back on the fast poll.
func (w *Watcher) Polling() bool { return w.polling }

// Watch replaces the set of absolute paths. Links are not followed: list a
// link and its target.
//
// A directory that is replaced loses its watch, so call Watch before every
// read of the files. Any change after that call is then reported.
func (w *Watcher) Watch(paths []string) {
	if w.closed || time.Now().Before(w.resume) {
		return
	}
	// Events are matched by name alone, because a directory that is mounted
	// twice reports them under only one of its paths.
	names := map[string]bool{}
	dirs := map[string]fs.FileInfo{}
	for _, path := range paths {
		for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
			names[filepath.Base(path)] = true
			if _, listed := dirs[dir]; listed {
				break
			}
			dirs[dir] = nil
		}
	}
	w.names.Store(&names)

	err := w.arm(dirs)
	if polling := err != nil; polling != w.polling {
		w.polling = polling
		w.ticker.Reset(w.period())
	}
	if err != nil && !w.warned {
		w.warned = true
		w.opts.Logger.Warn("inotify is unavailable, polling instead",
			"every", w.period().String(), "error", err.Error())
	}
}

// Suspend lets go of the watches, and makes Changes fire after d in place of any
// event. Until then, Watch does nothing.
//
// It is for a caller that expects to finish within d. The kernel often takes
// 5 to 15 ms to free a watch, and holds up Close, or the process's exit, until
// it has. After Suspend, that time runs beside the caller's last work.
func (w *Watcher) Suspend(d time.Duration) {
	w.Watch(nil)
	w.resume = time.Now().Add(d)
	time.AfterFunc(d, w.notify)
}

func (w *Watcher) period() time.Duration {
	if w.polling {
		return min(w.opts.Poll, fastPoll)
	}
	return w.opts.Poll
}

// arm watches those of dirs that exist, and notes in dirs what each one is.
func (w *Watcher) arm(dirs map[string]fs.FileInfo) error {
	if err := w.start(); err != nil {
		return err
	}
	// Removals come first, and nothing is added twice: fsnotify leaks the
	// watch of a replaced directory that is added again.
	armed := map[string]bool{}
	for _, dir := range w.events.WatchList() {
		_, wanted := dirs[dir]
		if info, err := os.Stat(dir); wanted && err == nil && os.SameFile(info, w.dirs[dir]) {
			armed[dir], dirs[dir] = true, info
		} else {
			_ = w.events.Remove(dir) // This fails if the kernel has already dropped the watch.
		}
	}
	w.dirs = dirs

	// Parents come before their children, so a directory that is made just
	// after it was found missing causes an event.
	var failure error
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if armed[dir] {
			continue
		}
		info, err := os.Stat(dir)
		if err == nil && info.IsDir() {
			dirs[dir], err = info, w.events.Add(dir)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			failure = err
		}
	}
	return failure
}

// start gets an inotify instance unless there is one.
func (w *Watcher) start() error {
	if w.events != nil {
		return nil
	}
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	w.events = events
	w.workers.Go(func() {
		for event := range events.Events {
			if (*w.names.Load())[filepath.Base(event.Name)] {
				w.notify()
			}
		}
	})
	// fsnotify holds its lock while it sends an error, so this goroutine must
	// never call it. After an error, such as an overflow, anything may have changed.
	w.workers.Go(func() {
		for range events.Errors {
			w.notify()
		}
	})
	return nil
}

func (w *Watcher) notify() {
	select {
	case w.changes <- struct{}{}:
	default:
	}
}

// Close releases the watches and ends the Watcher's goroutines. Once it is
// closed, Watch and Close do nothing.
func (w *Watcher) Close() {
	if w.closed {
		return
	}
	w.closed = true
	close(w.done)
	w.ticker.Stop()
	if w.events != nil {
		_ = w.events.Close()
	}
	w.workers.Wait()
}
