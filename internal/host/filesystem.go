package host

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// FileSystem is the state of the one that holds a directory.
type FileSystem struct {
	// Path is the directory without links, or the nearest one above it that exists.
	Path string
	// Size, Free and FreeForRoot are in bytes. Size and Inodes are zero on a file system that has no such limit.
	Size, Free, FreeForRoot uint64
	Inodes, FreeInodes      uint64
}

// FileSystem asks the file system that holds dir, or would hold it. It does not return while that hangs.
func (m Machine) FileSystem(dir string) (FileSystem, error) {
	defer Track(Path(dir))()
	resolved, err := filepath.EvalSymlinks(m.Path(dir))
	if errors.Is(err, fs.ErrNotExist) && dir != path.Dir(dir) {
		return m.FileSystem(path.Dir(dir))
	}
	var stat unix.Statfs_t
	if err == nil {
		err = unix.Statfs(resolved, &stat)
	}
	block := uint64(stat.Bsize)
	return FileSystem{
		Path: path.Join("/", strings.TrimPrefix(resolved, m.Root)),
		Size: stat.Blocks * block, Free: stat.Bavail * block, FreeForRoot: stat.Bfree * block,
		Inodes: stat.Files, FreeInodes: stat.Ffree,
	}, err
}

// Mount is one line of a process's table of mounts.
type Mount struct {
	Point, Type string
	// Source may be a URL with a password.
	Source redact.Text
	// ReadOnly is set if nothing can be written there. WholeReadOnly is set if that holds for the file system itself,
	// as after an error of its disk, and not only for this mount of it.
	ReadOnly, WholeReadOnly bool
}

// Mounts is a process's table of mounts.
type Mounts []Mount

// Mounts returns the mounts that a process sees. It asks no file system, so it never hangs.
func (m Machine) Mounts(pid int) (mounts Mounts, _ error) {
	lines, err := readProcess(m, pid, procfs.Proc.MountInfo)

	for _, line := range lines {
		_, here := line.Options["ro"]
		_, whole := line.SuperOptions["ro"]
		_, afterError := line.SuperOptions["emergency_ro"]
		mounts = append(mounts, Mount{
			Point: unescapeMount(line.MountPoint), Type: line.FSType,
			Source:   redact.Quote(unescapeMount(line.Source)),
			ReadOnly: here || whole || afterError, WholeReadOnly: whole || afterError,
		})
	}
	return mounts, err
}

// Below returns the mounts at or below a directory, as a process would see them whose root it is.
func (mounts Mounts) Below(root string) (below Mounts) {
	for _, mount := range mounts {
		if inside, err := filepath.Rel(root, mount.Point); err == nil && filepath.IsLocal(inside) {
			mount.Point = path.Join("/", inside)
			below = append(below, mount)
		}
	}
	return below
}

// Of returns the mount that holds a path without links, or zero.
func (mounts Mounts) Of(path string) (found Mount) {
	for _, mount := range mounts {
		holds := strings.HasPrefix(path+"/", strings.TrimSuffix(mount.Point, "/")+"/")
		if holds && len(mount.Point) >= len(found.Point) {
			found = mount
		}
	}
	return found
}

// Swaps returns the files and devices that are in use as swap.
func (m Machine) Swaps() (names []string) {
	proc, err := m.procfs()
	if err != nil {
		return nil
	}
	swaps, _ := proc.Swaps()
	for _, swap := range swaps {
		names = append(names, swap.Filename)
	}
	return names
}
