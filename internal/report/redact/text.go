package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// maxQuote has room for a kubelet's error, whose cause comes last. maxKept is how much of a text can be matched.
	maxQuote, maxKept = 960, 4 << 10
	redacted          = "[redacted]"
)

// Text is free text from outside: a line of a log, or a message of a server or of another program. It can be matched as
// it came, but it can be read only through String, so no message can hold it unredacted. The zero value is empty.
type Text struct {
	raw     string
	secrets Secrets
}

// Quote is the only way to make a Text.
func Quote(raw string) Text {
	if len(raw) > maxKept {
		// The start of a secret would not be recognized, so no word is kept in part.
		raw = raw[:strings.LastIndexAny(raw[:maxKept], " \t\n")+1] + "..."
	}
	return Text{raw: strings.TrimSpace(raw)}
}

// Without returns t with more secrets to take out.
func (t Text) Without(secrets Secrets) Text {
	t.secrets = slices.Concat(t.secrets, secrets)
	return t
}

// IsEmpty reports whether there is no text.
func (t Text) IsEmpty() bool { return t.raw == "" }

// Contains reports whether the text came with that part.
func (t Text) Contains(part string) bool { return strings.Contains(t.raw, part) }

// Matches reports whether the text came with a match of the pattern.
func (t Text) Matches(pattern *regexp.Regexp) bool { return pattern.MatchString(t.raw) }

// Find returns the first group of the pattern's first match, or an empty Text.
func (t Text) Find(pattern *regexp.Regexp) Text {
	if match := pattern.FindStringSubmatch(t.raw); match != nil {
		return Text{match[1], t.secrets}
	}
	return Text{}
}

// Names returns the paths or other plain names in the first group of the pattern's first match, as they are. It
// returns none if that group holds anything else.
func (t Text) Names(pattern *regexp.Regexp) []string {
	if found := t.Find(pattern).raw; plainNames().MatchString(found) && t.secrets.remove(found, 4) == found {
		return strings.Fields(found)
	}
	return nil
}

// String returns the text on one line, shortened and escaped, and without the secrets, anything that is shaped like
// one, the login and the query of any URL, and whatever a parser says of its input.
func (t Text) String() string {
	if t.IsEmpty() {
		return ""
	}
	text := t.secrets.removeEscaped(t.secrets.remove(t.raw, 4))
	text = withoutSecretShapes(withoutURLSecrets(withoutParserMessage(text)))
	return Printable(shorten(strings.Join(strings.Fields(text), " "), maxQuote))
}

// withoutParserMessage ends a text where a parser's message begins, since that can quote any part of the parser's
// input. Of the rest, it keeps the place: a line's number, or the name of a flag or a field.
func withoutParserMessage(text string) string {
	start := parserMessage().FindStringIndex(text)
	if start == nil {
		return text
	}
	note := "[parser's message left out]"
	if place := parserPlace().FindStringSubmatch(text[start[0]:]); place != nil {
		note = "[parser's message about " + strings.Join(place[1:], "") + " left out]"
	}
	return text[:start[1]] + " " + note
}

// wrongType matches where encoding/json names a field whose value has the wrong type.
const wrongType = `into Go struct field \w*\.([\w.-]+) of type`

// FieldOfWrongType returns the field of which a parser's message says that its value has the wrong type, or "". That
// name is from Go's types, and not from the parser's input.
func FieldOfWrongType(message string) string {
	if match := regexp.MustCompile(wrongType).FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

func withoutURLSecrets(text string) string {
	text = urlLogin().ReplaceAllStringFunc(text, func(login string) string {
		if image, hasDigest := strings.CutSuffix(login, "@sha256:"); hasDigest {
			return urlLogin().ReplaceAllString(image, "://"+redacted+"@") + "@sha256:"
		}
		return "://" + redacted + "@"
	})
	text = bareLogin().ReplaceAllStringFunc(text, func(login string) string {
		if strings.HasSuffix(login, "@sha256:") { // This is an image's name and tag.
			return login
		}
		return bareLogin().ReplaceAllString(login, "${1}"+redacted+"@")
	})
	return urlQuery().ReplaceAllString(text, "$1")
}

func withoutSecretShapes(text string) string {
	text = tokenShapes().ReplaceAllString(text, "${1}"+redacted)
	text = assignment().ReplaceAllStringFunc(text, func(match string) string {
		parts := assignment().FindStringSubmatch(match)
		if name, value := parts[1], parts[3]; !isSecretName(name) || isHarmless(value) {
			return match
		}
		return parts[1] + parts[2] + redacted
	})
	text = bootstrapToken().ReplaceAllStringFunc(text, func(match string) string {
		if strings.Count(match, ".") > 1 { // This is the start of a host's name.
			return match
		}
		return redacted
	})
	return encodedRun().ReplaceAllStringFunc(text, func(run string) string {
		if looksRandom(run) {
			return redacted
		}
		return run
	})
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

// The patterns are compiled on first use, which a healthy node never makes.
var (
	// parserMessage matches the start of what the parsers of YAML, JSON, TOML and command lines say, and of what
	// client-go's and the kubelet's loaders say before that.
	parserMessage = compileLater(`(?:^|[\s"])(?:yaml|json|toml):|(?i:failed to (?:decode|unmarshal|load TOML)|` +
		`error (?:converting|unmarshaling|loading config file \S+)|(?:cannot|can't) (?:unmarshal|convert)|` +
		`couldn't (?:parse as pod|get version/kind)|invalid pod:|invalid configuration:|strict decoding error|` +
		`does not take any arguments|unknown command|unknown shorthand flag|bad flag syntax|` +
		`invalid environment assignment|Invalid value:)|` +
		`invalid (?:argument|value|boolean value) \\*"`)
	parserPlace = compileLater(`\b(line \d+):|" for (?:flag |\\*")(--?[\w-]+)|` + wrongType)

	plainNames = compileLater(`^[\w./:@-]+( /[\w./-]+)*$`)

	urlLogin = compileLater(`://(?:[^\s/]*:\S*|[^\s/]+)@(?:sha256:)?`)
	// bareLogin is that of an address which has no scheme.
	bareLogin = compileLater(`(^|[\s"'=,\[])[\w.~-]+:[^\s"/][^\s"]*@(?:sha256:)?`)
	urlQuery  = compileLater(`(?:(://[^\s"?#]*)[?#]|\?[\w%.-]+=)(?:\\*[^\s"\\])+`)

	tokenShapes = compileLater(`((?i:bearer |authorization: basic |token:? \\*"))[^\s"\\]+` +
		`|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)|\beyJ[\w-]+\.[\w.-]+|k8s-aws-v1\.\S+|\bK10\S+`)
	assignment     = compileLater(`([\w.-]*` + secretWords + `[\w.-]*)(=\\*["']?|\\*": ?\\*")((?:\\*[^\s"\\])+)`)
	bootstrapToken = compileLater(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?:\.[a-z])?`)
	encodedRun     = compileLater(`[\w+/-]{24,}=*`)
	// A word has three letters or more, and no more than two consonants before its first vowel.
	word = compileLater(`(?:[A-Z][a-z]{0,2}|[a-z]{1,2})[aeiouy][a-z]+|[AEIOUaeiou][a-z]{2,}`)
)

func compileLater(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
