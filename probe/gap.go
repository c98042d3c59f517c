package probe

import "time"

const (
	// rotationGap is how long a file may be gone or half written before that
	// counts: a kubelet deletes its link before it renames the new one.
	rotationGap = 250 * time.Millisecond
	gapPoll     = 10 * time.Millisecond
)

// A fileSet is a set of the files in a snapshot.
type fileSet uint8

const (
	kubeconfigFile fileSet = 1 << iota
	clientFile
	storeFile
	servingFile
)

// intact returns the files that were read and parsed. A client or serving
// certificate that is not needed counts as intact.
func (f files) intact() fileSet {
	if f.Err != nil {
		return 0
	}
	set := kubeconfigFile
	if f.Client == nil || f.Client.Err == nil {
		set |= clientFile
	}
	if f.Store != nil && f.Store.Err == nil {
		set |= storeFile
	}
	if f.Serving == nil || f.Serving.Err == nil {
		set |= servingFile
	}
	return set
}

// A gapFilter holds back reads that may have caught a rotation half done.
type gapFilter struct {
	limit    time.Duration
	expected fileSet
	since    time.Time // of the first read that is being held back
}

// accepts reports whether a read counts. One in which an expected file is not
// intact counts only once that has lasted for the limit. The files of a read
// that counts are expected from then on.
func (g *gapFilter) accepts(intact fileSet, now time.Time) bool {
	if lost := g.expected &^ intact; lost != 0 {
		if g.since.IsZero() {
			g.since = now
		}
		if now.Sub(g.since) < g.limit {
			return false
		}
	}
	g.expected, g.since = intact, time.Time{}
	return true
}

// holding reports whether the last read was held back.
func (g *gapFilter) holding() bool { return !g.since.IsZero() }
