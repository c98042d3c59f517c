package runtime

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Settings are those that a running runtime tells. They are no part of the API, so a field is zero for a runtime that
// does not give it as containerd does.
type Settings struct {
	// Dirs are those in which it keeps its files.
	Dirs         []string
	SandboxImage string
	// CgroupDriver is "systemd" or "cgroupfs", and Programs names what runs a pod that has no runtime class.
	CgroupDriver string
	Programs     []string

	NetworkConfigDir string
	// NetworkVersion is the cniVersion of the last network that is loaded, which is that of pods.
	NetworkVersion string
	// NetworkError says why the last reading of NetworkConfigDir failed.
	NetworkError redact.Text
	// NetworkPrograms are those that the loaded networks run, from one of NetworkProgramDirs.
	NetworkPrograms, NetworkProgramDirs []string
}

// parseSettings reads the entries of a verbose status. One that cannot be parsed tells nothing.
func parseSettings(info func(key string) []byte) Settings {
	var config struct {
		SandboxImage, ContainerdRootDir, StateDir string
		Containerd                                struct {
			DefaultRuntimeName string
			Runtimes           map[string]handler
		}
	}
	_ = json.Unmarshal(info("config"), &config)
	s := Settings{SandboxImage: config.SandboxImage}
	if config.ContainerdRootDir != "" && config.StateDir != "" {
		s.Dirs = []string{config.ContainerdRootDir, path.Dir(config.StateDir)} // StateDir is that of the CRI alone.
	}
	s.addHandler(config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName])
	s.addNetworks(info("cniconfig"))
	if status := string(info("lastCNILoadStatus")); status != "OK" {
		s.NetworkError = redact.Quote(status)
	}
	return s
}

// A handler is one of containerd's ways to run a pod.
type handler struct {
	RuntimeType, RuntimePath string
	Options                  struct {
		SystemdCgroup bool
		BinaryName    string
	}
}

func (s *Settings) addHandler(h handler) {
	if h.RuntimeType != "io.containerd.runc.v2" {
		return
	}
	s.Programs = []string{cmp.Or(h.RuntimePath, "containerd-shim-runc-v2"), cmp.Or(h.Options.BinaryName, "runc")}
	s.CgroupDriver = "cgroupfs"
	if h.Options.SystemdCgroup {
		s.CgroupDriver = "systemd"
	}
}

// standardPlugins run the type of their IPAM as a program. Another plugin may have that type built in.
var standardPlugins = []string{"bridge", "ipvlan", "macvlan", "ptp"}

func (s *Settings) addNetworks(info []byte) {
	var config struct {
		PluginDirs    []string
		PluginConfDir string
		Networks      []struct {
			Config struct {
				CNIVersion string
				Plugins    []struct {
					Network struct {
						Type string
						IPAM struct{ Type string }
					}
				}
			}
		}
	}
	_ = json.Unmarshal(info, &config)
	s.NetworkConfigDir, s.NetworkProgramDirs = config.PluginConfDir, config.PluginDirs
	for _, network := range config.Networks {
		s.NetworkVersion = redact.Quote(network.Config.CNIVersion).String()
		for _, plugin := range network.Config.Plugins {
			programs := []string{plugin.Network.Type}
			if slices.Contains(standardPlugins, plugin.Network.Type) {
				programs = append(programs, plugin.Network.IPAM.Type)
			}
			for _, program := range programs {
				if program != "" && !slices.Contains(s.NetworkPrograms, program) {
					s.NetworkPrograms = append(s.NetworkPrograms, program)
				}
			}
		}
	}
}
