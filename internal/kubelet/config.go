package kubelet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	exactjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// DefaultRuntimeSocket is where a kubelet of 1.27 or later looks for the container runtime, unless it is told.
const DefaultRuntimeSocket = "/run/containerd/containerd.sock"

// ReadConfig's error holds one of these if a script hides the flags, if the main file has no content, or if any file
// cannot be parsed.
var (
	ErrFlagsHidden = errors.New("its flags are hidden")
	ErrEmptyConfig = errors.New("is empty")
	ErrBadConfig   = errors.New("cannot be parsed")
)

// Config is the part of a kubelet's configuration that matters here.
type Config struct {
	RotateCertificates, ServerTLSBootstrap bool
	// RuntimeEndpoint is empty if the configuration names none.
	RuntimeEndpoint string
	// CgroupDriver is empty if the kubelet makes no cgroups for pods.
	CgroupDriver                         string
	ClientCAFile, PodLogsDir, ResolvConf string
	// StaticPodPath and TLSCertFile are empty if the kubelet has none.
	StaticPodPath, TLSCertFile string
	// Address is the one at which the kubelet listens, if the configuration names one.
	Address string
	// ServerOff names the setting that keeps the kubelet from serving logs, if one does.
	ServerOff string
	// EvictionHard holds the thresholds that are set, by the names of their signals.
	EvictionHard map[string]string
	// Secrets are those in the files, which the kubelet's errors may repeat.
	Secrets redact.Secrets
	// Changed is when one of the files was last written.
	Changed time.Time
	// GeneratedFrom says where a user changes a setting, if something writes the files anew at each start.
	GeneratedFrom string

	// flags and files hold where a setting gets its value, by its name in lower case. The file of "" is the main one.
	flags, files map[string]string
}

// File says where a setting's value comes from: the last file that has it, or else the main one.
func (c *Config) File(setting string) string {
	return cmp.Or(c.GeneratedFrom, c.files[strings.ToLower(setting)], c.files[""])
}

// Place names a setting where a change of it takes effect: as a flag, if one is given, and otherwise in its file.
func (c *Config) Place(setting string) string {
	if flag := c.flags[strings.ToLower(setting)]; flag != "" {
		return "the kubelet's flag " + flag
	}
	return setting + " in " + cmp.Or(c.File(setting), "the kubelet's configuration")
}

// RuntimeSocket returns the path of the container runtime's socket, or "" if the endpoint is of another kind.
func (c *Config) RuntimeSocket() string {
	socket := strings.TrimPrefix(cmp.Or(c.RuntimeEndpoint, DefaultRuntimeSocket), "unix://")
	if !filepath.IsAbs(socket) {
		return ""
	}
	return socket
}

type configFile struct {
	RotateCertificates       bool              `json:"rotateCertificates"`
	ServerTLSBootstrap       bool              `json:"serverTLSBootstrap"`
	ContainerRuntimeEndpoint string            `json:"containerRuntimeEndpoint"`
	TLSCertFile              string            `json:"tlsCertFile"`
	StaticPodPath            string            `json:"staticPodPath"`
	CgroupDriver             string            `json:"cgroupDriver"`
	CgroupsPerQOS            bool              `json:"cgroupsPerQOS"`
	EnableServer             bool              `json:"enableServer"`
	EnableDebuggingHandlers  bool              `json:"enableDebuggingHandlers"`
	Address                  string            `json:"address"`
	PodLogsDir               string            `json:"podLogsDir"`
	ResolvConf               string            `json:"resolvConf"`
	EvictionHard             map[string]string `json:"evictionHard"`
	Authentication           struct {
		X509 struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`

	// setBy holds the file that last set each top-level setting, by that setting's name in lower case.
	setBy map[string]string
}

// read sets the fields that a file has. The kubelet ignores a key in another case in its main file, and takes it in a
// drop-in.
func (c *configFile) read(file string, data []byte, isMain bool) error {
	if err := kube.CheckYAMLSize(data); err != nil {
		return err
	}
	asJSON, err := yaml.ToJSON(data)
	if err != nil {
		return err
	}
	var settings map[string]json.RawMessage
	_ = json.Unmarshal(asJSON, &settings) // A document that is no mapping fails below.
	for setting := range settings {
		c.setBy[strings.ToLower(setting)] = file
	}
	if isMain {
		return exactjson.Unmarshal(asJSON, c)
	}
	return json.Unmarshal(asJSON, c)
}

// ReadConfig reads the files as they are now: the main one, then the drop-ins, and then the flags. Each beats those
// before it. If only a drop-in cannot be read, it returns the rest of the configuration beside that error.
func (f Flags) ReadConfig(m host.Machine) (*Config, error) {
	if f.Kubeconfig == "" {
		return nil, ErrFlagsHidden
	}
	merged := configFile{
		CgroupsPerQOS: true, EnableServer: true, EnableDebuggingHandlers: true, ResolvConf: "/etc/resolv.conf",
		setBy: map[string]string{"": string(f.ConfigFile)},
	}
	var changed time.Time
	var secrets redact.Secrets
	names, unreadDropIn := f.configFiles(m)
	for _, file := range names {
		text, err := m.ReadFile(file)
		switch isMain := file == string(f.ConfigFile); {
		case err != nil && isMain:
			return nil, err
		case err != nil:
			unreadDropIn = err
		case text == "" && isMain:
			return nil, fmt.Errorf("%s %w", file, ErrEmptyConfig)
		default:
			if err := merged.read(file, []byte(text), isMain); err != nil {
				return nil, fmt.Errorf("%s %w%s", file, ErrBadConfig, kube.ParseErrorPlace([]byte(text), err))
			}
		}
		secrets.AddFile(text)
		if written := m.Changed(file); written.After(changed) {
			changed = written
		}
	}
	c := f.override(merged)
	c.Changed, c.Secrets, c.files = changed, secrets, merged.setBy
	return c, unreadDropIn
}

// override returns the configuration that the flags make of the files' settings.
func (f Flags) override(files configFile) *Config {
	pathOr := func(flag host.Path, configured string) string {
		return string(cmp.Or(flag, absolute(configured, func() string { return string(f.ConfigFile.Dir()) })))
	}
	// A kubelet that is given a serving certificate needs none from the cluster.
	tlsCertFile := pathOr(f.tlsCertFile, files.TLSCertFile)
	c := &Config{
		RotateCertificates: flagOr(f.rotateCertificates, files.RotateCertificates),
		ServerTLSBootstrap: flagOr(f.rotateServerCertificates, files.ServerTLSBootstrap) && tlsCertFile == "",
		RuntimeEndpoint:    cmp.Or(f.RuntimeEndpoint, files.ContainerRuntimeEndpoint),
		ClientCAFile:       pathOr(f.clientCAFile, files.Authentication.X509.ClientCAFile),
		StaticPodPath:      pathOr(f.podManifestPath, files.StaticPodPath),
		TLSCertFile:        tlsCertFile,
		Address:            cmp.Or(f.address, files.Address),
		PodLogsDir:         cmp.Or(files.PodLogsDir, "/var/log/pods"),
		ResolvConf:         cmp.Or(f.resolvConf, files.ResolvConf),
		flags:              map[string]string{},
		EvictionHard:       files.EvictionHard,
	}
	for flag, value := range map[string]string{
		"--address": f.address, "--cgroup-driver": f.cgroupDriver, "--resolv-conf": f.resolvConf,
		"--enable-server": f.server, "--enable-debugging-handlers": f.debuggingHandlers,
	} {
		if value != "" {
			c.flags[strings.ReplaceAll(flag, "-", "")] = flag
		}
	}
	if f.podManifestPath != "" {
		c.flags["staticpodpath"] = "--pod-manifest-path"
	}
	if flagOr(f.cgroupsPerQOS, files.CgroupsPerQOS) {
		c.CgroupDriver = cmp.Or(f.cgroupDriver, files.CgroupDriver, "cgroupfs")
	}
	switch {
	case !flagOr(f.server, files.EnableServer):
		c.ServerOff = "enableServer"
	case !flagOr(f.debuggingHandlers, files.EnableDebuggingHandlers):
		c.ServerOff = "enableDebuggingHandlers"
	}
	return c
}

// configFiles returns the main file and the drop-ins, as far as those can be listed.
func (f Flags) configFiles(m host.Machine) (files []string, _ error) {
	if f.ConfigFile != "" {
		files = append(files, string(f.ConfigFile))
	}
	if f.configDir == "" {
		return files, nil
	}
	defer host.Track(f.configDir)()
	err := fs.WalkDir(m.FS(), string(f.configDir[1:]), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(name, ".conf") && !entry.IsDir() {
			files = append(files, "/"+name)
		}
		return err
	})
	return files, err
}

func flagOr(flag string, configured bool) bool {
	if value, err := strconv.ParseBool(flag); err == nil {
		return value
	}
	return configured
}
