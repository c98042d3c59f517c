package host

import (
	"regexp"
	"strings"
	"unicode"
)

// Expand puts variables into a command as systemd does. A word $NAME becomes the
// words of its value, ${NAME} is replaced within its word, and $$ is a dollar sign.
// A variable that is not given stays as it is written, since systemd may have it from elsewhere.
func Expand(command []string, variables map[string]string) (words []string) {
	reference := regexp.MustCompile(`\$\$|\$\{\w+\}`)
	for _, word := range command {
		name, isWholeWord := strings.CutPrefix(word, "$")
		if value, given := variables[name]; isWholeWord && given {
			words = append(words, splitWords(value)...)
			continue
		}
		words = append(words, reference.ReplaceAllStringFunc(word, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, given := variables[strings.Trim(match, "${}")]; given {
				return value
			}
			return match
		}))
	}
	return words
}

// splitWords splits at white space that is neither quoted nor escaped.
func splitWords(text string) (words []string) {
	var (
		word            strings.Builder
		quote           rune
		inWord, escaped bool
	)
	for _, r := range text + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && unicode.IsSpace(r):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
			continue
		default:
			word.WriteRune(r)
		}
		inWord = true
	}
	return words
}

// parseEnvironmentFile reads the format of systemd's EnvironmentFile=. Unlike a shell, that expands nothing, and keeps
// the spaces in a value without quotes. A value is any number of quoted pieces, and then the rest of the line, in
// which a quote is an ordinary character.
func parseEnvironmentFile(text string) map[string]string {
	const (
		quoted = `'([^']*)'|"((?:[^"\\]|\\(?s:.))*)"`
		plain  = `(?:[^\\\n]|\\(?s:.))*`
	)
	assignment := regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=((?:[ \t]*(?:` + quoted + `))*)(` + plain + `)`)
	piece := regexp.MustCompile(quoted)
	quotedEscape := regexp.MustCompile("\\\\(?:\\n|([\"\\\\`$]))")
	plainEscape := regexp.MustCompile(`\\(?:\n|(.))`)
	variables := map[string]string{}
	for _, m := range assignment.FindAllStringSubmatch(text, -1) {
		name, pieces, rest := m[1], m[2], strings.TrimSpace(m[5])
		var value strings.Builder
		for _, inQuotes := range piece.FindAllStringSubmatch(pieces, -1) {
			single, double := inQuotes[1], inQuotes[2]
			value.WriteString(single + quotedEscape.ReplaceAllString(double, "$1"))
		}
		variables[name] = value.String() + plainEscape.ReplaceAllString(rest, "$1")
	}
	return variables
}
