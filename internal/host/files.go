package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path"
	"strings"
	"time"
)

// ReadFile reads a regular file, within the limits of a Reader.
func (m Machine) ReadFile(path string) (string, error) {
	reader := NewReader(m.Root)
	defer reader.Close()
	file, err := reader.ReadFile(Path(path))
	return string(file.Data), err
}

// IsFile reports whether a path leads to a regular file, without opening it.
func (m Machine) IsFile(path string) bool {
	reader := NewReader(m.Root)
	defer reader.Close()
	return reader.IsFile(Path(path))
}

// IsExecutable is IsFile for a file that someone may execute.
func (m Machine) IsExecutable(path string) bool {
	info, err := m.stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// ShortTail is enough of a log to hold its last error.
const ShortTail = 64 << 10

// Tail returns the whole lines in the last size bytes of a log, and whether it has more.
func (m Machine) Tail(path string, size int64) (lines []string, isCut bool, _ error) {
	if !m.IsFile(path) {
		return nil, false, fmt.Errorf("%s is missing, or is no regular file", path)
	}
	defer Track(Path(path))()
	file, err := m.FS().Open(strings.TrimPrefix(path, "/"))
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = file.Close() }()
	// This fails for a shorter file, which is then read from its start.
	start, _ := file.(io.Seeker).Seek(-size, io.SeekEnd)
	data, err := io.ReadAll(io.LimitReader(file, size))
	lines = strings.Split(strings.TrimSpace(string(data)), "\n")
	if start > 0 {
		return lines[1:], true, err
	}
	return lines, false, err
}

// Glob returns the machine's paths that match a pattern.
func (m Machine) Glob(pattern string) (paths []string) {
	defer Track(Path(pattern))()
	matches, _ := fs.Glob(m.FS(), strings.TrimPrefix(path.Clean(pattern), "/"))
	for _, match := range matches {
		paths = append(paths, path.Join("/", match))
	}
	return paths
}

func (m Machine) stat(path string) (fs.FileInfo, error) {
	defer Track(Path(path))()
	return fs.Stat(m.FS(), strings.TrimPrefix(path, "/"))
}

// Lacks reports whether nothing is at a path. It is false if that cannot be told.
func (m Machine) Lacks(path string) bool {
	_, err := m.stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// LacksProgram reports whether none of the directories holds a program of that name, which may also be a path. It is
// false if that cannot be told.
func (m Machine) LacksProgram(name string, dirs []string) bool {
	if path.IsAbs(name) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		info, err := m.stat(path.Join(dir, name))
		cannotRun := err == nil && (info.IsDir() || info.Mode()&0o111 == 0)
		if !cannotRun && !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return true
}

// Changed returns when a file was last written, or zero.
func (m Machine) Changed(path string) time.Time {
	info, err := m.stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// HasCommand reports whether the shell that started this process would find a command.
func HasCommand(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
