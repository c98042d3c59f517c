package host

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// searchOnly opens a directory without needing the right to list it.
const searchOnly = unix.O_PATH

// isMountPoint reports whether dir and its entry name lie on different mounts.
// Device numbers cannot tell: a bind mount shares its source's.
func isMountPoint(dir int, name string) bool {
	fd, err := openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	return mountID(dir) != mountID(fd)
}

// mountID reads /proc, since statx has the number only from Linux 5.8 on.
func mountID(fd int) string {
	info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	_, rest, _ := strings.Cut(string(info), "mnt_id:")
	id, _, _ := strings.Cut(rest, "\n")
	return id
}
