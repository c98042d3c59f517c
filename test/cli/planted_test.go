package cli

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
)

var (
	plantSeed  = flag.Uint64("plant-seed", 1, "the seed of the test of planted secrets")
	breakCount = flag.Int("breaks", 1, "in how many of its ways that test breaks each line")
)

// A line is one of a file, taken apart at the start of its value.
type line struct{ key, value string }

func splitLine(text string) line {
	key := regexp.MustCompile(`^[\s-]*[\w.-]+(: | = |=)|^\s*(- )?`).FindString(text)
	return line{key, text[len(key):]}
}

// breakages return what takes the place of a line. Some of them add a secret.
var breakages = map[string]func(line) string{
	"lost":      func(line) string { return "" },
	"twice":     func(l line) string { return l.key + l.value + "\n" + l.key + l.value },
	"tab":       func(l line) string { return "\t" + l.key + l.value },
	"no dashes": func(l line) string { return strings.ReplaceAll(l.key+l.value, "--", "") },
	"no scheme": func(l line) string {
		return strings.NewReplacer("https://", "", "http://", "").Replace(l.key + l.value)
	},
	"no quotes":    func(l line) string { return l.key + strings.ReplaceAll(l.value, `"`, "") },
	"bad password": func(l line) string { return l.key + strings.ReplaceAll(l.value, "SECRET@", "SECRET/%zz#SECRET@") },
	"open quote":   func(l line) string { return l.key + `"SECRET ` + l.value },
	"folded":       func(l line) string { return l.key + l.value + "\n" + strings.Repeat(" ", 12) + "token:SECRET" },
	"URL":          func(l line) string { return l.key + "https://me:SECRET@127.0.0.1:1/ca.crt?sig=SECRET" },
	"list":         func(l line) string { return l.key + "[[SECRET]]" },
	"mapping":      func(l line) string { return l.key + "{[SECRET]: SECRET}" },
	"alias":        func(l line) string { return l.key + "*SECRET" },
	"tag":          func(l line) string { return l.key + "!!int SECRET" },
}

// A plantedKind is a kind of file, and the way to a node on which it matters.
type plantedKind struct {
	text string
	// install puts the file on the machine. said is what a program that reads the file might log about it.
	install  func(m *machine, text, said string)
	commands []string
}

var (
	doctorsCommands = []string{"doctor", "doctor --output=json", "boot-report"}
	nodesCommands   = []string{
		"nodes --kubeconfig=" + fixture.Kubeconfig, "nodes --output=json --kubeconfig=" + fixture.Kubeconfig,
	}
	gatesCommands = []string{
		"check", "wait --timeout=100ms --output=json --log-level=debug", "serve --listen=127.0.0.1:0",
	}
	editCommands = []string{"edit-kubeconfig --server=https://other " + fixture.Kubeconfig}
)

var plantedKinds = map[string]plantedKind{
	"kubeconfig": {plantedKubeconfig, func(m *machine, text, _ string) {
		m.Write(fixture.Kubeconfig, []byte(text))
	}, slices.Concat(gatesCommands, doctorsCommands, nodesCommands, editCommands)},

	"bootstrap kubeconfig": {plantedKubeconfig, func(m *machine, text, _ string) {
		m.Remove(fixture.CertDir)
		m.Write(fixture.Bootstrap, []byte(text))
	}, slices.Concat(gatesCommands, doctorsCommands)},

	"kuberc": {plantedKuberc, func(m *machine, text, _ string) {
		m.UsePlugin("")
		m.Write("/.kube/kuberc", []byte(text))
	}, nodesCommands},

	"kubelet's configuration": {plantedKubeletConfig, func(m *machine, text, said string) {
		m.Write(kubeletConfig, []byte(text))
		m.crash(`"command failed" err=` + said)
	}, slices.Concat(gatesCommands, doctorsCommands)},

	"unit's variables": {plantedEnvironment, func(m *machine, text, said string) {
		m.Write(environmentFile, []byte(text))
		m.flags = append(m.flags, "$KUBELET_EXTRA_ARGS")
		m.crash(`"command failed" err=` + said)
	}, slices.Concat(gatesCommands, doctorsCommands)},

	"manifest": {plantedManifest, func(m *machine, text, said string) {
		m.Write("/etc/kubernetes/manifests/kube-apiserver.yaml", []byte(text))
		m.crashStaticPod("kube-apiserver", "Error: "+said)
	}, doctorsCommands},

	"containerd's configuration": {plantedContainerdConfig, func(m *machine, text, said string) {
		m.Write("/etc/containerd/config.toml", []byte(text))
		m.failSandbox("cannot pull pause:3: " + said)
	}, doctorsCommands},

	"cloud-init's log": {plantedCloudInitLog, func(m *machine, text, _ string) {
		changes["never joined"](m)
		m.hideKubelet()
		m.Write("/var/log/cloud-init-output.log", []byte(text))
	}, doctorsCommands},
}

// crashStaticPod makes the machine a control plane whose pod has just exited with that line in its log.
func (m *machine) crashStaticPod(name, lastLine string) {
	now, logPath := time.Now(), "/var/log/pods/"+name+"/0.log"
	m.Write(logPath, fmt.Appendf(nil, "%s stderr F %s\n", now.Format(time.RFC3339Nano), lastLine))
	m.runtime.Containers = append(m.runtime.Containers, &api.ContainerStatus{
		Id: name, Metadata: &api.ContainerMetadata{Name: name}, State: api.ContainerState_CONTAINER_EXITED,
		CreatedAt: now.UnixNano(), StartedAt: now.UnixNano(), FinishedAt: now.UnixNano(), ExitCode: 1, LogPath: logPath,
		Labels: map[string]string{
			"io.kubernetes.container.name": name, "io.kubernetes.pod.name": name + "-" + fixture.NodeName,
			"io.kubernetes.pod.namespace": "kube-system", "io.kubernetes.pod.uid": "1",
		},
	})
}

// TestNoPlantedSecretIsPrinted puts a secret wherever a file can hold one, and then breaks each line of it in turn.
func TestNoPlantedSecretIsPrinted(t *testing.T) {
	t.Parallel()
	needChroot(t)
	ways := slices.Sorted(maps.Keys(breakages))
	for name, kind := range plantedKinds {
		random := rand.New(rand.NewPCG(*plantSeed, 0))
		lines := strings.Split(strings.TrimSuffix(kind.text, "\n"), "\n")
		for i, text := range lines {
			random.Shuffle(len(ways), func(a, b int) { ways[a], ways[b] = ways[b], ways[a] })
			chosen := slices.Clone(ways[:min(*breakCount, len(ways))])
			if strings.HasPrefix(text, "- name: ") && !slices.Contains(chosen, "twice") {
				chosen = append(chosen, "twice") // A file that was merged by hand has two entries of one name.
			}
			for _, way := range chosen {
				broken := slices.Clone(lines)
				broken[i] = breakages[way](splitLine(text))
				seed := random.Uint64()
				if testing.Short() && seed%4 != 0 {
					continue
				}
				t.Run(fmt.Sprintf("%s/line %d %s", name, i+1, way), func(t *testing.T) {
					t.Parallel()
					kind.try(t, rand.New(rand.NewPCG(seed, 0)), broken, i, way)
				})
			}
			slices.Sort(ways)
		}
	}
}

func (kind plantedKind) try(t *testing.T, random *rand.Rand, lines []string, brokenLine int, way string) {
	m := newMachine(t)
	m.binary = binary // With the race detector, so many runs would take minutes.
	m.Write("/etc/kubernetes/pki/ca.crt", m.CA.Cert)
	text, secrets := plant(m, random, lines, brokenLine)
	if way == "twice" {
		brokenLine++ // A program goes by the later one.
	}
	addsSecret := strings.Contains(breakages[way](line{}), "SECRET")
	kind.install(m, text, programsWords(text, brokenLine, addsSecret))
	m.layOut()
	for _, command := range kind.commands {
		output := m.wholeOutput(strings.Fields(command))
		if output == "" && command != "boot-report" {
			t.Errorf("%s has printed nothing", command)
		}
		for _, secret := range secrets {
			// Go prints a slice of bytes as a list of numbers.
			asNumbers := strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]")
			if strings.Contains(output, secret) || strings.Contains(output, asNumbers) {
				t.Fatalf("%s has printed the planted secret %s of:\n%s\n%s", command, secret, text, output)
			}
		}
	}
}

// plant fills a file in. The secrets are short and plain, so that their shape does not give them away. The context that
// is in use is the one with the broken line, if that belongs to a cluster or a user.
func plant(m *machine, random *rand.Rand, lines []string, brokenLine int) (text string, secrets []string) {
	choose := func(names ...string) string {
		for _, text := range slices.Backward(lines[:brokenLine+1]) {
			if name, isEntry := strings.CutPrefix(text, "- name: "); isEntry && slices.Contains(names, name) {
				return name
			} else if isEntry {
				break
			}
		}
		return names[random.IntN(len(names))]
	}
	pair, encode := m.Foreign(), base64.StdEncoding.EncodeToString
	secrets = []string{strings.Split(string(pair.Key), "\n")[2][:16], encode(pair.Key)[100:116]}
	text = regexp.MustCompile(`\bSECRET\b`).ReplaceAllStringFunc(strings.Join(lines, "\n")+"\n", func(string) string {
		secrets = append(secrets, fmt.Sprintf("z%09x", random.Uint64N(1<<36)))
		return secrets[len(secrets)-1]
	})
	return strings.NewReplacer(
		"SERVER", strings.TrimPrefix(m.URL, "https://"), "AUTHORITY", encode(m.CA.Cert),
		"CERTIFICATE", encode(pair.Cert), "PRIVATE", encode(pair.Key), "CLUSTER", choose("direct", "proxied"),
		"USER", choose("token", "password", "embedded", "files", "plugin", "provider"),
	).Replace(text), secrets
}

// programsWords returns the error of the parser that the file's own program uses. If there is none, the program
// quotes the value in the line: as one of the wrong type, or else as one that does not work.
func programsWords(text string, brokenLine int, hasWrongType bool) string {
	var err error
	if strings.Contains(text, "[plugins.") {
		err = toml.Unmarshal([]byte(text), &struct{}{})
	} else if strings.Contains(text, "\nkind: ") {
		err = yaml.Unmarshal([]byte(text), &struct{}{})
	}
	switch value := splitLine(strings.Split(text, "\n")[brokenLine]).value; {
	case err != nil:
		return strconv.Quote(err.Error())
	case hasWrongType:
		return strconv.Quote("cannot unmarshal " + value)
	default:
		return strconv.Quote("cannot use " + value)
	}
}

// wholeOutput runs a command up to its first verdict, and returns all that it has printed and served.
func (m *machine) wholeOutput(args []string) (output string) {
	p := m.start(args...)
	switch args[0] {
	case "serve":
		address := regexp.MustCompile(`listening.*?(127\.0\.0\.1:\d+)`).FindStringSubmatch(p.Logs("listening").Log.String())
		s := program.At(m.t, "http://"+address[1])
		fixture.Eventually(m.t, "a verdict", func() bool { return s.Status().Reason != "Starting" })
		for _, route := range []string{"/readyz?verbose", "/status", "/metrics"} {
			_, body := s.Get(route)
			output += body
		}
		p.Signal(syscall.SIGTERM)
	case "boot-report":
		fixture.Eventually(m.t, "a report", func() bool { return p.Out.String() != "" || !p.Running() })
		_ = p.Process.Signal(syscall.SIGTERM) // On a node that works, it has exited.
	}
	fixture.Eventually(m.t, "the command to end", func() bool { return !p.Running() })
	return output + p.Out.String() + p.Log.String()
}

func TestPlantedKubeconfigHasEveryField(t *testing.T) {
	t.Parallel()
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct || typ.PkgPath() != reflect.TypeFor[clientcmdv1.Config]().PkgPath() {
			return
		}
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "-" && !strings.Contains(plantedKubeconfig, name+":") {
				t.Errorf("it lacks %s", name)
			}
			visit(field.Type)
		}
	}
	visit(reflect.TypeFor[clientcmdv1.Config]())
}
