//go:build linux

package cli

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestHookTimesOutBeforeSystemdDoes(t *testing.T) {
	for _, tc := range []struct {
		mainPID, args string
		want          time.Duration
	}{
		{"", "wait", 5 * time.Minute},
		{"42", "wait", time.Minute},
		{"42", "wait --timeout=0", 0},
	} {
		t.Setenv("MAINPID", tc.mainPID)
		c, err := parse("", strings.Fields(tc.args), io.Discard, io.Discard)
		if err != nil || c.(*command).Timeout != tc.want {
			t.Errorf("%+v: got %+v, %v", tc, c, err)
		}
	}
}
