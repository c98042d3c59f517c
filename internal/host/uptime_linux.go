package host

import (
	"time"

	"golang.org/x/sys/unix"
)

// Uptime reads a clock that is never set. Unlike Go's monotonic clock, it runs on while the machine is suspended.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that Go supports has this clock.
	return time.Duration(now.Nano())
}
