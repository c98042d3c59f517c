//go:build !linux

package host

import "time"

var processStart = time.Now()

// Uptime reads a clock that is never set. Only on Linux does it count from the boot, and through a suspend.
func Uptime() time.Duration { return time.Since(processStart) }
