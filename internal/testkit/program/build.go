package program

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// RaceSettings keeps a program that was built with the race detector from sleeping for a second at its exit.
const RaceSettings = "GORACE=atexit_sleep_ms=0"

// Build builds the packages into a directory, as a release is built.
func Build(ctx context.Context, dir, version string, packages ...string) error {
	flags := []string{"-trimpath", "-ldflags=-s -w -X main.version=" + version, "-o", dir}
	return goBuild(ctx, "CGO_ENABLED=0", append(flags, packages...))
}

// RaceBinary returns the path that BuildForRaces returns.
func RaceBinary(binary string) string {
	info, _ := debug.ReadBuildInfo()
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return binary
	}
	return binary + "-race"
}

// BuildForRaces builds the program once more beside binary, with the race detector, if the tests themselves have that.
// It returns the path of that build, or else binary. The build is static, since some tests give it an empty root.
func BuildForRaces(ctx context.Context, binary, version, source string) (string, error) {
	path := RaceBinary(binary)
	if path == binary {
		return binary, nil
	}
	link := "-ldflags=-linkmode=external -extldflags=-static -X main.version=" + version
	return path, goBuild(ctx, "CGO_ENABLED=1", []string{"-race", link, "-o", path, source})
}

func goBuild(ctx context.Context, setting string, args []string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build"}, args...)...)
	cmd.Env = append(os.Environ(), setting)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// WantNoRace fails the test if a program's output holds a report of the race detector.
func WantNoRace(tb testing.TB, output string) {
	tb.Helper()
	if strings.Contains(output, "WARNING: DATA RACE") {
		tb.Errorf("the program has a data race:\n%s", output)
	}
}
