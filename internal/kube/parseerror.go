package kube

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// This file says in this program's own words why a kubeconfig is of no use. client-go's words can quote any part of the
// file, tokens and keys included, so they are matched here and never passed on. Each problem is written to follow the
// file's name.

// ExplainLoadError says why client-go could not decode a kubeconfig, and whether it is a document of another kind.
func ExplainLoadError(data []byte, err error) (problem string, foreign bool) {
	var meta metav1.TypeMeta
	if yaml.Unmarshal(data, &meta) == nil {
		switch {
		case slices.Contains([]string{"C", "Co", "Con", "Conf", "Confi"}, meta.Kind):
			return "is truncated in the middle of its kind", false
		case meta.Kind != "" && meta.Kind != "Config":
			if regexp.MustCompile(`^([A-Z][a-z]{2,15}){1,4}$`).MatchString(meta.Kind) {
				return fmt.Sprintf("is a %s, not a kubeconfig", meta.Kind), true
			}
			return "has a kind other than Config", false
		case meta.APIVersion != "" && meta.APIVersion != "v1":
			return "has an apiVersion other than v1", false
		}
	}

	text := err.Error()
	var corrupt base64.CorruptInputError
	switch {
	case errors.As(err, &corrupt):
		return "has a field ending in -data that is not valid base64; it may be truncated", false
	case len(bytes.Trim(data, "\x00")) == 0:
		return "holds only zero bytes, as after a power cut", false
	case strings.Contains(text, "duplicate name"):
		return explainDuplicate(data), false
	}
	if field := redact.FieldOfWrongType(text); field != "" {
		return "has a value of the wrong type in " + field, false
	}
	if strings.Contains(text, " into Go value") {
		return "is not a kubeconfig: it is not a YAML or JSON mapping", false
	}
	return "is not valid YAML or JSON" + ParseErrorPlace(data, err), false
}

// ParseErrorPlace returns the end of a sentence, which says where a parser of YAML or JSON has failed on data. It
// returns "" if the error does not tell.
func ParseErrorPlace(data []byte, err error) string {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf(" at line %d", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")))
	}
	if field := redact.FieldOfWrongType(err.Error()); field != "" {
		return ": it has a value of the wrong type in " + field
	}
	line := regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: line (\d+): `).FindStringSubmatch(err.Error())
	switch {
	case line == nil:
		return ""
	case bytes.Contains(data, []byte("\n\t")):
		return " at line " + line[1] + " (YAML cannot be indented with tabs)"
	}
	return " at line " + line[1]
}

func explainDuplicate(data []byte) string {
	type named struct{ Name string }
	var lists struct{ Users, Clusters, Contexts []named }
	_ = yaml.Unmarshal(data, &lists) // client-go has got further than this.
	for i, list := range [][]named{lists.Users, lists.Clusters, lists.Contexts} {
		for at, entry := range list {
			if slices.Contains(list[:at], entry) {
				return fmt.Sprintf("has two %s named %q", []string{"users", "clusters", "contexts"}[i], redact.Quote(entry.Name))
			}
		}
	}
	return "has two extensions of the same name"
}

// refusals holds a phrase of each complaint of client-go's validation, with this program's words for it.
var refusals = []struct{ phrase, problem string }{
	{"no server found", "names no server"},
	{"more than one authentication method", "has a user with both a token and a password"},
	{"are both specified", "has both a file's name and its data, as in client-key and client-key-data"},
	{"client-key-data or client-key must be specified", "has a client certificate but no client-key"},
	{"interactiveMode", "has an exec plugin whose interactiveMode is not Never, IfAvailable or Always"},
	{"apiVersion", "has an exec plugin whose apiVersion is missing or not supported"},
	{"with the insecure flag", "has both a certificate-authority and insecure-skip-tls-verify"},
	{"root certificates", "has a certificate-authority that holds no PEM certificate"},
	{"tls: ", "has a client certificate and a key that are not a valid pair in PEM"},
	{"Auth Provider", "has an auth-provider that is not supported"},
}

// ExplainRefusal says why client-go makes no client from a kubeconfig that it has decoded.
func ExplainRefusal(err error) string {
	for _, known := range refusals {
		if strings.Contains(err.Error(), known.phrase) {
			return known.problem
		}
	}
	return "has a cluster or a user that client-go rejects; kubectl version with that --kubeconfig says why"
}
