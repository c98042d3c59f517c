package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	exactjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/yamllimit"
)

// Config is the part of a kubelet's configuration that matters here.
type Config struct {
	RotateCertificates, ServerTLSBootstrap bool
	// RuntimeSocket is the path of the container runtime's socket, if the configuration names one.
	RuntimeSocket string
}

type configFile struct {
	RotateCertificates       bool   `json:"rotateCertificates"`
	ServerTLSBootstrap       bool   `json:"serverTLSBootstrap"`
	ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint"`
	TLSCertFile              string `json:"tlsCertFile"`
}

// read sets the fields that a file has. The kubelet ignores a key in another case in its main file, and takes it in a
// drop-in.
func (c *configFile) read(data []byte, isMain bool) error {
	if err := yamllimit.Check(data); err != nil {
		return err
	}
	if !isMain {
		return yaml.Unmarshal(data, c)
	}
	asJSON, err := yaml.YAMLToJSON(data)
	if err != nil {
		return err
	}
	return exactjson.Unmarshal(asJSON, c)
}

// ReadConfig reads the files as they are now: the main one, then the drop-ins, and then the flags. Each beats those
// before it. If only a drop-in cannot be read, it returns the rest of the configuration beside that error.
func (f Flags) ReadConfig(m host.Machine) (*Config, error) {
	var merged configFile
	if f.Kubeconfig == "" {
		return nil, errors.New("its flags are hidden")
	}
	var unreadDropIn error
	for _, file := range f.configFiles(m) {
		text, err := m.ReadFile(file)
		switch isMain := file == string(f.config); {
		case err != nil && isMain:
			return nil, err
		case err != nil:
			unreadDropIn = err
		case text == "" && isMain:
			return nil, fmt.Errorf("%s is empty", file)
		case merged.read([]byte(text), isMain) != nil:
			return nil, fmt.Errorf("%s cannot be parsed", file)
		}
	}
	// A kubelet that is given a serving certificate needs none from the cluster.
	given := cmp.Or(f.tlsCertFile, merged.TLSCertFile) != ""
	c := &Config{
		RotateCertificates: flagOr(f.rotateCertificates, merged.RotateCertificates),
		ServerTLSBootstrap: flagOr(f.rotateServerCertificates, merged.ServerTLSBootstrap) && !given,
	}
	endpoint := cmp.Or(f.runtimeEndpoint, merged.ContainerRuntimeEndpoint)
	if socket := strings.TrimPrefix(endpoint, "unix://"); filepath.IsAbs(socket) {
		c.RuntimeSocket = socket
	}
	return c, unreadDropIn
}

func (f Flags) configFiles(m host.Machine) (files []string) {
	if f.config != "" {
		files = append(files, string(f.config))
	}
	if dir := string(f.configDir); dir != "" {
		_ = fs.WalkDir(os.DirFS(m.Path(dir)), ".", func(name string, entry fs.DirEntry, _ error) error {
			if strings.HasSuffix(name, ".conf") && !entry.IsDir() {
				files = append(files, filepath.Join(dir, name))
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
