package probe

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxText  = 1500
	maxQuote = 240
	redacted = "[redacted]"
)

// printable escapes all that could act on a terminal, a log or a page.
func printable(s string) string {
	s = shorten(s, maxText)
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "..."
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// shellWord quotes s for a command that someone may paste as root.
func shellWord(s string) string {
	plain := func(r rune) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/:._-", r))
	}
	if s != "" && strings.TrimFunc(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// secrets are values that a server or a plugin knows and might repeat.
type secrets []string

func (s *secrets) addLogin(user *url.Userinfo) {
	if password, ok := user.Password(); ok && password != "" {
		*s = append(*s, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)), password)
	}
}

// remove takes out the secrets of at least the given length.
func (s secrets) remove(text string, shortest int) string {
	for _, secret := range s {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}

// name makes a name from the server fit to keep. A very short secret is left
// alone, since it could be part of a real name.
func (s secrets) name(text string) string { return shorten(s.remove(text, 8), maxText) }

// quote makes free text from a server or a plugin fit to show: short, and
// without the known secrets or anything shaped like one.
func (s secrets) quote(text string) string {
	text = shorten(s.remove(text, 4), 8*maxQuote)
	text = urlLogin().ReplaceAllString(text, "://"+redacted+"@")
	text = tokenShapes().ReplaceAllString(text, "${1}"+redacted)
	text = encodedRun().ReplaceAllStringFunc(text, func(run string) string {
		if strings.ContainsAny(run, "0123456789") && (strings.ToLower(run) != run || !strings.ContainsAny(run, "/-_")) {
			return redacted
		}
		return run // a path, or words
	})
	return shorten(strings.TrimSpace(text), maxQuote)
}

var (
	tokenShapes = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`((?i:bearer |(?:token|password|secret)(?:=|": ?")))[^\s"]+` +
			`|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)|\beyJ[\w-]+\.[\w.-]+|k8s-aws-v1\.\S+|\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	})
	urlLogin   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^\s/]+@`) })
	encodedRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w+/-]{24,}=*`) })
)
