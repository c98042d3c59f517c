// Package disk is the subject of doctor that asks whether the directories which a pod needs can take new files.
package disk

import (
	"os"
	"path"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Facts is what is known of those directories.
type Facts struct {
	Kubelet *kubelet.Facts

	Dirs []Dir
	// Hung is set if any subject's read did not end.
	Hung *host.HungRead

	// mounts is this process's table of mounts.
	mounts host.Mounts
}

// Dir is a directory that must take new files for a pod to start.
type Dir struct {
	Path string
	// Holds says whose files are in it.
	Holds string
	// Err is set if its file system could not be asked.
	Err error
	host.FileSystem
	// Mount is zero if it is not known. It is read-only only if that holds for the program that writes there, too.
	Mount host.Mount
}

// RuntimeDirs are those of the container runtime.
type RuntimeDirs struct {
	// PID is zero if the runtime does not run.
	PID   int
	Paths []string
	// Complete is set if the running runtime has named them all. That beats its files, which may have changed since.
	Complete bool
}

const runtimeFiles = "the container runtime's files"

// ReadDirs reads the kubelet's directories, and those in the runtime's configuration.
func (f *Facts) ReadDirs(configured RuntimeDirs) {
	k := f.Kubelet.Process.Value
	f.mounts, _ = host.Local.Mounts(os.Getpid())
	if k.RootDir != "" {
		f.add(k.PID, "the kubelet's files", string(k.RootDir), string(k.RootDir.Join("pods")))
	}
	if config := f.Kubelet.Config.Value; config != nil {
		f.add(k.PID, "the pods' logs", config.PodLogsDir)
	}
	f.add(configured.PID, runtimeFiles, configured.Paths...)
}

// ReadRuntimeDirs adds the directories that the running runtime has named. Call it after ReadDirs.
func (f *Facts) ReadRuntimeDirs(inUse RuntimeDirs) {
	if inUse.Complete {
		f.Dirs = slices.DeleteFunc(f.Dirs, func(dir Dir) bool { return dir.Holds == runtimeFiles })
	}
	f.add(inUse.PID, runtimeFiles, inUse.Paths...)
}

// add reads directories that the process writer writes to.
func (f *Facts) add(writer int, holds string, paths ...string) {
	for _, name := range paths {
		if !path.IsAbs(name) {
			continue
		}
		dir := Dir{Path: name, Holds: holds}
		dir.FileSystem, dir.Err = host.Local.FileSystem(name)
		if dir.Err != nil {
			dir.FileSystem.Path = name
		}
		dir.Mount = f.mounts.Of(dir.FileSystem.Path)
		// This process may have been given a read-only view of a directory that others can write to.
		if dir.Mount.ReadOnly && !dir.Mount.WholeReadOnly {
			theirs, _ := host.Local.Mounts(max(writer, 1))
			dir.Mount.ReadOnly = theirs.Of(dir.FileSystem.Path).ReadOnly
		}
		f.Dirs = append(f.Dirs, dir)
	}
}
