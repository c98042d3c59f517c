package report

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Stamp writes a moment as every message does.
func Stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Ago says how long before now t was, as kubectl would.
func Ago(t, now time.Time) string { return duration.HumanDuration(max(now.Sub(t), 0)) + " ago" }

// Expiry says how long a certificate has left, or how long ago it expired.
func Expiry(notAfter, now time.Time) string {
	if notAfter.After(now) {
		return "expires in " + duration.HumanDuration(notAfter.Sub(now))
	}
	return "expired " + Ago(notAfter, now)
}
