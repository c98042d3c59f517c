package main

import (
	"os"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/finding"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestPageIsUpToDateAndHasEveryRow(t *testing.T) {
	want, err := page()
	fixture.Must(t, err)
	got, err := os.ReadFile("../../docs/reasons.md")
	fixture.Must(t, err)
	if string(got) != want {
		t.Error("docs/reasons.md is out of date: run go generate ./...")
	}
	for _, group := range finding.Table {
		for _, row := range group.Rows {
			fixture.Contains(t, want, "| `"+string(row.Name)+"` | "+row.Cause+" | "+row.Fix)
		}
	}
}
