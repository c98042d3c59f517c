// Package subprocess runs a program within bounds of time and output. On Windows it has only [Getenv].
package subprocess

import (
	"slices"
	"strings"
)

// Getenv returns the value that a program with the settings env would see.
func Getenv(env []string, name string) string {
	for _, setting := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}
