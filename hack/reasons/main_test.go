package main

import (
	"os"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestGeneratedFilesAreUpToDate(t *testing.T) {
	for file, generate := range generators {
		want, err := generate()
		fixture.Must(t, err)
		got, err := os.ReadFile("../../" + file)
		fixture.Must(t, err)
		if string(got) != want {
			t.Errorf("%s is out of date: run go generate ./...", file)
		}
	}
}

func TestPageHasEveryRow(t *testing.T) {
	want, err := page()
	fixture.Must(t, err)
	for _, group := range report.Table {
		for _, row := range group.Rows {
			fixture.Contains(t, want, "| `"+string(row.Name)+"` | "+row.Cause+" | "+row.Fix)
		}
	}
}
