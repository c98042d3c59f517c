// Package redact makes text from files, servers and programs safe to show.
package redact

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxText = 1500

// Printable escapes all that could act on a terminal, a log or a page, and cuts off a very long text. It is for names
// and paths, and for this program's own sentences about them. Free text from outside is a [Text].
func Printable[String ~string](text String) string {
	s := shorten(string(text), maxText)
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && r != utf8.RuneError {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// URL returns u without the parts that can hold a secret.
func URL(u *url.URL) string {
	if IsMalformed(u) {
		return malformedURL
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// Proxy returns a proxy's address.
func Proxy(u *url.URL) string {
	if IsMalformed(u) {
		return malformedURL
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String()
}

const malformedURL = "[a malformed URL: escape the characters of its password]"

// IsMalformed reports whether a password with a character such as / or # has ended up in other parts of u.
func IsMalformed(u *url.URL) bool { return strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") }

// Unmatched returns a name or a path that leads nowhere, up to where something else may have slipped into it: the next
// line of a file that is indented too far, a token, or the rest of a URL.
func Unmatched[String ~string](value String) String {
	stray := strayText()
	if fileEnding().MatchString(string(value)) {
		stray = strayURL()
	}
	if at := stray.FindStringIndex(string(value)); at != nil {
		return value[:at[0]] + "..."
	}
	return value
}

const urlMarks = `:/|:\S*@|\?`

var (
	strayURL   = compileLater(urlMarks)
	strayText  = compileLater(urlMarks + `|[\s=]|[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	fileEnding = compileLater(`\.(pem|crt|key|conf|yaml|toml)$`)
)

func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "..."
}
