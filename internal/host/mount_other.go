//go:build !linux

package host

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

// Only Linux has bind mounts that go stale.
func isMountPoint(int, string) bool { return false }
