package doctor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
)

func TestOnlyAReadThatHangsIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// readFor reads a path three times, for that long each, after a slow step that is no read.
		readFor := func(each time.Duration) (bool, *Hung) {
			return unlessHung("/", answerTime, func() bool {
				time.Sleep(time.Minute)
				for range 3 {
					done := hostfs.Track("/data/file")
					time.Sleep(each)
					done()
				}
				return true
			})
		}
		if _, hung := readFor(time.Hour); hung == nil || hung.Path != "/data/file" {
			t.Errorf("with a read that hangs, got %+v", hung)
		}
		if ended, hung := readFor(answerTime - time.Second); !ended || hung != nil {
			t.Errorf("with slow reads, beside one that was left behind, got %+v", hung)
		}
		time.Sleep(3 * time.Hour)
	})
}
