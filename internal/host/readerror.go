package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// The kinds of Error, beside fs.ErrNotExist and fs.ErrPermission.
var (
	ErrNotAFile   = errors.New("not a regular file")
	ErrTooLarge   = errors.New("file too large")
	ErrUnreadable = errors.New("file unreadable")
	ErrBrokenLink = errors.New("broken symlink")
	ErrStaleMount = errors.New("stale mount")
	ErrNoRoot     = fmt.Errorf("host root: %w", fs.ErrNotExist)
)

// Error says why a file could not be read.
type Error struct {
	Kind error
	// OnTheWay is set when the trouble lies with a directory above the file.
	OnTheWay bool
	// Misplaced is set for a broken link whose target's name exists beside
	// it: the directory is mounted somewhere other than on the node.
	Misplaced bool

	message string
	cause   error // For ErrUnreadable, this is the error of the system call.
}

func (e *Error) Error() string { return e.message }
func (e *Error) Unwrap() error { return errors.Join(e.Kind, e.cause) }

func (w *walk) error(kind error, message string) *Error {
	return &Error{Kind: kind, OnTheWay: len(w.rest) > 0, message: message}
}

// failed explains an error from a system call on w.at.
func (w *walk) failed(err error) *Error {
	absent := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
	shown := redact.Unmatched(w.path)
	switch {
	case absent && w.at == "/":
		return w.error(ErrNoRoot, fmt.Sprintf("the host root %s does not exist, or is not a directory", w.root))
	case absent && w.via != nil:
		return w.brokenLink()
	case errors.Is(err, unix.ENOTDIR):
		return w.error(fs.ErrNotExist, fmt.Sprintf("%s does not exist: %s is not a directory", shown, w.at))
	case absent && len(w.rest) > 0 && shown == w.path:
		return w.error(fs.ErrNotExist, fmt.Sprintf("%s does not exist%s, nor does the directory %s", w.path, w.Where(), w.at))
	case absent:
		return w.error(fs.ErrNotExist, fmt.Sprintf("%s does not exist%s", shown, w.Where()))
	case errors.Is(err, fs.ErrPermission):
		return w.denied()
	}
	e := w.error(ErrUnreadable, fmt.Sprintf("cannot read %s: %v", shown, err))
	e.cause = err
	return e
}

func (w *walk) brokenLink() *Error {
	e := w.error(ErrBrokenLink, fmt.Sprintf("%s is a symlink to %s, which does not exist", w.via.path, w.via.target))
	e.OnTheWay = len(w.hops) == 0
	name := Path(w.via.target).Base()
	var stat unix.Stat_t
	if lstatat(w.dirs[w.via.path.Dir()], name, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		e.Misplaced = true
		e.message += " here; a file of that name lies beside the symlink, so --host-root is probably missing or wrong"
	}
	return e
}

// denied blames the entry if it can be seen, and otherwise its directory.
func (w *walk) denied() *Error {
	var stat unix.Stat_t
	blamed := w.at
	parent, entered := w.dirs[w.at.Dir()]
	if !entered {
		return w.error(fs.ErrPermission, fmt.Sprintf("uid %d may not enter the host root %s", os.Geteuid(), w.root))
	}
	if lstatat(parent, w.at.Base(), &stat) != nil {
		blamed = w.at.Dir()
		_ = unix.Fstat(parent, &stat)
	}
	return w.error(fs.ErrPermission, fmt.Sprintf("uid %d may not read %s: %s has owner %d and mode %04o",
		os.Geteuid(), redact.Unmatched(w.path), blamed, stat.Uid, stat.Mode&0o7777))
}

func (w *walk) notAFile() *Error {
	what := "a device, not a file"
	switch w.stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		what = "a directory, not a file; either the path is wrong, or a container mount made before the file existed left it"
	case unix.S_IFIFO:
		what = "a FIFO, not a file"
	case unix.S_IFSOCK:
		what = "a socket, not a file"
	}
	return w.error(ErrNotAFile, fmt.Sprintf("%s is %s", w.at, what))
}

func (w *walk) tooLarge() *Error {
	return w.error(ErrTooLarge, fmt.Sprintf("%s is larger than the limit of %d MiB", w.at, maxFileSize>>20))
}

func (w *walk) tooManyLinks() *Error {
	message := fmt.Sprintf("%s leads through a loop of symlinks, or more than %d of them", w.path, maxLinks)
	e := w.error(ErrBrokenLink, message)
	e.OnTheWay = false
	return e
}

func (w *walk) staleMount() *Error {
	message := fmt.Sprintf("%s is mounted from a path that the host has since deleted or replaced", w.at)
	return w.error(ErrStaleMount, message)
}
