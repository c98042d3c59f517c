package host

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAReadThatHangsIsLeftBehind(t *testing.T) {
	const limit = 3 * time.Second
	synctest.Test(t, func(t *testing.T) {
		// readFor reads a path three times, for that long each, after a slow step that is no read.
		readFor := func(each time.Duration) (bool, *HungRead) {
			return UnlessHung("/", limit, func() bool {
				time.Sleep(time.Minute)
				for range 3 {
					done := Track("/data/file")
					time.Sleep(each)
					done()
				}
				return true
			})
		}
		if _, hung := readFor(time.Hour); hung == nil || hung.Path != "/data/file" {
			t.Errorf("with a read that hangs, got %+v", hung)
		}
		if ended, hung := readFor(limit - time.Second); !ended || hung != nil {
			t.Errorf("with slow reads, beside one that was left behind, got %+v", hung)
		}
		time.Sleep(3 * time.Hour)
	})
}
