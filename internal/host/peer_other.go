//go:build !linux

package host

import "net"

// peerPID returns zero, since only Linux has the /proc in which to look a process up.
func peerPID(*net.UnixConn) int { return 0 }
