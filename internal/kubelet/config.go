package kubelet

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/yamllimit"
)

// Config is the part of a kubelet's configuration that matters here.
type Config struct {
	// Known is false if a file could not be read. The rest is then zero.
	Known                                  bool
	RotateCertificates, ServerTLSBootstrap bool

	runtime string // its endpoint
}

// config reads the files as they are now: the main one, then the drop-ins, and then
// the flags, each of which beats those before it.
func (m machine) config(flags Flags) Config {
	var merged struct {
		RotateCertificates       bool   `json:"rotateCertificates"`
		ServerTLSBootstrap       bool   `json:"serverTLSBootstrap"`
		ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint"`
		TLSCertFile              string `json:"tlsCertFile"`
	}
	if flags.Kubeconfig == "" {
		return Config{}
	}
	if flags.config != "" && m.read(string(flags.config)) == "" {
		return Config{}
	}
	for _, file := range m.configFiles(flags) {
		text := []byte(m.read(file))
		if yamllimit.Check(text) != nil || yaml.Unmarshal(text, &merged) != nil {
			return Config{}
		}
	}
	// A kubelet that is given a serving certificate needs none from the cluster.
	given := cmp.Or(flags.tlsCertFile, merged.TLSCertFile) != ""
	return Config{
		Known:              true,
		RotateCertificates: flagOr(flags.rotateCertificates, merged.RotateCertificates),
		ServerTLSBootstrap: flagOr(flags.rotateServerCertificates, merged.ServerTLSBootstrap) && !given,
		runtime:            cmp.Or(flags.runtimeEndpoint, merged.ContainerRuntimeEndpoint),
	}
}

func (m machine) configFiles(flags Flags) (files []string) {
	if flags.config != "" {
		files = append(files, string(flags.config))
	}
	if flags.configDir != "" {
		_ = fs.WalkDir(os.DirFS(m.path(string(flags.configDir))), ".", func(name string, _ fs.DirEntry, _ error) error {
			if strings.HasSuffix(name, ".conf") {
				files = append(files, filepath.Join(string(flags.configDir), name))
			}
			return nil
		})
	}
	return files
}

func flagOr(flag string, configured bool) bool {
	if value, err := strconv.ParseBool(flag); err == nil {
		return value
	}
	return configured
}
