package controlplane

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// ErrBadManifest is in the error of a file that was read, and defines no such pod as its name says.
var ErrBadManifest = errors.New("is not a valid manifest")

// Pod is one static pod of a control plane.
type Pod struct {
	Name, Manifest string
	// Err is set if the manifest is missing or of no use. The fields below are then zero.
	Err error
	// Changed is when the manifest was last written.
	Changed time.Time
	// Copy is another file in the directory that defines the same pod, such as a backup.
	Copy string
	// MinorVersion is the one in its image's tag, or zero.
	MinorVersion int
	// HasAnonymousProbe is set if the kubelet restarts it unless it answers an HTTP request without a credential.
	HasAnonymousProbe bool
	// Flags holds the values of the command's flags, by their names without dashes.
	Flags map[string]string

	labelled bool
	// mounts holds the host's path for each path in the container.
	mounts map[string]string
}

type manifest struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Spec struct {
		Containers []struct {
			Name, Image                 string
			LivenessProbe, StartupProbe probe
			Command, Args               []string
			Env                         []struct{ Value string }
			VolumeMounts                []struct{ Name, MountPath, SubPath string }
		}
		Volumes []struct {
			Name     string
			HostPath struct{ Path string }
		}
	}
}

type probe struct {
	HTTPGet *struct{ HTTPHeaders []struct{} }
}

func (p probe) isAnonymous() bool { return p.HTTPGet != nil && len(p.HTTPGet.HTTPHeaders) == 0 }

// readPods reads the same files as the kubelet: all whose names do not begin with a dot.
func (c *Files) readPods(m host.Machine, dir string) {
	var found []Pod
	for _, file := range m.Glob(path.Join(dir, "[^.]*")) {
		found = append(found, c.readManifest(m, file))
	}
	for _, name := range []string{Etcd, APIServer, ControllerManager, Scheduler} {
		c.Pods = append(c.Pods, choose(found, name, path.Join(dir, name+".yaml")))
	}
}

// choose returns the pod of that name, from kubeadm's file for it if there is one.
func choose(found []Pod, name, usualFile string) Pod {
	var others []Pod
	chosen := Pod{Manifest: usualFile, Err: fmt.Errorf("%s: %w", usualFile, fs.ErrNotExist)}
	for _, p := range found {
		if p.Manifest == usualFile {
			chosen = p
		} else if p.Name == name {
			others = append(others, p)
		}
	}
	switch {
	case len(others) > 0 && chosen.Name != name:
		chosen = others[0]
	case len(others) > 0:
		chosen.Copy = others[0].Manifest
	case chosen.Err == nil && chosen.Name != name:
		chosen = Pod{Manifest: usualFile, Err: fmt.Errorf("%s %w: it defines no pod %s", usualFile, ErrBadManifest, name)}
	}
	chosen.Name = name
	return chosen
}

// parseManifest parses as the kubelet does. Its error is written to follow "is not a valid manifest".
func parseManifest(data []byte) (parsed manifest, _ error) {
	if err := kube.CheckYAMLSize(data); err != nil {
		return parsed, fmt.Errorf(": it %w", err)
	}
	asJSON, err := yaml.ToJSON(data)
	if err == nil {
		err = json.Unmarshal(asJSON, &parsed)
	}
	if err != nil {
		return parsed, errors.New(kube.ParseErrorPlace(data, err))
	}
	return parsed, nil
}

func (c *Files) readManifest(m host.Machine, file string) Pod {
	text, err := m.ReadFile(file)
	if err != nil {
		return Pod{Manifest: file, Err: err}
	}
	c.Secrets.AddFile(text)
	parsed, err := parseManifest([]byte(text))
	if err != nil {
		return Pod{Manifest: file, Err: fmt.Errorf("%s %w%w", file, ErrBadManifest, err)}
	}
	p := Pod{Manifest: file, Changed: m.Changed(file), mounts: map[string]string{}}
	p.labelled = parsed.Metadata.Labels["tier"] == "control-plane"
	for _, container := range parsed.Spec.Containers {
		words := slices.Concat(container.Command, container.Args)
		c.Secrets.AddSettings(nil, words)
		for _, variable := range container.Env {
			c.Secrets = append(c.Secrets, variable.Value)
		}
		// A word that is no flag is a mistake, which its program quotes whole.
		for _, word := range words[min(1, len(words)):] {
			if !strings.HasPrefix(word, "-") && !path.IsAbs(word) {
				c.Secrets = append(c.Secrets, word)
			}
		}
		if container.Name != parsed.Metadata.Name || len(words) == 0 {
			continue
		}
		p.Name, p.Flags = container.Name, parseFlags(words[1:])
		p.HasAnonymousProbe = container.LivenessProbe.isAnonymous() || container.StartupProbe.isAnonymous()
		if tag := regexp.MustCompile(`:v1\.(\d+)\.`).FindStringSubmatch(container.Image); tag != nil {
			p.MinorVersion, _ = strconv.Atoi(tag[1])
		}
		for _, mount := range container.VolumeMounts {
			for _, volume := range parsed.Spec.Volumes {
				if volume.Name == mount.Name && volume.HostPath.Path != "" {
					p.mounts[path.Clean(mount.MountPath)] = path.Join(volume.HostPath.Path, mount.SubPath)
				}
			}
		}
	}
	return p
}

// parseFlags takes a flag's value from after its = or else from the next word.
func parseFlags(words []string) map[string]string {
	flags := map[string]string{}
	for i, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		if !hasValue && i+1 < len(words) {
			value = words[i+1]
		}
		if strings.HasPrefix(name, "-") {
			flags[strings.TrimLeft(name, "-")] = value
		}
	}
	return flags
}

// Mounts reports whether a path in the pod is one of the host's.
func (p Pod) Mounts(file string) bool { return p.onHost(file) != "" }

// fileOf returns the host's path of the file that a flag names, or "".
func (p Pod) fileOf(flag string) string { return p.onHost(p.Flags[flag]) }

// onHost returns the host's path of a file in the pod, or "" if no host path is mounted there.
func (p Pod) onHost(file string) string {
	if !path.IsAbs(file) {
		return ""
	}
	file = path.Clean(file)
	for dir := file; dir != "/"; dir = path.Dir(dir) {
		if source, mounted := p.mounts[dir]; mounted {
			return source + strings.TrimPrefix(file, dir)
		}
	}
	return ""
}
