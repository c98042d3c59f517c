package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/advice"
	"github.com/kubelet-ready/kubelet-ready/internal/finding"
)

const (
	diskCheck                   = "disk"
	diskUnusable finding.Reason = "DiskUnusable"
)

const (
	// A pod needs more than leastBytes and leastInodes.
	leastBytes, leastInodes = 64 << 10, 10
	// ext4Reserve is what ext4 counts as free, and keeps even from root.
	ext4Reserve = 16 << 20
)

// checkDisk checks that the directories of the kubelet, the runtime and the pods' logs can take new files.
func checkDisk(f *Facts) finding.Result {
	if f.Hung != nil {
		return f.failOnHungRead()
	}
	if len(f.Dirs) == 0 {
		return f.withoutSettings()
	}
	var unread []string
	for _, dir := range f.Dirs {
		if errors.Is(dir.Err, fs.ErrPermission) {
			unread = append(unread, "this user may not look at "+dir.Path)
		} else if fault, steps := f.faultOf(dir); fault != "" {
			return f.failOnDisk(fmt.Sprintf("%s, which holds %s, %s", dir.Path, dir.Holds, fault), steps)
		}
	}
	r := pass("")
	if fullest, found := f.fullestDir(); found {
		r.Seen = fmt.Sprintf("the fullest is %s: %s", fullest.top(), fullest.usage())
	}
	return unlessUnread(r, unread...)
}

// faultOf returns the end of a sentence about a directory, or "" if it can be used.
func (f *Facts) faultOf(dir Dir) (string, []finding.Step) {
	mount := advice.Quote(dir.top())
	switch {
	case dir.Err != nil:
		return "cannot be reached: " + dir.Err.Error(), []finding.Step{
			finding.OnNode("read what the kernel says of it", "dmesg | tail -n 50"),
			finding.OnNode(fmt.Sprintf("repair the disk or the server behind %s, and mount it again", dir.top()), ""),
		}
	case dir.Mount.WholeReadOnly:
		return fmt.Sprintf("is on the file system %s, which is read-only", dir.top()), []finding.Step{
			finding.OnNode("see whether the kernel did that after an error of the disk; "+
				"if so, stop here, and run fsck on it or replace the node", "dmesg | tail -n 50"),
			finding.OnNode("otherwise, make it writable", "mount -o remount,rw "+mount),
		}
	case dir.Mount.ReadOnly:
		return fmt.Sprintf("is on the mount %s, which is read-only", dir.top()), []finding.Step{
			finding.OnNode("make that mount writable", "mount -o remount,bind,rw "+mount),
		}
	case dir.isFull() || dir.isOutOfInodes():
		lacks := "is full"
		if !dir.isFull() {
			lacks = "has no inodes left"
		}
		return fmt.Sprintf("is on the file system %s, which %s: %s", dir.top(), lacks, dir.usage()), f.stepsToMakeRoom(dir)
	}
	return "", nil
}

func (f *Facts) failOnDisk(message string, steps []finding.Step) finding.Result {
	explains := []finding.Reason{finding.PodsCannotStart, finding.NodeNotReady}
	if slices.Equal(f.Node().Pressures, []string{"DiskPressure"}) {
		explains = append(explains, finding.NodeUnderPressure)
	}
	if f.kubeletMayFailOf(`no space left|read-only file|input/output`) {
		explains = append(explains, finding.KubeletNotRunning)
		steps = append(steps, f.stepToRestartKubelet())
	}
	r := fail("", diskUnusable, message, append(steps, f.waitForPressureToEnd())...)
	r.Explains = explains
	return r
}

func (f *Facts) failOnHungRead() finding.Result {
	message := fmt.Sprintf("reading %s hangs: there was no answer in %v", f.Hung.Path, answerTime)
	where := "that path"
	if mount := f.Hung.Mount; mount.Point != "" {

		message += fmt.Sprintf("; it is on the mount %s, of the type %s from %s", mount.Point, mount.Type, mount.Source)
		where = mount.Point
	}
	r := fail("", diskUnusable, message, f.thenWait(
		finding.OnNode("read what the kernel says of it", "dmesg | tail -n 50"),
		finding.OnNode(fmt.Sprintf("bring back the disk or the server behind %s; "+
			"if that cannot be done, reboot or replace the node", where), ""))...)
	r.Explains = []finding.Reason{finding.NodeNotReady, finding.HeartbeatStale}
	return r
}

// stepsToMakeRoom deletes nothing, since only a person can tell what may go.
func (f *Facts) stepsToMakeRoom(dir Dir) []finding.Step {
	list := "du -axh -d 3 %s | sort -h | tail -n 20"
	if dir.freeShareOfInodes() < dir.freeShareOfBytes() {
		list = "du -x --inodes -d 3 %s | sort -n | tail -n 20"
	}
	return []finding.Step{
		finding.OnNode("see what fills it", fmt.Sprintf(list, advice.Quote(dir.top()))),
		finding.OnNode("delete or move what does not belong there, or make the file system larger; "+
			"delete no file of the kubelet or the container runtime by hand", ""),
	}
}

// fullestDir returns the directory with the least share left, of its bytes or of its inodes.
func (f *Facts) fullestDir() (_ Dir, found bool) {
	dirs := slices.DeleteFunc(slices.Clone(f.Dirs), func(dir Dir) bool { return dir.Err != nil || dir.Size == 0 })
	if len(dirs) == 0 {
		return Dir{}, false
	}
	return slices.MinFunc(dirs, func(a, b Dir) int { return cmp.Compare(a.freeShare(), b.freeShare()) }), true
}

// top returns the directory at which the file system is mounted, if that is known.
func (d Dir) top() string { return cmp.Or(d.Mount.Point, d.Path) }

// isFull is about root, who may use the blocks that are kept from other users.
func (d Dir) isFull() bool {
	return d.Size > 0 && d.Free < leastBytes && d.FreeForRoot < ext4Reserve+leastBytes
}

func (d Dir) isOutOfInodes() bool { return d.Inodes > 0 && d.FreeInodes < leastInodes }

func (d Dir) freeShare() float64         { return min(d.freeShareOfBytes(), d.freeShareOfInodes()) }
func (d Dir) freeShareOfBytes() float64  { return share(d.Free, d.Size) }
func (d Dir) freeShareOfInodes() float64 { return share(d.FreeInodes, d.Inodes) }

func share(part, whole uint64) float64 {
	if whole == 0 {
		return 1
	}
	return float64(part) / float64(whole)
}

func (d Dir) usage() string {
	if d.freeShareOfInodes() < d.freeShareOfBytes() {
		return fmt.Sprintf("%.0f%% of its inodes are used", 100*(1-d.freeShareOfInodes()))
	}
	return fmt.Sprintf("%.0f%% is used, and %d MiB are free", 100*(1-d.freeShareOfBytes()), d.Free>>20)
}
