package kubeconfig

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// explainSyntax says why client-go could not decode a kubeconfig, and whether
// it is a document of another kind. The decoder's own text can quote the file,
// tokens included, so only those parts are passed on that never do.
func explainSyntax(data []byte, err error) (problem string, foreign bool) {
	var meta metav1.TypeMeta
	if yaml.Unmarshal(data, &meta) == nil {
		switch {
		case slices.Contains([]string{"C", "Co", "Con", "Conf", "Confi"}, meta.Kind):
			return "is cut off in the middle of its kind", false
		case meta.Kind != "" && meta.Kind != "Config":
			if regexp.MustCompile(`^[A-Z][A-Za-z]{0,39}$`).MatchString(meta.Kind) && !strings.EqualFold(meta.Kind, "Config") {
				return fmt.Sprintf("is a %s, not a kubeconfig", meta.Kind), true
			}
			return "has a kind other than Config", false
		case meta.APIVersion != "" && meta.APIVersion != "v1":
			return "has an apiVersion other than v1", false
		}
	}

	text := err.Error()
	find := func(pattern string) []string { return regexp.MustCompile(pattern).FindStringSubmatch(text) }
	var corrupt base64.CorruptInputError
	switch {
	case errors.As(err, &corrupt):
		return "has a field ending in -data that is not valid base64; it may be cut off", false
	case bytes.HasPrefix(data, []byte("-----BEGIN")):
		return "is a PEM file, not a kubeconfig", false
	case len(bytes.Trim(data, "\x00")) == 0:
		return "holds only zero bytes, as after a power cut", false
	case strings.Contains(text, "duplicate name"):
		return "has two clusters, users or contexts of the same name", false
	case strings.Contains(text, "control characters are not allowed"):
		return "has control characters in it", false
	case strings.Contains(text, "UTF-8"):
		return "is not valid UTF-8", false
	}
	// The YAML scanner's complaints have a line number and a fixed text.
	if m := find(`^yaml: (line \d+: [ -~]{1,80})$`); m != nil {
		if bytes.Contains(data, []byte("\n\t")) {
			m[1] += " (YAML cannot be indented with tabs)"
		}
		return "is not valid YAML: " + m[1], false
	}
	if m := find(`cannot unmarshal .* into Go struct field \w*\.([\w.-]+) of type`); m != nil {
		return fmt.Sprintf("has a value of the wrong type in %s", m[1]), false
	}
	if find(`cannot unmarshal .* into Go value`) != nil {
		return "is not a kubeconfig: it is not a YAML or JSON mapping", false
	}
	return "is not valid YAML or JSON", false
}
