package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// Check is the name of this subject's check.
const Check = "disk"

// Unusable is the reason where a directory takes no new files, or a read hangs.
const Unusable report.Reason = "DiskUnusable"

const (
	// A pod needs more than leastBytes and leastInodes.
	leastBytes, leastInodes = 64 << 10, 10
	// ext4Reserve is what ext4 counts as free, and keeps even from root.
	ext4Reserve = 16 << 20
)

// Checks returns this subject's checks.
func (f *Facts) Checks() []check.Check { return []check.Check{{Name: Check, Run: f.checkDisk}} }

// checkDisk checks that the directories of the kubelet, the runtime and the pods' logs can take new files.
func (f *Facts) checkDisk() report.Result {
	if f.Hung != nil {
		return f.failOnHungRead()
	}
	if len(f.Dirs) == 0 {
		return f.Kubelet.WithoutSettings()
	}
	var unread []string
	for _, dir := range f.Dirs {
		if errors.Is(dir.Err, fs.ErrPermission) {
			unread = append(unread, "this user may not look at "+dir.Path)
		} else if fault, steps := f.faultOf(dir); fault != "" {
			return f.failOnDisk(fmt.Sprintf("%s, which holds %s, %s", dir.Path, dir.Holds, fault), steps)
		}
	}
	r := report.Pass("")
	if fullest, found := f.FullestDir(); found {
		r.Seen = fmt.Sprintf("the fullest is %s: %s", fullest.MountPoint(), fullest.Usage())
	}
	return r.UnlessUnread(unread...)
}

// faultOf returns the end of a sentence about a directory, or "" if it can be used.
func (f *Facts) faultOf(dir Dir) (string, []report.Step) {
	mount := report.ShellQuote(dir.MountPoint())
	switch {
	case dir.Err != nil:
		return "cannot be reached: " + dir.Err.Error(), []report.Step{
			report.OnNode("read what the kernel says of it", "dmesg | tail -n 50"),
			report.OnNode(fmt.Sprintf("repair the disk or the server behind %s, and mount it again", dir.MountPoint()), ""),
		}
	case dir.Mount.WholeReadOnly:
		return fmt.Sprintf("is on the file system %s, which is read-only", dir.MountPoint()), []report.Step{
			report.OnNode("see whether the kernel did that after an error of the disk; "+
				"if so, stop here, and run fsck on it or replace the node", "dmesg | tail -n 50"),
			report.OnNode("otherwise, make it writable", "mount -o remount,rw "+mount),
		}
	case dir.Mount.ReadOnly:
		return fmt.Sprintf("is on the mount %s, which is read-only", dir.MountPoint()), []report.Step{
			report.OnNode("make that mount writable", "mount -o remount,bind,rw "+mount),
		}
	case dir.isFull() || dir.isOutOfInodes():
		lacks := "is full"
		if !dir.isFull() {
			lacks = "has no inodes left"
		}
		fault := fmt.Sprintf("is on the file system %s, which %s: %s", dir.MountPoint(), lacks, dir.Usage())
		return fault, f.StepsToMakeRoom(dir)
	}
	return "", nil
}

func (f *Facts) failOnDisk(message string, steps []report.Step) report.Result {
	if f.Kubelet.ExitMayMatch(kubelet.DiskErrors) {
		steps = append(steps, f.Kubelet.RestartStep())
	}
	return report.Fail("", Unusable, message, append(steps, f.WaitForPressureToEnd())...)
}

// WaitForPressureToEnd returns the last step of a repair after which the Node may still report a pressure.
func (f *Facts) WaitForPressureToEnd() report.Step {
	step := f.Kubelet.Credential.RepairFacts().WaitForDoctor("7m")
	if len(f.Kubelet.Credential.Node().Pressures) > 0 {
		step.Text += "; by default, the pressure condition lasts 5 minutes longer than its cause"
	}
	return step
}

func (f *Facts) failOnHungRead() report.Result {
	message := fmt.Sprintf("reading %s hangs: there was no answer in %v", f.Hung.Path, check.AnswerTime)
	where := "that path"
	if mount := f.Hung.Mount; mount.Point != "" {
		message += fmt.Sprintf("; it is on the mount %s, of the type %s from %s", mount.Point, mount.Type, mount.Source)
		where = mount.Point
	}
	return report.Fail("", Unusable, message, f.Kubelet.ThenWaitForDoctor(
		report.OnNode("read what the kernel says of it", "dmesg | tail -n 50"),
		report.OnNode(fmt.Sprintf("bring back the disk or the server behind %s; "+
			"if that cannot be done, reboot or replace the node, but a control plane only while all others work",
			where), ""))...)
}

// StepsToMakeRoom returns the steps for a file system that is full or nearly so. They delete nothing, since only
// a person can tell what may go.
func (f *Facts) StepsToMakeRoom(dir Dir) []report.Step {
	list := "du -axh -d 3 %s | sort -h | tail -n 20"
	if dir.freeShareOfInodes() < dir.freeShareOfBytes() {
		list = "du -x --inodes -d 3 %s | sort -n | tail -n 20"
	}
	return []report.Step{
		report.OnNode("see what fills it", fmt.Sprintf(list, report.ShellQuote(dir.MountPoint()))),
		report.OnNode("delete or move what does not belong there, or make the file system larger; "+
			"delete no file of the kubelet or the container runtime by hand", ""),
	}
}

// FullestDir returns the directory with the least share left, of its bytes or of its inodes.
func (f *Facts) FullestDir() (_ Dir, found bool) {
	dirs := slices.DeleteFunc(slices.Clone(f.Dirs), func(dir Dir) bool { return dir.Err != nil || dir.Size == 0 })
	if len(dirs) == 0 {
		return Dir{}, false
	}
	return slices.MinFunc(dirs, func(a, b Dir) int { return cmp.Compare(a.freeShare(), b.freeShare()) }), true
}

// MountPoint returns the directory at which the file system is mounted, if that is known.
func (d Dir) MountPoint() string { return cmp.Or(d.Mount.Point, d.Path) }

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

// Usage says how full the file system is, by its bytes or its inodes.
func (d Dir) Usage() string {
	if d.freeShareOfInodes() < d.freeShareOfBytes() {
		return fmt.Sprintf("%.0f%% of its inodes are used", 100*(1-d.freeShareOfInodes()))
	}
	return fmt.Sprintf("%.0f%% is used, and %d MiB are free", 100*(1-d.freeShareOfBytes()), d.Free>>20)
}
