package host

import (
	"regexp"
	"strings"
	"unicode"
)

// Expand puts variables into a command as systemd does. A word $NAME becomes the
// words of its value, ${NAME} is replaced within its word, and $$ is a dollar sign.
func Expand(command []string, variables map[string]string) (words []string) {
	reference := regexp.MustCompile(`\$\$|\$\{\w+\}`)
	for _, word := range command {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "${") {
			words = append(words, splitWords(variables[name])...)
			continue
		}
		words = append(words, reference.ReplaceAllStringFunc(word, func(match string) string {
			if match == "$$" {
				return "$"
			}
			return variables[strings.Trim(match, "${}")]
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

// parseEnvironmentFile reads the format of systemd's EnvironmentFile=. Unlike a
// shell, that expands nothing, and keeps the spaces in a value without quotes.
func parseEnvironmentFile(text string) map[string]string {
	const (
		singleQuoted = `'([^']*)'`
		doubleQuoted = `"((?:[^"\\]|\\(?s:.))*)"`
		plain        = `((?:[^\\\n]|\\(?s:.))*)`
		value        = singleQuoted + `|` + doubleQuoted + `|` + plain
	)
	assignment := regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(?:` + value + `)`)
	quotedEscape := regexp.MustCompile("\\\\(?:\\n|([\"\\\\`$]))")
	plainEscape := regexp.MustCompile(`\\(?:\n|(.))`)
	variables := map[string]string{}
	for _, m := range assignment.FindAllStringSubmatch(text, -1) {
		name, single, double, bare := m[1], m[2], m[3], strings.TrimSpace(m[4])
		// At most one of the three forms has matched.
		variables[name] = single + quotedEscape.ReplaceAllString(double, "$1") + plainEscape.ReplaceAllString(bare, "$1")
	}
	return variables
}
