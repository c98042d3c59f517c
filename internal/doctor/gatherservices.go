package doctor

import (
	"context"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
)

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

// askServices asks the runtime, the file systems and the kubelet's log, side by side.
func (f *Facts) askServices(ctx context.Context) (s Services) {
	k := f.Kubelet.Value
	var asking sync.WaitGroup
	runtime := f.findRuntime(ctx)
	if !slices.Contains(f.Skip, diskCheck) {
		writers := []writer{{k.PID, "the kubelet's files", f.kubeletDirs()}}
		if config := f.Config.Value; config != nil {
			writers = append(writers, writer{k.PID, "the pods' logs", []string{config.PodLogsDir}})
		}
		if runtime != nil {
			settings := runtime.Config.Value
			writers = append(writers, writer{runtime.Process.PID, runtimesFiles, []string{settings.Root, settings.State}})
		}
		asking.Go(func() { s.Dirs = readDirs(writers...) })
	}
	if runtime != nil {
		f.askRuntime(ctx, *runtime, &s)
	}
	asking.Wait()
	s.Log = f.awaitLog()
	if r := s.Runtime; s.Dirs != nil && r != nil {
		// What a running runtime says beats its files, which may have changed since its start.
		if r.Status.Dirs != nil {
			s.Dirs = slices.DeleteFunc(s.Dirs, func(dir Dir) bool { return dir.Holds == runtimesFiles })
		}
		s.Dirs = append(s.Dirs, readDirs(writer{r.Process.PID, runtimesFiles, slices.Concat(r.Status.Dirs, r.ImageDirs)})...)
	}
	return s
}

const runtimesFiles = "the container runtime's files"

func (f *Facts) kubeletDirs() []string {
	root := f.Kubelet.Value.RootDir
	if root == "" {
		return nil
	}
	return []string{string(root), string(root.Join("pods"))}
}

// startReadingLog returns a function that waits for the kubelet's recent log. journalctl is the slowest part of a look
// at a healthy node, so it is started first.
func startReadingLog(ctx context.Context, k *kubelet.Kubelet) func() Fact[kubelet.RecentLog] {
	read := sync.OnceValue(func() Fact[kubelet.RecentLog] {
		switch {
		case k == nil || k.State != kubelet.Running:
			return fact(kubelet.RecentLog{Empty: true}, nil)
		case k.PID == 0 || len(distro.InUnit(k.Unit, "").Units) > 0: // Those distributions' own programs take its output.
			return fact(kubelet.RecentLog{Empty: true}, notVisible("it is not in the journal under a process of its own"))
		}
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		return fact(k.RecentLog(ctx, host.Local))
	})
	go read()
	return read
}

// A writer is a program, and directories that it writes to. Its pid is zero if it does not run.
type writer struct {
	pid   int
	holds string
	dirs  []string
}

func readDirs(writers ...writer) (dirs []Dir) {
	own, _ := host.Local.Mounts(os.Getpid())
	for _, w := range writers {
		for _, name := range w.dirs {
			if !path.IsAbs(name) {
				continue
			}
			dir := Dir{Path: name, Holds: w.holds}
			dir.FileSystem, dir.Err = host.Local.FileSystem(name)
			if dir.Err != nil {
				dir.FileSystem.Path = name
			}
			dir.Mount = own.Of(dir.FileSystem.Path)
			// This process may have been given a read-only view of a directory that others can write to.
			if dir.Mount.ReadOnly && !dir.Mount.WholeReadOnly {
				theirs, _ := host.Local.Mounts(max(w.pid, 1))
				dir.Mount.ReadOnly = theirs.Of(dir.FileSystem.Path).ReadOnly
			}
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
