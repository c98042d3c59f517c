package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// These limits keep a small YAML or JSON document from taking much memory. Decoding takes about a kilobyte for each
// value, and repeats each alias in full.
const (
	maxYAMLBytes  = 1 << 20
	maxYAMLValues = 10_000
)

// ErrYAMLSyntax is for a document that may be too large, and that cannot be parsed to measure it.
var ErrYAMLSyntax = errors.New("is not valid YAML")

// CheckYAMLSize returns an error if data is not safe to decode. The error is written to follow
// the document's name, and quotes nothing.
func CheckYAMLSize(data []byte) error {
	if len(data) > maxYAMLBytes {
		return fmt.Errorf("is larger than the limit of %d MiB", maxYAMLBytes>>20)
	}
	mayBeLarge := separators(data) > maxYAMLValues
	if mayBeLarge && separators(withoutText(data)) > maxYAMLValues {
		return fmt.Errorf("has more than the limit of %d fields and list items", maxYAMLValues)
	}
	mayHaveAliases := bytes.Contains(data, []byte("&")) && bytes.Contains(data, []byte("*"))
	if (!mayBeLarge && !mayHaveAliases) || json.Valid(data) {
		return nil
	}
	var root yaml.Node
	if yaml.Unmarshal(data, &root) != nil {
		return ErrYAMLSyntax
	}
	// A field is two nodes: its name and its value.
	if left := (yamlBudget{nodes: 2 * maxYAMLValues, bytes: maxYAMLBytes}); !left.spend(&root) {
		return fmt.Errorf("has YAML aliases that take it past the limit of %d MiB, or of %d fields and list items",
			maxYAMLBytes>>20, maxYAMLValues)
	}
	return nil
}

// separators bounds the number of values without parsing: each field and each
// list item needs one of these characters.
func separators(data []byte) (n int) {
	for _, separator := range []string{":", "-", ",", "?", "[", "{"} {
		n += bytes.Count(data, []byte(separator))
	}
	return n
}

// withoutText leaves out the comments, the strings that are quoted on one line, and each dash or colon within a word.
func withoutText(data []byte) []byte {
	const quoted = `"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
	return regexp.MustCompile(`(?m)(?:^|\s)#[^\r\n]*|\B(?:`+quoted+`)|-+[!-~]|\b:+\b`).ReplaceAll(data, nil)
}

type yamlBudget struct{ nodes, bytes int }

// spend reports whether the budget covers node with its aliases expanded.
func (b *yamlBudget) spend(node *yaml.Node) bool {
	b.nodes--
	b.bytes -= len(node.Value)
	if b.nodes < 0 || b.bytes < 0 {
		return false
	}
	if node.Alias != nil {
		return b.spend(node.Alias)
	}
	for _, child := range node.Content {
		if !b.spend(child) {
			return false
		}
	}
	return true
}
