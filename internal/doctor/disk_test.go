package doctor

import (
	"io/fs"
	"syscall"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/redact"
)

func TestDisk(t *testing.T) {
	dir := func(change func(*Dir)) func(*Facts) { return func(f *Facts) { change(&f.Dirs[0]) } }
	testCheck(t, checkDisk, map[string]testCase{
		"healthy":       {status: finding.Passed, says: "/var: 50% is used"},
		"never visible": {change: kubeletUnseen, status: finding.Skipped, says: "can be seen"},
		"full":          {change: diskFull, status: finding.Failed, reason: diskUnusable, says: "du -axh -d 3 /var"},
		"full for all but root": {
			change: dir(func(d *Dir) { d.Free, d.FreeForRoot = 0, 5<<30 }), status: finding.Passed,
		},
		"without any limit": {change: dir(func(d *Dir) { d.FileSystem = host.FileSystem{} }), status: finding.Passed},
		"out of inodes": {
			change: dir(func(d *Dir) { d.FreeInodes = 0 }),
			status: finding.Failed, reason: diskUnusable, says: "--inodes",
		},
		"read-only after an error": {
			change: dir(func(d *Dir) { d.Mount.ReadOnly, d.Mount.WholeReadOnly = true, true }),
			status: finding.Failed, reason: diskUnusable, says: "fsck",
		},
		"shut down": {
			change: dir(func(d *Dir) { d.Err = syscall.EIO }),
			status: finding.Failed, reason: diskUnusable, says: "input/output error",
		},
		"closed to this user": {
			change: dir(func(d *Dir) { d.Err = fs.ErrPermission }), reason: finding.Undetermined, says: "may not look",
		},
		"full under a kubelet that it ends": {
			change: all(diskFull, crashingWith("write: no space left on device")),
			status: finding.Failed, reason: diskUnusable, says: "systemctl restart kubelet",
		},
		"hung": {
			change: func(f *Facts) {
				source := redact.Quote("https://me:hunter2@store")
				f.Hung = &Hung{"/data/x", host.Mount{Point: "/data", Type: "fuse", Source: source}}
			},
			status: finding.Failed, reason: diskUnusable, says: "the mount /data, of the type fuse", omits: "hunter2",
		},
	})
}
