package watcher

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// A follower uses a watcher on one file as a caller should: it arms the watches, reads the file, and waits.
// The poll is too slow to fire during a test, so only an event can wake it.
type follower struct {
	*Watcher
	t          *testing.T
	root, path string
}

func follow(t *testing.T, name string) follower {
	root := t.TempDir()
	f := follower{New(Options{Poll: time.Hour}), t, root, filepath.Join(root, name)}
	t.Cleanup(f.Close)
	return f
}

// after calls settle, makes a change, and waits for the watcher to report it.
func (f follower) after(change func() error) {
	f.t.Helper()
	f.settle()
	fixture.Must(f.t, change())
	select {
	case <-f.Changes():
	case <-time.After(fixture.Deadline):
		f.t.Fatal("no change was reported")
	}
}

// settle arms the watches, and lets the events of earlier changes pass.
func (f follower) settle() {
	for {
		f.Watch([]string{f.path})
		select {
		case <-f.Changes():
		case <-time.After(20 * time.Millisecond):
			return
		}
	}
}

func (f follower) write() error { return os.WriteFile(f.path, []byte("x"), 0o600) }
func (f follower) mkdir() error { return os.MkdirAll(filepath.Dir(f.path), 0o755) }

func TestFileAppearsBelowMissingDirectories(t *testing.T) {
	f := follow(t, "var/lib/pki/file")
	f.after(f.mkdir)
	f.after(f.write)
	f.after(func() error { return os.Chmod(f.path, 0o400) })
	f.after(func() error { return os.Remove(f.path) })
}

func TestLinkIsReplaced(t *testing.T) {
	f := follow(t, "current")
	fixture.Must(t, os.Symlink("one", f.path))
	fixture.Must(t, os.Symlink("two", f.root+"/updated"))
	f.after(func() error { return os.Rename(f.root+"/updated", f.path) })
}

func TestDirectoriesComeAndGoWithoutLeakingWatches(t *testing.T) {
	f := follow(t, "lib/pki/file")
	f.after(f.mkdir)
	f.settle()
	_, before := fixture.Descriptors(os.Getpid())
	for i := range 5 {
		f.after(func() error { return os.RemoveAll(f.root + "/lib") })
		f.after(f.mkdir)
		f.after(f.write)
		f.after(func() error { // replaced between two looks
			fixture.Must(t, os.Rename(f.root+"/lib", f.root+"/old"+strconv.Itoa(i)))
			return f.mkdir()
		})
		f.after(f.write)
		f.after(func() error { // renamed and deleted, which makes fsnotify send an error
			fixture.Must(t, os.Rename(f.root+"/lib/pki", f.root+"/doomed"))
			fixture.Must(t, os.RemoveAll(f.root+"/doomed"))
			return f.mkdir()
		})
		f.after(f.write)
	}
	if _, after := fixture.Descriptors(os.Getpid()); after != before || f.Polling() {
		t.Errorf("%d watches, and %d before; polling is %t", after, before, f.Polling())
	}
}

func TestNoisyNeighbourWakesNoOne(t *testing.T) {
	f := follow(t, "the-watched-file")
	f.settle()
	for i := range 2000 {
		fixture.Must(t, os.WriteFile(fmt.Sprintf("%s/noise-%d", f.root, i%10), nil, 0o600))
	}
	select {
	case <-f.Changes():
		t.Error("woken by a neighbour")
	case <-time.After(50 * time.Millisecond):
	}
	f.after(f.write)
}

func TestPollsFastWithoutInotifyUntilThereIsSome(t *testing.T) {
	f := follow(t, "file")
	done := make(chan struct{})
	go func() {
		defer close(done)
		fixture.Exhaust(unix.SYS_INOTIFY_INIT1)
		f.Watch([]string{f.path})
	}()
	<-done
	if !f.Polling() {
		t.Fatal("not polling")
	}
	select {
	case <-f.Changes():
	case <-time.After(fixture.Deadline):
		t.Fatal("no poll came")
	}
	if f.after(f.write); f.Polling() {
		t.Error("still polling")
	}
}

func TestSuspendEndsWithAChange(t *testing.T) {
	f := follow(t, "file")
	_, before := fixture.Descriptors(os.Getpid())
	f.after(func() error {
		f.Suspend(time.Millisecond)
		if _, during := fixture.Descriptors(os.Getpid()); during != before {
			t.Errorf("%d watches are left", during-before)
		}
		return nil
	})
	f.after(f.write)
}

func TestClosedWatcherDoesNothing(t *testing.T) {
	w := New(Options{})
	w.Close()
	w.Close()
	if w.Watch([]string{t.TempDir()}); w.events != nil {
		t.Error("it has started to watch again")
	}
}
