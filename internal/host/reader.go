package host

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	maxFileSize = 4 << 20
	maxLinks    = 40
	maxEntries  = 100_000
)

// AbsRoot returns a host root as an absolute path. The default is "/".
func AbsRoot(dir string) string {
	root, _ := filepath.Abs(cmp.Or(dir, "/"))
	return root
}

// File is a regular file that was read whole.
type File struct {
	Data []byte
	// Hops are the links to the file that were followed and then the file
	// itself, each in its real directory.
	Hops []Path
}

// Reader makes one pass over a node's files. It keeps the directories that it
// enters open, so a later pass needs a new Reader.
type Reader struct {
	root    string
	dirs    map[Path]int
	seen    map[Path]bool
	visited []string
}

// NewReader returns a Reader for the node whose root is mounted at root, which
// need not exist.
func NewReader(root string) *Reader {
	return &Reader{root: root, dirs: map[Path]int{}, seen: map[Path]bool{}}
}

// Close releases the directories.
func (r *Reader) Close() {
	for _, fd := range r.dirs {
		_ = unix.Close(fd)
	}
	clear(r.dirs)
}

// Visited returns every entry that was looked up, whether or not it exists.
// While none of them changes, another pass has the same result.
func (r *Reader) Visited() []string { return r.visited }

// Where returns the words that place a path under the host root, if there is one.
func (r *Reader) Where() string {
	if r.root == "/" {
		return ""
	}
	return " under the host root " + r.root
}

func (r *Reader) visit(p Path) {
	if !r.seen[p] {
		r.seen[p] = true
		r.visited = append(r.visited, filepath.Join(r.root, string(p)))
	}
}

// ReadFile reads a regular file. It opens nothing of another type, so a FIFO
// cannot block it. Errors are of type *Error; Hops is filled in as far as the
// walk came even then.
func (r *Reader) ReadFile(p Path) (File, error) {
	defer Track(p)()
	w := walk{Reader: r, path: p}
	data, err := w.read()
	return File{Data: data, Hops: w.hops}, err
}

func (w *walk) read() ([]byte, error) {
	if err := w.resolve(); err != nil {
		return nil, err
	}
	w.hops = append(w.hops, w.at)
	if err := w.requireRegular(); err != nil {
		return nil, err
	}
	f, err := w.open(0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()

	// The entry may have been replaced since it was looked up.
	if err := unix.Fstat(int(f.Fd()), &w.stat); err != nil {
		return nil, w.failed(err)
	}
	if err := w.requireRegular(); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, w.failed(errors.Unwrap(err))
	}
	if len(data) > maxFileSize {
		return nil, w.tooLarge()
	}
	return data, nil
}

func (w *walk) requireRegular() error {
	switch {
	case w.stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return w.notAFile()
	case w.stat.Size > maxFileSize:
		return w.tooLarge()
	}
	return nil
}

// open opens the entry at which the walk ended.
func (w *walk) open(flags int) (*os.File, error) {
	name := w.at.Base()
	if w.at == "/" {
		name = "."
	}
	flags |= unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := openat(w.dirs[w.at.Dir()], name, flags)
	if err != nil {
		return nil, w.failed(err)
	}
	return os.NewFile(uintptr(fd), string(w.at)), nil
}

// IsFile reports whether p leads to a regular file, without opening it.
func (r *Reader) IsFile(p Path) bool {
	defer Track(p)()
	w := walk{Reader: r, path: p}
	return w.resolve() == nil && w.stat.Mode&unix.S_IFMT == unix.S_IFREG
}

// Resolve returns the path, without any link, that p leads to.
func (r *Reader) Resolve(p Path) (Path, error) {
	defer Track(p)()
	w := walk{Reader: r, path: p}
	err := w.resolve()
	return w.at, err
}

// List calls visit with the names in dir, in no order and in bounded memory.
// It stops without a word at an error, or after 100,000 names.
func (r *Reader) List(dir Path, visit func(name string)) {
	defer Track(dir)()
	w := walk{Reader: r, path: dir}
	if w.resolve() != nil {
		return
	}
	f, err := w.open(unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	for n := 0; err == nil && n < maxEntries; {
		var names []string
		names, err = f.Readdirnames(256)
		for _, name := range names {
			visit(name)
		}
		n += len(names)
	}
}
