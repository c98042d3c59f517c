package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree makes a root from entries such as "a/file" and "link -> target". A file
// holds its own name. Beside the root lies a file that must never be read.
func tree(t *testing.T, entries ...string) string {
	t.Helper()
	root := filepath.Join(t.TempDir(), "root")
	must(t, os.Mkdir(root, 0o755))
	must(t, os.WriteFile(filepath.Join(root, "../outside"), []byte("outside"), 0o600))
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if isLink {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(name), 0o600))
		}
	}
	return root
}

func read(root string, p Path) (File, error) {
	r := NewReader(root)
	defer r.Close()
	return r.ReadFile(p)
}

func TestVisitsEveryDirectoryAndLinkOnTheWay(t *testing.T) {
	root := tree(t, "var -> /data/var", "data/var/current -> ../dated", "data/dated")
	r := NewReader(root)
	defer r.Close()
	file, err := r.ReadFile("/var/current")
	must(t, err)
	want := []Path{"/data/var/current", "/data/dated"}
	if string(file.Data) != "data/dated" || !slices.Equal(file.Hops, want) {
		t.Errorf("read %q through %v", file.Data, file.Hops)
	}
	if r.IsFile("/data/absent/file") {
		t.Error("found an absent file")
	}
	got := strings.ReplaceAll(strings.Join(r.Visited(), " "), root, "~")
	if want := "~ ~/var ~/data ~/data/var ~/data/var/current ~/data/dated ~/data/absent"; got != want {
		t.Errorf("visited %s, want %s", got, want)
	}
}

func TestBadFilesGetTheirOwnError(t *testing.T) {
	entries := []string{
		"file", "dir/file", "loop -> loop", "up -> ../outside", "dangling -> /gone", "link0 -> file", "big", "largest",
	}
	for i := range maxLinks {
		entries = append(entries, fmt.Sprintf("link%d -> link%d", i+1, i))
	}
	root := tree(t, entries...)
	must(t, unix.Mkfifo(root+"/fifo", 0o600))
	must(t, os.Truncate(root+"/largest", maxFileSize))
	must(t, os.Truncate(root+"/big", maxFileSize+1))
	for p, want := range map[Path]error{
		"/absent":      fs.ErrNotExist,
		"/file/below":  fs.ErrNotExist,
		"/file/":       fs.ErrNotExist,
		"/../outside":  fs.ErrNotExist,
		"/":            ErrNotAFile,
		"/dir":         ErrNotAFile,
		"/dir/..":      ErrNotAFile,
		"/fifo":        ErrNotAFile,
		"/largest":     nil,
		"/big":         ErrTooLarge,
		"/loop":        ErrBrokenLink,
		"/up":          ErrBrokenLink,
		"/dangling":    ErrBrokenLink,
		"/dangling/in": ErrBrokenLink,
		"/link39":      nil,
		"/link40":      ErrBrokenLink,
		"/nul\x00":     ErrUnreadable,
	} {
		if _, err := read(root, p); !errors.Is(err, want) {
			t.Errorf("%q: %v, want %v", p, err, want)
		}
	}
	if _, err := read("/dev", "/zero"); !errors.Is(err, ErrNotAFile) {
		t.Errorf("a device: %v", err)
	}
	if _, err := read(root+"/absent", "/file"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent root: %v", err)
	}
}

func TestDirectoryThatIsSwappedOrDeletedMidReadIsHarmless(t *testing.T) {
	root := tree(t, "dir/outside", "other -> ..")
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 2000 {
			_ = unix.Renameat2(unix.AT_FDCWD, root+"/dir", unix.AT_FDCWD, root+"/other", unix.RENAME_EXCHANGE)
			_ = os.Mkdir(root+"/brief", 0o755)
			_ = os.Remove(root + "/brief")
		}
	}()
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
		}
		if file, _ := read(root, "/dir/outside"); string(file.Data) == "outside" {
			t.Error("read outside the root")
		}
		if _, err := read(root, "/brief/file"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a deleted directory: %v", err)
		}
	}
}

// FuzzResolve compares how a path is resolved here with how the kernel resolves it inside the same root.
func FuzzResolve(f *testing.F) {
	f.Add("/x", "y", "d/z", "../f")
	f.Add("/x/outside", "..", "/", "../..")
	f.Add("/d/z/../f", "y", "x", "e")
	f.Add("/y", "../outside", "/../x", "/d/e/")
	f.Add("//d/./z/.", "d/z/", "f/..", "/f")
	f.Fuzz(func(t *testing.T, path, x, y, z string) {
		if len(path) > 1000 {
			return // the kernel has a limit of its own
		}
		root := tree(t, "f", "d/f", "d/e/f")
		for name, target := range map[string]string{"x": x, "y": y, "d/z": z} {
			_ = os.Symlink(target, filepath.Join(root, name)) // some targets cannot be stored
		}
		got, err := read(root, Path("/"+path))
		if string(got.Data) == "outside" {
			t.Fatal("read outside the root")
		}
		if want, kernelErr := kernelRead(t, root, "/"+path); want != string(got.Data) || (err == nil) != (kernelErr == nil) {
			t.Errorf("read %q (%v); the kernel reads %q (%v)", got.Data, err, want, kernelErr)
		}
	})
}

func kernelRead(t *testing.T, root, path string) (string, error) {
	dir, err := os.Open(root)
	must(t, err)
	defer func() { _ = dir.Close() }()
	for {
		fd, err := unix.Openat2(int(dir.Fd()), path, &unix.OpenHow{Flags: unix.O_RDONLY, Resolve: unix.RESOLVE_IN_ROOT})
		if errors.Is(err, unix.EAGAIN) { // a rename anywhere on the machine
			continue
		} else if err != nil {
			return "", err
		}
		file := os.NewFile(uintptr(fd), path)
		data, err := io.ReadAll(file)
		must(t, file.Close())
		return string(data), err
	}
}
