package credential

import "time"

const (
	// RotationGap is how long a file may be gone or half written before that
	// counts: a kubelet deletes its link before it renames the new one.
	RotationGap = 250 * time.Millisecond
	// GapPoll is how often the files are read during such a gap.
	GapPoll = 10 * time.Millisecond
)

// A fileSet is a set of the files in a snapshot.
type fileSet uint8

const (
	kubeconfigFile fileSet = 1 << iota
	clientFile
	rotatingCertFile
	servingFile
)

// intact returns the files that were read and parsed. A client or serving
// certificate that is not needed counts as intact.
func (f Files) intact() fileSet {
	if f.Err != nil {
		return 0
	}
	set := kubeconfigFile
	if f.Client == nil || f.Client.Err == nil {
		set |= clientFile
	}
	if f.Store != nil && f.Store.Err == nil {
		set |= rotatingCertFile
	}
	if f.Serving == nil || f.Serving.Err == nil {
		set |= servingFile
	}
	return set
}

// A GapFilter holds back reads that may have caught a rotation half done.
type GapFilter struct {
	Limit    time.Duration
	expected fileSet
	since    time.Time // This is the time of the first read that is being held back.
}

// Accepts reports whether a read counts. One in which an expected file is not
// intact counts only once that has lasted for the limit. The files of a read
// that counts are expected from then on.
func (g *GapFilter) Accepts(f Files, now time.Time) bool {
	intact := f.intact()
	if lost := g.expected &^ intact; lost != 0 {
		if g.since.IsZero() {
			g.since = now
		}
		if now.Sub(g.since) < g.Limit {
			return false
		}
	}
	g.expected, g.since = intact, time.Time{}
	return true
}

// Holding reports whether the last read was held back.
func (g *GapFilter) Holding() bool { return !g.since.IsZero() }
