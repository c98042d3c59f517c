package cli

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// A speller writes YAML in many ways that mean the same.
type speller struct {
	*rand.Rand
	// anchors has the name of each value that has been given one.
	anchors map[string]string
}

// spellKubeconfig returns the node's kubeconfig in a random spelling, among other users and clusters.
func spellKubeconfig(random *rand.Rand, n *fixture.Node) []byte {
	s, encode := speller{random, map[string]string{}}, base64.StdEncoding.EncodeToString
	other := n.Good()
	user := [][2]string{
		{"client-certificate", n.User.ClientCertificate},
		{"client-key", n.User.ClientKey},
		{"client-certificate-data", encode(n.User.ClientCertificateData)},
		{"client-key-data", encode(n.User.ClientKeyData)},
	}
	otherUser := [][2]string{{"client-certificate-data", encode(other.Cert)}, {"client-key-data", encode(other.Key)}}
	cluster := [][2]string{
		{"server", n.Server.Server},
		{"certificate-authority", n.Server.CertificateAuthority},
		{"certificate-authority-data", encode(n.Server.CertificateAuthorityData)},
	}
	text := "# client-certificate: /in/a/comment\napiVersion: v1\nkind: Config\ncurrent-context: own\n" +
		s.list("cluster", cluster, cluster) +
		s.list("user", user, [][][2]string{user, otherUser}[s.IntN(2)]) +
		"contexts:\n- {name: own, context: {cluster: own, user: own}}\n"

	switch s.IntN(5) {
	case 0:
		if asJSON, err := yaml.YAMLToJSON([]byte(text)); err == nil {
			return asJSON
		}
	case 1:
		text = strings.ReplaceAll(text, "\n", "\r\n")
	case 2:
		text = "\uFEFF---\n" + text
	}
	return []byte(text)
}

// list returns the entry named own, and perhaps others before and after it.
func (s speller) list(kind string, own, other [][2]string) string {
	var before, after string
	if s.IntN(2) == 0 {
		before = s.entry(kind, "before", other)
	}
	middle := s.entry(kind, "own", own)
	if s.IntN(2) == 0 {
		after = s.entry(kind, "after", other)
	}
	return kind + "s:\n" + before + middle + after
}

func (s speller) entry(kind, name string, fields [][2]string) string {
	flow := s.IntN(4) == 0
	var spelt []string
	for _, i := range s.Perm(len(fields)) {
		if key, value := fields[i][0], fields[i][1]; value != "" {
			spelt = append(spelt, key+":"+s.value(value, flow))
		}
	}
	if flow {
		return fmt.Sprintf("- {name: %s, %s: {%s}}\n", name, kind, strings.Join(spelt, ", "))
	}
	return fmt.Sprintf("- name: %s\n  %s:\n    %s\n", name, kind, strings.Join(spelt, "\n    "))
}

// value returns what follows the colon of a key.
func (s speller) value(value string, flow bool) string {
	if name, ok := s.anchors[value]; ok {
		return " *" + name
	}
	const nextLine = "\n      "
	quoted := strconv.Quote(value)
	forms := []string{" " + quoted, "\t" + quoted, " '" + strings.ReplaceAll(value, "'", "''") + "'"}
	if !flow {
		forms = append(forms, " >-"+nextLine+value, " |-"+nextLine+value, nextLine+quoted, " "+quoted+" # a comment")
	}
	if !flow && !strings.Contains(value, " ") {
		forms = append(forms, " "+value)
	}
	form := forms[s.IntN(len(forms))]
	if s.IntN(3) == 0 {
		s.anchors[value] = fmt.Sprint("a", len(s.anchors))
		return " &" + s.anchors[value] + form
	}
	return form
}
