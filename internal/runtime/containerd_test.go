package runtime

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

func TestReadConfig(t *testing.T) {
	const main = "/etc/containerd/config.toml"
	for name, tc := range map[string]struct {
		args, want string
		files      map[string]string
	}{
		"no file": {want: "/var/lib/containerd /run/containerd <nil> <nil>"},
		"flags beat the file that they name": {
			args: "--log-level debug -c /c.toml --state=/s", files: map[string]string{"/c.toml": "root='/r'\nstate='/x'"},
			want: "/r /s <nil> <nil>",
		},
		"a plugin's root is not containerd's": {
			files: map[string]string{main: "[plugins.x]\nroot = '/x'"}, want: "/var/lib/containerd ",
		},
		"imports in a circle": {
			files: map[string]string{
				main:                          "imports = ['d/*.toml']\nroot = '/first'",
				"/etc/containerd/d/more.toml": "imports = ['" + main + "']\nroot = '/last'\ndisabled_plugins = ['cri']",
			},
			want: "/last /run/containerd &{/etc/containerd/d/more.toml 3 true}",
		},
		"Windows' line ends, and a comment": {
			files: map[string]string{main: "\ufeff#disabled_plugins = []\r\ndisabled_plugins=[\"cri\"]\r\n"},
			want:  " 2 true}",
		},
		"other plugins too":  {files: map[string]string{main: "disabled_plugins = ['zfs', 'cri']"}, want: "false}"},
		"a list of 3 lines":  {files: map[string]string{main: "disabled_plugins = [\n'cri',\n]"}, want: " 1 false}"},
		"only other plugins": {files: map[string]string{main: "disabled_plugins = ['zfs']"}, want: "<nil> <nil>"},
		"not TOML":           {files: map[string]string{main: "version = 2\n[oops\n"}, want: "cannot be parsed at line 2"},
	} {
		m := host.Machine{Root: t.TempDir()}
		for file, text := range tc.files {
			_ = os.MkdirAll(filepath.Dir(m.Path(file)), 0o755)
			if err := os.WriteFile(m.Path(file), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		c, err := ReadContainerdConfig(m, strings.Fields(tc.args))
		if got := fmt.Sprintln(c.Root, c.State, c.CRIOff, err); !strings.Contains(got, tc.want) {
			t.Errorf("%s: want %q in %q", name, tc.want, got)
		}
	}
}
