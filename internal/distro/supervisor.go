package distro

// A Supervisor is a distribution's own service. It runs the kubelet and containerd, and writes their configuration anew
// at each start. Its paths are those below the default data directory.
type Supervisor struct {
	// Units are the systemd services, of which a node uses one.
	Units            []string
	Kubelet, Runtime Child
	// HoldsKubelet is set if the kubelet runs inside the service's main process, which ends with it.
	HoldsKubelet bool
	// Socket is where its own containerd listens.
	Socket string
	// KubeletConfig is a file that it writes for the kubelet. Kubelet.Args hold only where that exists.
	KubeletConfig string
	// KubeletFlags says where a user changes the kubelet's flags.
	KubeletFlags string
}

// A Child is a program that a Supervisor runs.
type Child struct {
	// Args are its usual ones, for when no process shows them.
	Args []string
	// Settings says where a user changes its configuration.
	Settings string
	// LogFile is empty if the program's lines are in the supervisor's journal.
	LogFile string

	// These are patterns for the lines of that journal, and each may be empty. Started has the program's arguments as its
	// group. Quoted has one of the program's own lines as its group, as a string of Go.
	Started, Exited, Quoted string
}

// logrusLine is how each of a supervisor's own lines begins.
const logrusLine = `^time="[^"]*" level=\w+ msg=`

func k0s() *Supervisor {
	child := func(name, settings string, args ...string) Child {
		return Child{
			Args: args, Settings: settings,
			Exited: logrusLine + `"respawning in [^"]*" component=` + name + `$`,
			// A later chunk of a long line begins with any text, so it could pass for a line of its own.
			Quoted: logrusLine + `("(?:[^"\\]|\\.)*") (?:chunk=1 )?component=` + name + ` stream=`,
		}
	}
	const config = "/run/k0s/kubelet/config.yaml"
	return &Supervisor{
		Units: []string{"k0sworker.service", "k0scontroller.service"},
		Kubelet: child("kubelet", "this node's worker profile, in k0s's cluster configuration",
			"--config="+config, "--root-dir=/var/lib/k0s/kubelet"),
		Runtime: child("containerd", "a file in /etc/k0s/containerd.d",
			"--config=/etc/k0s/containerd.toml", "--root=/var/lib/k0s/containerd", "--state=/run/k0s/containerd"),
		Socket:        "/run/k0s/containerd.sock",
		KubeletConfig: config,
		KubeletFlags:  "--kubelet-extra-args in k0s's unit",
	}
}

func k3s() *Supervisor {
	s := rancher("k3s", "k3s-agent.service", "k3s.service")
	s.HoldsKubelet = true
	return s
}

func rke2() *Supervisor {
	s := rancher("rke2", "rke2-agent.service", "rke2-server.service")
	s.Kubelet.LogFile, s.Kubelet.Exited = "/var/lib/rancher/rke2/agent/logs/kubelet.log", logrusLine+`"Kubelet exited`
	return s
}

// rancher returns what RKE2 shares with k3s, which it is built on.
func rancher(name string, units ...string) *Supervisor {
	agent, kubeletArg := "/var/lib/rancher/"+name+"/agent", "the kubelet-arg of /etc/rancher/"+name+"/config.yaml"
	return &Supervisor{
		Units: units,
		Kubelet: Child{
			Args:     []string{"--config-dir=" + agent + "/etc/kubelet.conf.d"},
			Settings: kubeletArg,
			Started:  logrusLine + `"Running kubelet (.*)"$`,
		},
		Runtime: Child{
			Args:     []string{"--config=" + agent + "/etc/containerd/config.toml", "--root=" + agent + "/containerd"},
			Settings: "config-v3.toml.tmpl or config.toml.tmpl in " + agent + "/etc/containerd",
			LogFile:  agent + "/containerd/containerd.log",
		},
		Socket:        "/run/k3s/containerd/containerd.sock",
		KubeletConfig: agent + "/etc/kubelet.conf.d/00-" + name + "-defaults.conf",
		KubeletFlags:  kubeletArg,
	}
}

// Log returns a command that shows the program's log, where that unit runs it.
func (c Child) Log(unit string) string {
	if c.LogFile != "" {
		return "tail -n 50 " + c.LogFile
	}
	return UnitLog(unit)
}
