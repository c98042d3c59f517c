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

// AddSettings adds the values of variables and arguments whose names suggest a secret and not its file, and the
// password of any address in them.
func (s *Secrets) AddSettings(env, args []string) {
	secretName, pathName := regexp.MustCompile(`(?i)token|secret|pass|key`), regexp.MustCompile(`(?i)(file|path|dir)$`)
	sensitive := func(name string) bool { return secretName.MatchString(name) && !pathName.MatchString(name) }
	for _, setting := range slices.Concat(env, args) {
		if name, value, _ := strings.Cut(setting, "="); sensitive(name) {
			*s = append(*s, value)
		}
		s.addPassword(setting)
	}
	for i := 1; i < len(args); i++ {
		if flag := args[i-1]; strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") && sensitive(flag) {
			*s = append(*s, args[i])
		}
	}
}

// addPassword adds the password of an address such as a proxy's, whose scheme may be left out. If the password has a
// character that should have been escaped, a program's error may quote only the part before or after that.
func (s *Secrets) addPassword(setting string) {
	login := loginInSetting().FindStringSubmatch(setting)
	if login == nil {
		return
	}
	user, password := login[1], login[2]
	s.AddLogin(url.UserPassword(user, password))
	if unescaped, err := url.PathUnescape(password); err == nil {
		s.AddLogin(url.UserPassword(user, unescaped))
	}
	*s = append(*s, strings.FieldsFunc(password, func(r rune) bool { return strings.ContainsRune("/?#@%", r) })...)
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

// removeEscaped takes out secrets whose punctuation has been escaped, as a shell's trace, JSON or a URL does it.
func (s Secrets) removeEscaped(text string) string {
	const anyEscape = `(?:\S{1,12}?|\\? )`
	for _, secret := range s {
		pieces := plainPiece().FindAllString(secret, -1)
		if len(pieces) > 1 && len(secret) <= maxQuote && len(strings.Join(pieces, "")) >= 6 {
			text = regexp.MustCompile(strings.Join(pieces, anyEscape)).ReplaceAllString(text, redacted)
		} else if len(pieces) == 1 && len(pieces[0]) >= 6 {
			text = strings.ReplaceAll(text, pieces[0], redacted)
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
	text = s.removeEscaped(shorten(s.remove(text, 4), 8*limit))
	text = urlLogin().ReplaceAllStringFunc(text, func(login string) string {
		if image, hasDigest := strings.CutSuffix(login, "@sha256:"); hasDigest {
			return urlLogin().ReplaceAllString(image, "://"+redacted+"@") + "@sha256:"
		}
		return "://" + redacted + "@"
	})
	text = tokenShapes().ReplaceAllString(text, "${1}"+redacted)
	text = bootstrapToken().ReplaceAllStringFunc(text, func(match string) string {
		if strings.Count(match, ".") > 1 { // This is the start of a host's name.
			return match
		}
		return redacted
	})
	text = encodedRun().ReplaceAllStringFunc(text, func(run string) string {
		if looksRandom(run) {
			return redacted
		}
		return run
	})
	return shorten(strings.TrimSpace(text), limit)
}

// looksRandom tells base64 and hexadecimal from a path or a name.
func looksRandom(run string) bool {
	hasDigit := strings.ContainsAny(run, "0123456789")
	hasUpper := strings.ToLower(run) != run
	hasSeparator := strings.ContainsAny(run, "/-_")
	if hasUpper {
		return hasDigit && !madeOfWords(run)
	}
	return hasDigit && !hasSeparator
}

// madeOfWords reports whether words make up most of a run, and leave no room for a secret between them. Numbers and
// UUIDs between its separators do not count either way.
func madeOfWords(run string) bool {
	const leastSecret = 18
	var inWords, others int
	for _, part := range strings.FieldsFunc(run, func(r rune) bool { return strings.ContainsRune("/-_", r) }) {
		if len(part) <= 12 && strings.Trim(part, "0123456789abcdef") == "" {
			continue
		}
		rest := len(word().ReplaceAllString(part, ""))
		inWords, others = inWords+len(part)-rest, others+rest
	}
	return inWords > 0 && inWords >= 2*others && others < leastSecret
}

// Command returns a program's name, without any argument or variable that was written into the same string.
func Command(command string) string {
	if i := strings.IndexAny(command, " \t\n="); i >= 0 {
		return command[:i+1] + redacted
	}
	return command
}

// The patterns are compiled on first use, which a healthy node never makes.
var (
	tokenShapes = compileLater(`((?i:bearer |(?:token|password|secret)(?:=|": ?")))[^\s"]+` +
		`|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)|\beyJ[\w-]+\.[\w.-]+|k8s-aws-v1\.\S+`)
	bootstrapToken = compileLater(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?:\.[a-z])?`)
	plainPiece     = compileLater(`[A-Za-z0-9]+`)
	urlLogin       = compileLater(`://(?:[^\s/]*:\S*|[^\s/]+)@(?:sha256:)?`)
	loginInSetting = compileLater(`(?:://|^\w*(?i:proxy)=)([^\s:/]*):([^/].*|/[^/].*)@`)
	encodedRun     = compileLater(`[\w+/-]{24,}=*`)
	// A word has three letters or more, and no more than two consonants before its first vowel.
	word = compileLater(`(?:[A-Z][a-z]{0,2}|[a-z]{1,2})[aeiouy][a-z]+|[AEIOUaeiou][a-z]{2,}`)
)

func compileLater(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
