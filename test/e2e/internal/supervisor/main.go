//go:build e2e

// Command supervisor stands in for k0s, RKE2 or k3s, by the name under which it is run. It runs the real containerd and
// the real kubelet at that distribution's paths, writes their configuration anew at each start, and logs as it does.
//
//	k0s KUBELET KUBELET-CONFIG CONTAINERD-CONFIG [--kubelet-extra-args=FLAGS]
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"sigs.k8s.io/yaml"
)

const respawnTime = 5 * time.Second

func main() {
	log.SetFlags(0)
	name, kubelet := filepath.Base(os.Args[0]), os.Args[1]
	kubeletConfig, runtimeConfig := read(os.Args[2]), read(os.Args[3])
	if name == "k0s" {
		extra := strings.TrimPrefix(strings.Join(os.Args[4:], " "), "--kubelet-extra-args=")
		runK0s(kubelet, kubeletConfig, runtimeConfig, strings.Fields(extra))
	} else {
		runRancher(name, kubelet, kubeletConfig, runtimeConfig)
	}
}

func runK0s(kubelet, kubeletConfig, runtimeConfig string, extraArgs []string) {
	const socket, config = "/run/k0s/containerd.sock", "/run/k0s/kubelet/config.yaml"
	write(config, withSocket(kubeletConfig, socket))
	write("/etc/k0s/containerd.toml", `imports = ["/etc/k0s/containerd.d/*.toml"]`+"\n"+runtimeConfig)
	supervise := func(component, program string, args ...string) {
		for ; ; time.Sleep(respawnTime) {
			err := run(func(line string) { say("info", line, "component="+component, "stream=stderr") }, program, args...)
			say("warning", "Failed to wait for process", "component="+component, fmt.Sprintf("error=%q", fmt.Sprint(err)))
			say("info", "respawning in 5s", "component="+component)
		}
	}
	go supervise("containerd", "containerd", "--root=/var/lib/k0s/containerd", "--state=/run/k0s/containerd",
		"--address="+socket, "--config=/etc/k0s/containerd.toml")
	awaitSocket(socket)
	supervise("kubelet", kubelet, append(extraArgs, "--config="+config, "--kubeconfig=/var/lib/k0s/kubelet.conf",
		"--root-dir=/var/lib/k0s/kubelet", "--cert-dir=/var/lib/k0s/kubelet/pki")...)
}

func runRancher(name, kubelet, kubeletConfig, runtimeConfig string) {
	const socket = "/run/k3s/containerd/containerd.sock"
	agent := "/var/lib/rancher/" + name + "/agent"
	if template, err := os.ReadFile(agent + "/etc/containerd/config-v3.toml.tmpl"); err == nil {
		runtimeConfig = strings.Replace(string(template), `{{ template "base" . }}`, runtimeConfig, 1)
	}
	write(agent+"/etc/containerd/config.toml", runtimeConfig)
	kubeletConfig = strings.Replace(kubeletConfig, "rotateCertificates: true\n", "", 1)
	write(agent+"/etc/kubelet.conf.d/00-"+name+"-defaults.conf", withSocket(kubeletConfig, socket))
	go func() {
		err := run(appendTo(agent+"/containerd/containerd.log"), "containerd", "-c", agent+"/etc/containerd/config.toml",
			"-a", socket, "--state", "/run/k3s/containerd", "--root", agent+"/containerd")
		say("error", fmt.Sprint("containerd exited: ", err))
		os.Exit(1)
	}()
	awaitSocket(socket)

	var settings struct {
		KubeletArg []string `json:"kubelet-arg"`
	}
	text, _ := os.ReadFile("/etc/rancher/" + name + "/config.yaml")
	must(yaml.Unmarshal(text, &settings))
	args := []string{"--config-dir=" + agent + "/etc/kubelet.conf.d", "--kubeconfig=" + agent + "/kubelet.kubeconfig"}
	for _, arg := range settings.KubeletArg {
		args = append(args, "--"+arg)
	}
	say("info", "Running kubelet "+strings.Join(args, " "))
	if name == "k3s" {
		runInside(kubelet, args)
	}
	for toFile := appendTo(agent + "/logs/kubelet.log"); ; time.Sleep(respawnTime) {
		say("error", fmt.Sprint("Kubelet exited: ", run(toFile, kubelet, args...)))
	}
}

// runInside leaves no process that is named kubelet, logs the kubelet's lines as its own, and ends with it.
func runInside(kubelet string, args []string) {
	const hidden = "/run/k3s/embedded"
	_ = os.Remove(hidden)
	must(os.Symlink(kubelet, hidden))
	failed := regexp.MustCompile(`"command failed" err="(.*)"$`)
	var why string
	err := run(func(line string) {
		if match := failed.FindStringSubmatch(line); match != nil {
			why = match[1]
		} else {
			log.Print(line)
		}
	}, hidden, args...)
	if why == "" {
		why = fmt.Sprint(err)
	}
	say("error", "kubelet exited: "+why)
	os.Exit(1)
}

// run passes on each line of a program, which ends when this process does.
func run(take func(line string), program string, args ...string) error {
	reader, writer := io.Pipe()
	cmd := exec.Command(program, args...) //nolint:noctx // It runs until it fails.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = writer, writer, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Run()
		_ = writer.Close()
	}()
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		take(lines.Text())
	}
	return <-exited
}

// say logs as logrus does.
func say(level, message string, fields ...string) {
	start := fmt.Sprintf("time=%q level=%s msg=%q", time.Now().Format(time.DateTime), level, message)
	log.Print(strings.Join(append([]string{start}, fields...), " "))
}

func appendTo(path string) func(line string) {
	must(os.MkdirAll(filepath.Dir(path), 0o700))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(err)
	return func(line string) { _, _ = fmt.Fprintln(file, line) }
}

func awaitSocket(socket string) {
	for exec.Command("ctr", "-a", socket, "--connect-timeout=1s", "version").Run() != nil { //nolint:noctx // It ends.
		say("info", "Waiting for containerd startup: connection refused")
		time.Sleep(time.Second)
	}
}

func withSocket(kubeletConfig, socket string) string {
	return strings.Replace(kubeletConfig, "/run/containerd/containerd.sock", socket, 1)
}

func read(path string) string {
	text, err := os.ReadFile(path)
	must(err)
	return string(text)
}

func write(path, text string) {
	must(os.MkdirAll(filepath.Dir(path), 0o700))
	must(os.WriteFile(path, []byte(text), 0o600))
}

func must(err error) {
	if err != nil {
		log.Fatal("Error: ", err)
	}
}
