package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Secrets are values that a server or a program knows and might repeat.
type Secrets []string

// secretWords matches what the name of a setting holds if its value may be a secret.
const secretWords = `(?i:token|secret|pass|key|credential|auth(?:orization)?\b|[-_]header\b)`

func isSecretName(name string) bool {
	return secretName().MatchString(name) && !pathName().MatchString(name)
}

// isHarmless reports whether a value is no secret, whatever the name of its setting: a switch, or a file's path.
func isHarmless(value string) bool {
	return value == "true" || value == "false" || usualPath().MatchString(value)
}

// AddLogin adds a password, both plain and as an HTTP header carries it.
func (s *Secrets) AddLogin(user *url.Userinfo) {
	if password, ok := user.Password(); ok && password != "" {
		*s = append(*s, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)), password)
	}
}

// AddSettings adds the values of variables and arguments whose names suggest a secret and not its file, and the
// password and the query of any address in them. A variable or an argument may itself hold a whole command line.
func (s *Secrets) AddSettings(env, args []string) {
	for _, setting := range slices.Concat(env, args) {
		s.addSetting(setting)
	}
	s.addArguments(args)
	for _, setting := range slices.Concat(env, args) {
		_, value, _ := strings.Cut(setting, "=")
		s.addArguments(strings.Fields(setting))
		s.addArguments(strings.Fields(value))
	}
}

func (s *Secrets) addArguments(args []string) {
	for i, arg := range args {
		s.addSetting(arg)
		if isFlag := strings.HasPrefix(arg, "-") && !strings.Contains(arg, "="); isFlag && i+1 < len(args) {
			s.addSetting(arg + "=" + args[i+1])
		}
	}
}

func (s *Secrets) addSetting(setting string) {
	name, value, _ := strings.Cut(setting, "=")
	if isSecretName(name) && !strings.Contains(name, " ") && !strings.HasPrefix(value, "--") {
		s.add(value)
	}
	s.addPassword(setting)
	if _, query, found := strings.Cut(setting, "?"); found && !strings.Contains(query, " ") {
		for pair := range strings.SplitSeq(query, "&") {
			if _, value, _ := strings.Cut(pair, "="); len(value) >= 8 {
				s.add(value)
			}
		}
	}
}

func (s *Secrets) add(value string) {
	if value != "" && !isHarmless(value) && !slices.Contains(*s, value) {
		*s = append(*s, value)
	}
}

// AddFile adds what follows a secret's name on each line of a file of settings, in any syntax. It does not parse the
// file, since a program repeats a value mostly when the file is broken.
func (s *Secrets) AddFile(text string) {
	for line := range strings.Lines(text) {
		words := fileWord().FindAllString(line, -1)
		if name := slices.IndexFunc(words, isSecretName); name >= 0 && !isHarmless(words[name]) {
			for _, value := range words[name+1:] {
				s.add(value)
			}
		}
		for _, word := range words {
			s.addPassword(word)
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

// remove takes out the secrets of at least the given length. The longest goes first, since it may hold another.
func (s Secrets) remove(text string, shortest int) string {
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, redacted)
		}
	}
	return text
}

// removeEscaped takes out secrets whose punctuation has been escaped, as a shell's trace, JSON or a URL does it.
func (s Secrets) removeEscaped(text string) string {
	const anyEscape, longest = `(?:\S{1,12}?|\\? )`, 240
	for _, secret := range s {
		pieces := plainPiece().FindAllString(secret, -1)
		switch {
		case len(strings.Join(pieces, "")) < 6 || !strings.Contains(text, pieces[0]):
		case len(pieces) == 1:
			text = strings.ReplaceAll(text, pieces[0], redacted)
		case len(secret) <= longest:
			text = regexp.MustCompile(strings.Join(pieces, anyEscape)).ReplaceAllString(text, redacted)
		}
	}
	return text
}

// Name returns a name from a server without the secrets. A very short secret is
// left alone, since it could be part of a real name.
func (s Secrets) Name(text string) string { return shorten(s.remove(text, 8), maxText) }

// Command returns a program's name, without any argument, variable or URL that was written into the same string. A name
// may begin with a drive of Windows.
func Command(command string) string {
	if i := strings.IndexAny(command, " \t\n="); i >= 0 {
		command = command[:i+1] + redacted
	}
	if at := strayURL().FindStringIndex(command); at != nil && !strings.HasPrefix(command[1:], ":") {
		return command[:at[0]] + "..."
	}
	return command
}

var (
	secretName     = compileLater(secretWords)
	pathName       = compileLater(`(?i)(file|path|dir)$`)
	usualPath      = compileLater(`^/(etc|var|run|usr|opt|srv|home|root|tmp)/[\w./-]*[:,]?$`)
	plainPiece     = compileLater(`[A-Za-z0-9]+`)
	loginInSetting = compileLater(`(?:://|^\w*(?i:proxy)=)([^\s:/]*):([^/].*|/[^/].*)@`)
	// A fileWord ends at white space, a quote, a bracket, a comma or an equals sign.
	fileWord = compileLater(`[^\s"'\[\]{},=]+`)
)
