package auth

import (
	"context"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/kubelet"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Join is what can be seen of an attempt to join a cluster.
type Join struct {
	// Kubeadm is a kubeadm join that still runs, or zero. ServerErr is set if the server that it names does not answer.
	Kubeadm   host.Process
	ServerErr error
	// KubeadmError is the one with which kubeadm has ended under cloud-init, in this boot.
	KubeadmError redact.Text
	// Unit is a distribution's service that should have joined this node, and UnitError its last error.
	Unit      string
	UnitError redact.Text
}

const cloudInitLog = "/var/log/cloud-init-output.log"

// joiningUnits are the services that join a node by themselves.
var joiningUnits = []string{
	"k3s-agent.service", "k3s.service", "rke2-agent.service", "rke2-server.service", "k0sworker.service",
}

// ReadJoin fills in Join, on a node that has never joined.
func (f *Facts) ReadJoin(ctx context.Context) {
	if f.Kubelet.NeverJoined() {
		f.Join = readJoin(ctx)
	}
}

func readJoin(ctx context.Context) Join {
	j := Join{Kubeadm: runningKubeadmJoin()}
	if j.Kubeadm.PID != 0 {
		j.ServerErr = tryServerOfJoin(ctx, j.Kubeadm.PID)
		return j
	}
	if host.Local.Changed(cloudInitLog).After(time.Now().Add(-host.Uptime())) {
		lines, _, _ := host.Local.Tail(cloudInitLog, host.ShortTail)
		j.KubeadmError = redact.Quote(kubeadmsError(lines))
	}
	for _, unit := range joiningUnits {
		u, err := host.Local.Unit(ctx, unit)
		if err != nil {
			break
		}
		if state := u.Get("ActiveState"); state != "" && state != "inactive" {
			lines, _ := host.Local.Journal(ctx, "--unit="+unit)
			j.Unit, j.UnitError = unit, redact.Quote(kubelet.SupervisorError(lines))
			break
		}
	}
	return j
}

// runningKubeadmJoin returns only a process of root's. Nothing of its arguments is kept, since they hold the token.
func runningKubeadmJoin() host.Process {
	for _, pid := range host.Local.PIDs() {
		if host.Local.NameIfHostRoot(pid) == "kubeadm" && slices.Contains(host.Local.Command(pid), "join") {
			process, _ := host.Local.Process(pid)
			return process
		}
	}
	return host.Process{}
}

// tryServerOfJoin goes the way that a running kubeadm join does, without its token. It returns an error only if the
// server is known, and gives no answer at all.
func tryServerOfJoin(ctx context.Context, pid int) error {
	endpoint := endpointOfJoin(host.Local.Command(pid), func(file string) string {
		if !path.IsAbs(file) {
			file = path.Join(host.Local.WorkingDirectory(pid), file)
		}
		text, _ := host.Local.ReadFile(file) // One that cannot be read names no server.
		return text
	})
	if endpoint == "" {
		return nil
	}
	// A machine that has not joined has no CA, and nothing of the answer is used.
	config := &rest.Config{Host: "https://" + endpoint, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	client, err := kube.NewClient(credential.WithProxyOf(config, host.Local.Environment(pid)))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, check.AnswerTime)
	defer cancel()
	if err := client.Ping(ctx); kube.KindOf(err) == kube.Unreachable {
		return err
	}
	return nil
}

// endpointOfJoin returns the HOST:PORT on a join's command line, or else in its configuration file, or "".
func endpointOfJoin(command []string, readFile func(string) string) string {
	flags := pflag.NewFlagSet("kubeadm", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	file := flags.String("config", "", "")
	_ = flags.Parse(command) // kubeadm has taken these.

	candidates := slices.Clone(command)
	documents := yaml.NewYAMLOrJSONDecoder(strings.NewReader(readFile(*file)), 4096)
	for {
		var config struct {
			Discovery struct {
				BootstrapToken struct{ APIServerEndpoint string }
			}
		}
		if documents.Decode(&config) != nil {
			break
		}
		candidates = append(candidates, config.Discovery.BootstrapToken.APIServerEndpoint)
	}
	isEndpoint := regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}$`).MatchString
	if i := slices.IndexFunc(candidates, isEndpoint); i >= 0 {
		return candidates[i]
	}
	return ""
}

// kubeadmsError returns the last error of a join in cloud-init's output, from its last run alone. kubeadm lists the
// preflight checks that failed after that error up to 1.33, and before it from 1.34.
func kubeadmsError(lines []string) string {
	failed := regexp.MustCompile(`^(error: )?error execution phase |\b(bootstrapToken\.token|discovery)\b.*Invalid`)
	var found, checks string
	for _, line := range lines {
		switch {
		case strings.HasPrefix(line, "Cloud-init v.") && strings.Contains(line, " running "):
			found, checks = "", ""
		case strings.HasPrefix(line, "[preflight] Running pre-flight checks"):
			found, checks = "", ""
		case failed.MatchString(line):
			found = strings.TrimPrefix(line, "error: ")
		case strings.HasPrefix(line, "\t[ERROR "):
			checks += " " + strings.TrimSpace(line)
		}
	}
	if !strings.Contains(found, "preflight") {
		return found
	}
	return found + checks
}
