package host

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// A walk resolves one path as the kernel would after a chroot. Each step is a
// single name relative to an open directory and never follows a link, so not
// even a concurrent rename or symlink can lead it outside the root.
type walk struct {
	*Reader
	path Path

	rest  []step
	links int
	hops  []Path

	at   Path // This entry was looked up last.
	via  *link
	stat unix.Stat_t
}

type step struct {
	name string
	via  *link // If name comes from the target of a link, this is that link.
}

type link struct {
	path   Path
	target string
}

func steps(path string, via *link) []step {
	var list []step
	for name := range strings.SplitSeq(path, "/") {
		list = append(list, step{name, via})
	}
	return list
}

// resolve leaves w.at and w.stat at the entry that w.path leads to.
func (w *walk) resolve() error {
	w.rest = steps(string(w.path), nil)
	if err := w.enterRoot(); err != nil {
		return err
	}
	dir := Path("/")
	for len(w.rest) > 0 {
		next := w.rest[0]
		w.rest = w.rest[1:]
		// Join stops ".." at the root, and dir holds no links.
		w.at, w.via = dir.Join(next.name), next.via
		if _, entered := w.dirs[w.at]; entered {
			dir, w.stat = w.at, unix.Stat_t{Mode: unix.S_IFDIR}
			continue
		}

		w.visit(w.at)
		parent := w.dirs[dir]
		if err := lstatat(parent, next.name, &w.stat); err != nil {
			return w.failed(err)
		}
		if w.stat.Nlink == 0 && isMountPoint(parent, next.name) {
			return w.staleMount()
		}
		switch kind := w.stat.Mode & unix.S_IFMT; {
		case kind == unix.S_IFLNK:
			target, err := w.follow(parent, next.name)
			if err != nil {
				return err
			}
			if strings.HasPrefix(target, "/") {
				dir = "/"
			}
		case len(w.rest) == 0:
		case kind == unix.S_IFDIR:
			fd, err := openat(parent, next.name, searchOnly|unix.O_DIRECTORY|unix.O_NOFOLLOW)
			if err != nil {
				return w.failed(err)
			}
			w.dirs[w.at], dir = fd, w.at
		default:
			return w.failed(unix.ENOTDIR)
		}
	}
	return nil
}

func (w *walk) enterRoot() error {
	w.at = "/"
	if _, entered := w.dirs[w.at]; entered {
		return nil
	}
	w.visit(w.at)
	fd, err := openat(unix.AT_FDCWD, w.root, searchOnly|unix.O_DIRECTORY)
	if err != nil {
		return w.failed(err)
	}
	if unix.Fstat(fd, &w.stat) == nil && w.stat.Nlink == 0 && isMountPoint(fd, "..") {
		_ = unix.Close(fd)
		return w.staleMount()
	}
	w.dirs[w.at] = fd
	return nil
}

// follow puts the target of the link at w.at before the remaining steps.
func (w *walk) follow(parent int, name string) (string, error) {
	if w.links++; w.links > maxLinks {
		return "", w.tooManyLinks()
	}
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(parent, name, buf[:])
	if err != nil {
		return "", w.failed(err)
	}
	if len(w.rest) == 0 {
		w.hops = append(w.hops, w.at)
	}
	target := string(buf[:n])
	w.rest = append(steps(target, &link{w.at, target}), w.rest...)
	return target, nil
}

// Network and FUSE file systems can return EINTR for the runtime's own signals.

func openat(dir int, name string, flags int) (int, error) {
	for {
		if fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func lstatat(dir int, name string, stat *unix.Stat_t) error {
	for {
		if err := unix.Fstatat(dir, name, stat, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
