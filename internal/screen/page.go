// Package screen lays a report out for a tired person: the verdict, the cause,
// the steps, and then the checks.
package screen

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// Terminal is where a screen is shown. The zero value is a pipe or a file.
type Terminal struct {
	Interactive, Colour bool
	// Width, if set, is the column at which text is wrapped.
	Width int
}

const maxWidth = 100

// For returns the terminal that w writes to.
func For(w io.Writer) Terminal {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return Terminal{}
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	// The console of Windows may show a colour's escape sequence as text.
	colour := os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && runtime.GOOS != "windows"
	return Terminal{Interactive: true, Colour: colour, Width: min(width, maxWidth)}
}

// A style is an ANSI graphic rendition.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "1;32"
	yellow style = "1;33"
)

func (t Terminal) paint(s style, text string) string {
	if !t.Colour {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// A page is a screen being written.
type page struct {
	Terminal
	strings.Builder
}

// line is never wrapped, so that a command can be copied from it.
func (p *page) line(text string) { p.WriteString(strings.TrimRight(text, " ") + "\n") }

// heading begins a new block.
func (p *page) heading(s style, text string) {
	p.line("")
	p.line(p.paint(s, text))
}

// paragraph writes text after a prefix that is indent columns wide, and wraps it
// between words to line up with that.
func (p *page) paragraph(prefix string, indent int, text string) {
	line, column := prefix, indent
	for i, word := range strings.Split(text, " ") {
		width := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case p.Width > 0 && column+1+width > p.Width:
			p.line(line)
			line, column = strings.Repeat(" ", indent), indent
		default:
			line, column = line+" ", column+1
		}
		line, column = line+word, column+width
	}
	p.line(line)
}

func (p *page) indented(text string) { p.paragraph("  ", 2, text) }

// step writes one of a list of steps. The command may be empty.
func (p *page) step(position int, text, command string) {
	text = strings.ToUpper(text[:1]) + text[1:]
	number := fmt.Sprintf("  %d. ", position)
	if command == "" {
		p.paragraph(number, len(number), text+".")
		return
	}
	p.paragraph(number, len(number), text+":")
	p.line(strings.Repeat(" ", len(number)+2) + p.paint(bold, command))
}

func (p *page) note(text string) { p.paragraph(p.paint(bold, "Note:")+" ", len("Note: "), text) }
