package host

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// MountHistory remembers from where the paths of earlier passes were mounted. A container's mount follows its directory
// when the host renames that, and the only sign is a new source in mountinfo. The zero value is ready to use.
type MountHistory struct {
	first map[Path]mountSource
	// contents is a hash of what the last pass read, and changed is when that last differed from the pass before.
	contents [sha256.Size]byte
	changed  time.Time
	stale    error
}

type mountSource struct {
	path string
	// file tells a renamed source from another mount at the same place.
	file fs.FileInfo
}

// Check returns an error of the kind ErrStaleMount if r has gone through a mount whose source has been renamed since
// the first pass that went through it. contents is a hash of what r has read.
func (m *MountHistory) Check(r *Reader, contents [sha256.Size]byte) error {
	if m.first != nil && contents != m.contents {
		m.changed = time.Now()
	}
	m.contents = contents
	// Files that have just changed are still the host's, and a verdict on them should not wait for the table of mounts.
	if m.stale != nil || time.Since(m.changed) > time.Second {
		m.stale = m.compare(r)
	}
	return m.stale
}

func (m *MountHistory) compare(r *Reader) error {
	if _, err := os.Stat("/run/systemd/system"); err == nil && r.root == "/" {
		return nil // This is the host itself, where the kubelet goes through the same mounts.
	}
	if m.first == nil {
		m.first = map[Path]mountSource{}
	}
	for point, source := range r.mountSources() {
		file, err := os.Stat(filepath.Join(r.root, string(point)))
		switch first, known := m.first[point]; {
		case err != nil:
		case !known || !os.SameFile(first.file, file):
			m.first[point] = mountSource{source, file}
		case source != first.path:
			message := fmt.Sprintf("%s is mounted from a path that the host has since renamed or replaced", point)
			return &Error{Kind: ErrStaleMount, message: message}
		}
	}
	return nil
}

// mountSources returns the source of the top mount at each path that r has looked up. It goes through mountinfo line
// by line, since a node has thousands of mounts and most passes read them.
func (r *Reader) mountSources() map[Path]string {
	const sourceField, pointField = 3, 4
	root, err := filepath.EvalSymlinks(r.root)
	if err != nil {
		return nil
	}
	file, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	sources := map[Path]string{}
	for lines := bufio.NewScanner(file); lines.Scan(); {
		fields := strings.SplitN(lines.Text(), " ", pointField+2)
		inside, isBelow := strings.CutPrefix(unescapeMount(fields[pointField])+"/", strings.TrimSuffix(root, "/")+"/")
		if point := Path("/").Join(inside); isBelow && r.seen[point] {
			sources[point] = fields[sourceField]
		}
	}
	return sources
}

// unescapeMount returns the path that a field of mountinfo stands for.
func unescapeMount(field string) string { return mountEscapes.Replace(field) }

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
