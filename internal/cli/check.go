package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// check is the commands check and doctor.
func (c *command) check(ctx context.Context, stdout io.Writer) int {
	doctor, judge := c.name == "doctor", probe.Check
	if doctor {
		judge = probe.Diagnose
	}
	report, err := judge(ctx, c.Options)
	if signal, ok := signalled(ctx); ok {
		return exitSignal + int(signal)
	}
	if err != nil {
		c.Logger.Error("cannot check", "error", err.Error())
		return exitFailure
	}
	var text string
	switch c.output {
	case "json":
		text = asJSON(report)
	case "line":
		text = asLine(report)
	default:
		text = screen.Render(report, doctor, screen.For(stdout))
	}
	switch {
	case !c.print(stdout, text):
		return exitFailure
	case report.Ready:
		return exitOK
	case doctor && screen.CannotTell(report):
		return exitCannotTell
	}
	return exitFailure
}

func (c *command) print(stdout io.Writer, text string) bool {
	c.printing.Store(true)
	defer c.printing.Store(false)
	_, err := io.WriteString(stdout, text)
	if err != nil {
		c.Logger.Error("cannot print the report", "error", err.Error())
	}
	return err == nil
}

func asJSON(r probe.Report) string {
	data, _ := json.MarshalIndent(r, "", "  ") // a Report holds nothing that can fail
	return string(data) + "\n"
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
