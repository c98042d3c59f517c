package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// maxFiles bounds the files that a configuration imports.
const maxFiles = 64

// ContainerdConfig is the part of containerd's settings that matters here.
type ContainerdConfig struct {
	// File is the main one, which need not exist.
	File string
	// Root and State are the directories in which it keeps its files.
	Root, State string
	// SandboxImage is empty if no file names one. IgnoredImage is one that a file of version 3 names by the old key.
	SandboxImage, IgnoredImage string
	// CRIOff is the line that turns the CRI off, if one does.
	CRIOff *SettingLine
	// Secrets are those in the files, which containerd's errors may repeat.
	Secrets redact.Secrets
}

// SettingLine is the first line of the setting disabled_plugins.
type SettingLine struct {
	File   string
	Number int
	// Whole is set if the line holds all of the setting, and disables nothing but the CRI.
	Whole bool
}

// ConfigSyntaxError is ReadContainerdConfig's error for a file that is not TOML.
type ConfigSyntaxError struct {
	File string
	Line int
}

func (e *ConfigSyntaxError) Error() string {
	return fmt.Sprintf("%s cannot be parsed at line %d", e.File, e.Line)
}

type configFile struct {
	Version         int
	Root, State     string
	Imports         []string
	DisabledPlugins []string `toml:"disabled_plugins"`
	Plugins         struct {
		Old     criTable `toml:"io.containerd.grpc.v1.cri"`
		Images  criTable `toml:"io.containerd.cri.v1.images"`
		Runtime criTable `toml:"io.containerd.cri.v1.runtime"`
	}
}

type criTable struct {
	OldKey string                   `toml:"sandbox_image"`
	Pinned struct{ Sandbox string } `toml:"pinned_images"`
}

// SandboxImageInUse has containerd's own program say which image its files and its defaults come to. It is for version
// 2, which does not tell that in its status. It returns "" if that fails.
func (c ContainerdConfig) SandboxImageInUse(ctx context.Context, program string) string {
	setting := host.ProgramSetting{Env: []string{}}
	output, _ := host.RunProgram(ctx, setting, program, "--config", c.File, "config", "dump")
	var settings configFile
	_ = toml.Unmarshal(output.Stdout, &settings)
	return settings.Plugins.Images.Pinned.Sandbox
}

// ReadContainerdConfig reads the settings of a containerd that has those arguments. Beside an error, it returns only
// File and Secrets.
func ReadContainerdConfig(m host.Machine, args []string) (ContainerdConfig, error) {
	flags := pflag.NewFlagSet("containerd", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	main := flags.StringP("config", "c", "/etc/containerd/config.toml", "")
	root, state := flags.String("root", "", ""), flags.String("state", "", "")
	if err := flags.Parse(args); err != nil {
		return ContainerdConfig{}, errors.New("containerd's flags cannot be parsed")
	}

	c := ContainerdConfig{File: *main, Root: "/var/lib/containerd", State: "/run/containerd"}
	files := []string{c.File}
	for i := 0; i < len(files) && i < maxFiles; i++ {
		imports, err := c.addFile(m, files[i])
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return ContainerdConfig{File: c.File, Secrets: c.Secrets}, err
		}
		files = append(files, slices.DeleteFunc(imports, func(file string) bool { return slices.Contains(files, file) })...)
	}
	c.Root, c.State = cmp.Or(*root, c.Root), cmp.Or(*state, c.State)
	return c, nil
}

// addFile lets one file's settings beat the earlier ones, and returns the files that it imports.
func (c *ContainerdConfig) addFile(m host.Machine, file string) (imports []string, _ error) {
	text, err := m.ReadFile(file)
	if err != nil {
		return nil, err
	}
	c.Secrets.AddFile(text)
	var settings configFile
	text = strings.TrimPrefix(text, "\ufeff")
	if err := toml.Unmarshal([]byte(text), &settings); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return nil, &ConfigSyntaxError{file, line}
		}
		return nil, fmt.Errorf("%s cannot be parsed", file)
	}
	c.Root, c.State = cmp.Or(settings.Root, c.Root), cmp.Or(settings.State, c.State)
	if cri := settings.Plugins; settings.Version >= 3 {
		c.SandboxImage = cmp.Or(cri.Images.Pinned.Sandbox, c.SandboxImage)
		c.IgnoredImage = cmp.Or(cri.Old.OldKey, cri.Images.OldKey, cri.Runtime.OldKey, c.IgnoredImage)
	} else {
		c.SandboxImage = cmp.Or(cri.Images.Pinned.Sandbox, cri.Old.OldKey, c.SandboxImage)
	}
	if slices.ContainsFunc(settings.DisabledPlugins, isCRI) {
		c.CRIOff = findDisabledPlugins(file, text)
	}
	for _, pattern := range settings.Imports {
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(file), pattern)
		}
		imports = append(imports, m.Glob(pattern)...)
	}
	return imports, nil
}

func isCRI(plugin string) bool {
	return plugin == "cri" || plugin == "io.containerd.grpc.v1.cri" || strings.HasPrefix(plugin, "io.containerd.cri.")
}

func findDisabledPlugins(file, text string) *SettingLine {
	lines := strings.Split(text, "\n")
	at := slices.IndexFunc(lines, func(line string) bool {
		key, _, _ := strings.Cut(line, "=")
		return strings.Trim(key, " \t\"'") == "disabled_plugins"
	})
	if at < 0 {
		return nil
	}
	var alone configFile
	_ = toml.Unmarshal([]byte(lines[at]+"\n"), &alone) // The start of a longer list gives no plugin.
	whole := len(alone.DisabledPlugins) == 1 && strings.HasSuffix(strings.TrimSpace(lines[at]), "]")
	return &SettingLine{file, at + 1, whole}
}
