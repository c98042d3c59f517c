package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestUsageListsEveryFlag(t *testing.T) {
	for _, name := range []string{"wait", "check", "serve"} {
		(&command{name: name}).flags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(usage, "\n  --"+f.Name+" ") && !strings.Contains(usage, "\n  "+name+" --"+f.Name+" ") {
				t.Errorf("the usage lacks %s --%s", name, f.Name)
			}
		})
	}
}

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
		if c, err := parse(strings.Fields(tc.args)); err != nil || c.Timeout != tc.want {
			t.Errorf("%+v: got %+v, %v", tc, c, err)
		}
	}
}
