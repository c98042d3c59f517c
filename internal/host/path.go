package host

import "path"

// Path is an absolute path as the node sees it. Paths in this process's view
// are plain strings.
type Path string

// Dir returns all but the last element of p.
func (p Path) Dir() Path { return Path(path.Dir(string(p))) }

// Base returns the last element of p.
func (p Path) Base() string { return path.Base(string(p)) }

// Join returns name inside the directory p.
func (p Path) Join(name string) Path { return Path(path.Join(string(p), name)) }
