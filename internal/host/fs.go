package host

import (
	"errors"
	"io/fs"
	"os"
)

// FS returns the machine's files. No link leads outside its root.
func (m Machine) FS() fs.FS { return machineFS(m) }

type machineFS Machine

// locate returns where this process finds a file, with the links on the way followed as the machine would.
func (m machineFS) locate(name string) (string, error) {
	path := Path("/").Join(name)
	if m.Root == "/" {
		return string(path), nil // Only the kernel can follow the links in /proc.
	}
	reader := NewReader(m.Root)
	defer reader.Close()
	path, err := reader.Resolve(path)
	if errors.Is(err, ErrBrokenLink) {
		err = errors.Join(err, fs.ErrNotExist)
	}
	return Machine(m).Path(string(path)), err
}

func at[T any](m machineFS, name string, use func(string) (T, error)) (result T, _ error) {
	path, err := m.locate(name)
	if err != nil {
		return result, err
	}
	return use(path)
}

func (m machineFS) Open(name string) (fs.File, error)          { return at(m, name, os.Open) }
func (m machineFS) Stat(name string) (fs.FileInfo, error)      { return at(m, name, os.Stat) }
func (m machineFS) ReadDir(name string) ([]fs.DirEntry, error) { return at(m, name, os.ReadDir) }
