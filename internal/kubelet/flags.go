package kubelet

import (
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubelet-ready/kubelet-ready/internal/distro"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// Flags is the part of a kubelet's command line that matters here. Paths are
// absolute, and empty if the kubelet has none.
type Flags struct {
	Kubeconfig, Bootstrap, CertDir host.Path
	// HostnameOverride is in lower case, as the kubelet takes it.
	HostnameOverride string

	// ConfigFile is the main one. RootDir is where the kubelet keeps the files of its pods.
	ConfigFile, RootDir host.Path
	// NodeIP may hold two addresses, with a comma between them.
	NodeIP, CloudProvider string
	// RuntimeEndpoint beats that of the configuration files, unless it is empty.
	RuntimeEndpoint string

	// isGuess is set if these are a supervisor's usual flags, to which a user may have added.
	isGuess   bool
	configDir host.Path
	// These beat the configuration files, unless they are empty.
	clientCAFile, tlsCertFile, podManifestPath   host.Path
	cgroupDriver, resolvConf, address            string
	rotateCertificates, rotateServerCertificates string
	cgroupsPerQOS, server, debuggingHandlers     string
}

// LackKubeconfig reports whether the flags could be seen, and name no kubeconfig.
func (f Flags) LackKubeconfig() bool { return f != Flags{} && f.Kubeconfig == "" }

// parseFlags reads arguments with the kubelet's own flag library. Relative paths
// start from dir. It fails where the kubelet would not run with these arguments.
func parseFlags(args []string, dir func() string) (_ Flags, ok bool) {
	set := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	pathFlag := func(target *host.Path, name string) {
		set.Func(name, "", func(value string) error {
			*target = absolute(value, dir)
			return nil
		})
	}
	boolFlag := func(target *string, name string) {
		set.StringVar(target, name, "", "")
		set.Lookup(name).NoOptDefVal = "true"
	}
	f := Flags{CertDir: distro.CertDir, RootDir: distro.CertDir.Dir()}
	pathFlag(&f.Kubeconfig, "kubeconfig")
	pathFlag(&f.Bootstrap, "bootstrap-kubeconfig")
	pathFlag(&f.CertDir, "cert-dir")
	pathFlag(&f.ConfigFile, "config")
	pathFlag(&f.RootDir, "root-dir")
	pathFlag(&f.clientCAFile, "client-ca-file")
	pathFlag(&f.tlsCertFile, "tls-cert-file")
	pathFlag(&f.podManifestPath, "pod-manifest-path")
	pathFlag(&f.configDir, "config-dir")
	set.StringVar(&f.CloudProvider, "cloud-provider", "", "")
	set.StringVar(&f.resolvConf, "resolv-conf", "", "")
	set.StringVar(&f.address, "address", "", "")
	set.StringVar(&f.NodeIP, "node-ip", "", "")
	set.StringVar(&f.cgroupDriver, "cgroup-driver", "", "")
	set.StringVar(&f.RuntimeEndpoint, "container-runtime-endpoint", "", "")
	boolFlag(&f.rotateCertificates, "rotate-certificates")
	boolFlag(&f.rotateServerCertificates, "rotate-server-certificates")
	boolFlag(&f.cgroupsPerQOS, "cgroups-per-qos")
	boolFlag(&f.server, "enable-server")
	boolFlag(&f.debuggingHandlers, "enable-debugging-handlers")
	name := set.String("hostname-override", "", "")
	err := set.Parse(args)
	f.HostnameOverride = strings.ToLower(strings.TrimSpace(*name))
	return f, err == nil
}

// holdVariable reports whether a value still has a variable in it, and so is not the one that the kubelet gets.
func (f Flags) holdVariable() bool {
	return regexp.MustCompile(`\$\{?[A-Za-z_]`).MatchString(fmt.Sprint(f))
}

func absolute(name string, dir func() string) host.Path {
	switch {
	case name == "":
		return ""
	case path.IsAbs(name):
		return host.Path(path.Clean(name))
	}
	return host.Path(dir()).Join(name)
}
