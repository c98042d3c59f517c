package disk_test

import (
	"io/fs"
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/disk"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/given"
)

func TestDisk(t *testing.T) {
	dir := func(change func(*disk.Dir)) func(*doctor.Facts) {
		return func(f *doctor.Facts) { change(&f.Disk.Dirs[0]) }
	}
	given.Run(t, "disk", map[string]given.Case{
		"healthy":       {Status: report.StatusOK, Says: "/var: 50% is used"},
		"never visible": {Change: given.KubeletUnseen, Status: report.StatusSkipped, Says: "can be seen"},
		"full": {
			Change: given.DiskFull, Status: report.StatusFailed, Reason: disk.Unusable, Says: "du -axh -d 3 /var",
		},
		"full for all but root": {
			Change: dir(func(d *disk.Dir) { d.Free, d.FreeForRoot = 0, 5<<30 }), Status: report.StatusOK,
		},
		"without any limit": {Change: dir(func(d *disk.Dir) { d.FileSystem = host.FileSystem{} }), Status: report.StatusOK},
		"out of inodes": {
			Change: dir(func(d *disk.Dir) { d.FreeInodes = 0 }),
			Status: report.StatusFailed, Reason: disk.Unusable, Says: "--inodes",
		},
		"read-only after an error": {
			Change: dir(func(d *disk.Dir) { d.Mount.ReadOnly, d.Mount.WholeReadOnly = true, true }),
			Status: report.StatusFailed, Reason: disk.Unusable, Says: "fsck",
		},
		"shut down": {
			Change: dir(func(d *disk.Dir) { d.Err = syscall.EIO }),
			Status: report.StatusFailed, Reason: disk.Unusable, Says: "input/output error",
		},
		"closed to this user": {
			Change: dir(func(d *disk.Dir) { d.Err = fs.ErrPermission }),
			Status: report.StatusBlocked, Reason: report.Undetermined, Says: "may not look",
		},
		"full under a kubelet that it ends": {
			Change: given.All(given.DiskFull, given.CrashingWith("write: no space left on device")),
			Status: report.StatusFailed, Reason: disk.Unusable, Says: "systemctl restart kubelet",
		},
		"hung": {
			Change: func(f *doctor.Facts) {
				source := redact.Quote("https://me:hunter2@store")
				f.Disk.Hung = &host.HungRead{Path: "/data/x", Mount: host.Mount{Point: "/data", Type: "fuse", Source: source}}
			},
			Status: report.StatusFailed, Reason: disk.Unusable, Says: "the mount /data, of the type fuse", Omits: "hunter2",
		},
	})
}
