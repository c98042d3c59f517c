package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	maxQuote = 240
	redacted = "[redacted]"
)

// Secrets are values that a server or a program knows and might repeat.
type Secrets []string

// AddLogin adds a password, both plain and as an HTTP header carries it.
func (s *Secrets) AddLogin(user *url.Userinfo) {
	if password, ok := user.Password(); ok && password != "" {
		*s = append(*s, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)), password)
	}
}

// AddSettings adds the values of variables and arguments whose names suggest a secret.
func (s *Secrets) AddSettings(env, args []string) {
	sensitive := regexp.MustCompile(`(?i)token|secret|pass|key`)
	for _, setting := range slices.Concat(env, args) {
		if name, value, _ := strings.Cut(setting, "="); sensitive.MatchString(name) {
			*s = append(*s, value)
		}
	}
	for i := 1; i < len(args); i++ {
		if flag := args[i-1]; strings.HasPrefix(flag, "-") && sensitive.MatchString(flag) {
			*s = append(*s, args[i])
		}
	}
}

// remove takes out the secrets of at least the given length.
func (s Secrets) remove(text string, shortest int) string {
	for _, secret := range s {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}

// Name returns a name from a server without the secrets. A very short secret is
// left alone, since it could be part of a real name.
func (s Secrets) Name(text string) string { return shorten(s.remove(text, 8), maxText) }

// Quote returns free text, shortened, and without the secrets or anything that
// is shaped like one. It does not escape.
func (s Secrets) Quote(text string) string { return s.quote(text, maxQuote) }

// QuoteLog is Quote with room for a kubelet's error, whose cause comes last.
func (s Secrets) QuoteLog(text string) string { return s.quote(text, 4*maxQuote) }

func (s Secrets) quote(text string, limit int) string {
	text = shorten(s.remove(text, 4), 8*limit)
	text = urlLogin().ReplaceAllString(text, "://"+redacted+"@")
	text = tokenShapes().ReplaceAllString(text, "${1}"+redacted)
	text = encodedRun().ReplaceAllStringFunc(text, func(run string) string {
		if looksRandom(run) {
			return redacted
		}
		return run
	})
	return shorten(strings.TrimSpace(text), limit)
}

// looksRandom tells base64 and hexadecimal from a path or hyphenated words.
func looksRandom(run string) bool {
	hasDigit := strings.ContainsAny(run, "0123456789")
	hasUpper := strings.ToLower(run) != run
	hasSeparator := strings.ContainsAny(run, "/-_")
	return hasDigit && (hasUpper || !hasSeparator)
}

// The patterns are compiled on first use, which a healthy node never makes.
var (
	tokenShapes = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`((?i:bearer |(?:token|password|secret)(?:=|": ?")))[^\s"]+` +
			`|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)|\beyJ[\w-]+\.[\w.-]+|k8s-aws-v1\.\S+|\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	})
	urlLogin   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^\s/]+@`) })
	encodedRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w+/-]{24,}=*`) })
)
