//go:build e2e

package cluster

import (
	"errors"
	"os"
	"path/filepath"
)

// journalConfig keeps the journal away from the kernel's log, the console and the disk.
const journalConfig = `[Journal]
Storage=volatile
ReadKMsg=no
Audit=
ForwardToWall=no
RateLimitIntervalSec=0
RuntimeMaxUse=512M
`

// startJournal starts the real journald, and sends the output of all units to it.
func (s *Systemd) startJournal() {
	s.tb.Helper()
	const configPath = "/etc/systemd/journald.conf.d/e2e.conf"
	WriteFile(s.tb, configPath, []byte(journalConfig))
	s.tb.Cleanup(func() { check(s.tb, errors.Join(os.Remove(configPath), os.RemoveAll("/run/log"))) })
	Run(s.tb, "sh", "-c", "test -s /etc/machine-id || systemd-id128 new >/etc/machine-id")
	check(s.tb, os.Remove(filepath.Join(s.units, logDropIn)))

	d := newDaemon(s.tb, s.tb.TempDir(), "journald")
	command := s.Beside("/lib/systemd/systemd-journald")
	d.start(command[0], command[1:]...)
	d.await("journald to listen", func() bool {
		files, _ := filepath.Glob("/run/log/journal/*/system.journal")
		return len(files) > 0
	})
}
