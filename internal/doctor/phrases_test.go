package doctor_test

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

// phrasesIn returns the constants of a file, and the first field of each row of its tables.
func phrasesIn(t *testing.T, path string) (phrases []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, 0)
	fixture.Must(t, err)
	// The constants need none of the file's imports, so the errors about those do not matter.
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	_, _ = (&types.Config{Error: func(error) {}}).Check("", files, []*ast.File{file}, info)
	add := func(e ast.Expr) {
		if value := info.Types[e].Value; value != nil {
			phrases = append(phrases, constant.StringVal(value))
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.ValueSpec:
			add(node.Values[0])
		case *ast.CompositeLit:
			add(node.Elts[0])
		}
	}
	return phrases
}

func TestEachPhraseHasASample(t *testing.T) {
	text, err := os.ReadFile("testdata/samples.txt")
	fixture.Must(t, err)
	samples := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return line == "" || line[0] == '#'
	})
	paths, _ := filepath.Glob("*/phrases.go")
	if len(paths) == 0 {
		t.Fatal("no subject has phrases")
	}
	for _, path := range paths {
		phrases := phrasesIn(t, path)
		if len(phrases) == 0 {
			t.Errorf("%s has no phrase", path)
		}
		for _, phrase := range phrases {
			if !slices.ContainsFunc(samples, regexp.MustCompile(phrase).MatchString) {
				t.Errorf("%s: no sample matches %s", path, phrase)
			}
		}
	}
}
