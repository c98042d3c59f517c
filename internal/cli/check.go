//go:build linux

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"syscall"

	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

var checkVerb = verb{
	name:  "check",
	short: "Check the kubelet's credential once",
	long: `Check that the API server accepts the credential in the kubelet's kubeconfig, and explain a failure.

Exit status: 0 ready; 1 not ready; with --detailed-exit-code, 3 if the credential could not be tested.`,
	example: `  sudo kubelet-ready check
  sudo kubelet-ready check --offline -o line`,
	run: (*command).check,
}

func (c *command) check(ctx context.Context, stdout io.Writer) int {
	r, status := c.reportOnce(ctx, stdout, probe.Check, screen.Check)
	if r.Untested && c.detailedExitCode {
		return exitCannotTell
	}
	return status
}

// reportOnce makes one report and prints it. It returns the report only if that was printed.
func (c *command) reportOnce(ctx context.Context, stdout io.Writer,
	look func(context.Context, probe.Options) (probe.Report, error), asText func(probe.Report, screen.Terminal) string,
) (_ probe.Report, status int) {
	r, err := look(ctx, c.Options)
	if signal, ok := signalled(ctx); ok {
		return probe.Report{}, exitSignal + int(signal)
	}
	if err != nil {
		c.Logger.Error("cannot check", "error", err.Error())
		return probe.Report{}, exitFailure
	}
	var text string
	switch c.output {
	case "json":
		text = asJSON(r)
	case "line":
		text = asLine(r)
	default:
		text = asText(r, screen.For(stdout))
	}
	switch status := c.print(stdout, text); {
	case status != exitOK:
		return probe.Report{}, status
	case !r.Ready:
		return r, exitFailure
	}
	return r, exitOK
}

// print returns exitOK, or the exit status after a failure.
func (c *command) print(stdout io.Writer, text string) int {
	c.printing.Store(true)
	defer c.printing.Store(false)
	_, err := io.WriteString(stdout, text)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, syscall.EPIPE):
		return exitBrokenPipe
	}
	c.Logger.Error("cannot print the report", "error", err.Error())
	if c.name == "doctor" {
		return exitCannotTell
	}
	return exitFailure
}

// maxLine, with the line's end, is what node-problem-detector keeps by default.
const maxLine = 80

// asLine leaves out directories, which would take all the room from the cause.
func asLine(r probe.Report) string {
	message := r.Message
	if r.Ready && len(r.Warnings) > 0 {
		message = fmt.Sprintf("with %s: %s", r.Warnings[0].Reason, r.Warnings[0].Message)
	}
	directories := regexp.MustCompile(`(^| )(?:the certificate )?/(?:[^ /]+/)*`)
	line := fmt.Sprintf("%s: %s", r.Reason, directories.ReplaceAllString(message, "$1"))
	if len(line) >= maxLine {
		line = strings.ToValidUTF8(line[:maxLine-len("...\n")], "") + "..."
	}
	return line + "\n"
}
