//go:build e2e

package e2e

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/program"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

const releaseTag = "v0.1.2"

var workstations = []string{"darwin/amd64", "darwin/arm64", "windows/amd64"}

func TestReleaseArtifacts(t *testing.T) {
	url := publishWorkTree(t)
	dist := buildRelease(t, url, "022")
	artifact := func(arch, format string) string {
		return filepath.Join(dist, "kubelet-ready_"+releaseTag[1:]+"_linux_"+arch+"."+format)
	}

	t.Run("checksums cover every file", func(t *testing.T) {
		out := cluster.Run(t, "sh", "-c", `cd "$0" && sha256sum --check --strict SHA256SUMS`, dist)
		if strings.Count(out, ": OK") != 3*len(elfMachines)+len(workstations) {
			t.Errorf("want three formats for each architecture of Linux, and one for each other platform, got:\n%s", out)
		}
	})
	t.Run("the krew manifest leads to each platform's program", func(t *testing.T) { wantKrewManifest(t, dist) })

	t.Run("a second build is identical", func(t *testing.T) {
		first, second := textOf(t, dist+"/SHA256SUMS"), textOf(t, buildRelease(t, url, "077")+"/SHA256SUMS")
		if first != second {
			t.Errorf("the first build:\n%sthe second:\n%s", first, second)
		}
	})

	for arch := range elfMachines {
		t.Run("the archive for "+arch+" holds its binary", func(t *testing.T) {
			dir := t.TempDir()
			cluster.Run(t, "tar", "--extract", "--strip-components=1", "--directory", dir, "--file", artifact(arch, "tar.gz"))
			wantStaticBinary(t, dir+"/kubelet-ready", arch, releaseTag)
			wantNotices(t, dir+"/kubelet-ready", dir+"/NOTICES")
		})
		t.Run("the deb for "+arch+" enables nothing", func(t *testing.T) {
			root, control := t.TempDir(), t.TempDir()
			cluster.Run(t, "dpkg-deb", "--extract", artifact(arch, "deb"), root)
			cluster.Run(t, "dpkg-deb", "--control", artifact(arch, "deb"), control)
			scripts := cluster.Run(t, "find", control, "-name", "p*inst", "-o", "-name", "p*rm", "-o", "-name", "triggers")
			if scripts != "" {
				t.Errorf("the package has scripts:\n%s", scripts)
			}
			wantStaticBinary(t, root+installedBinary, arch, releaseTag)
			wantNotices(t, root+installedBinary, root+"/usr/share/kubelet-ready/NOTICES")
			wantNothingEnabled(t, root)
		})
		t.Run("the rpm for "+arch+" enables nothing", func(t *testing.T) {
			root := t.TempDir()
			scripts := cluster.Run(t, "rpm", "--root", root, "--dbpath", "/db",
				"-qp", "--scripts", "--triggers", artifact(arch, "rpm"))
			if scripts != "" {
				t.Errorf("the package has scripts:\n%s", scripts)
			}
			cluster.Run(t, "rpm", "--root", root, "--dbpath", "/db", "--install", "--ignorearch", artifact(arch, "rpm"))
			removePath(t, root+"/db")
			wantStaticBinary(t, root+installedBinary, arch, releaseTag)
			wantNotices(t, root+installedBinary, root+"/usr/share/kubelet-ready/NOTICES")
			wantNothingEnabled(t, root)
		})
	}

	unpack := func(t *testing.T, arch string) string {
		root := t.TempDir()
		cluster.Run(t, "dpkg-deb", "--extract", artifact(arch, "deb"), root)
		return root
	}
	t.Run("the deb opens the gate", func(t *testing.T) {
		wantWorkingGate(t, unpack(t, runtime.GOARCH)+installedBinary)
	})
	t.Run("the arm64 binary opens the gate", func(t *testing.T) {
		script := fmt.Sprintf("#!/bin/sh\nexec qemu-aarch64 '%s' \"$@\"\n", unpack(t, "arm64")+installedBinary)
		emulated := cluster.WriteFile(t, t.TempDir()+"/kubelet-ready", []byte(script))
		cluster.Run(t, "chmod", "+x", emulated)
		fixture.Contains(t, cluster.Run(t, emulated, "version"), "linux/arm64")
		wantWorkingGate(t, emulated)
	})
	t.Run("the man page is clean", func(t *testing.T) {
		page := unpack(t, runtime.GOARCH) + "/usr/share/man/man1/kubelet-ready.1.gz"
		program.Command(t, "mandoc", "-Tlint", page).Go().Exits(0)
		fixture.Contains(t, cluster.Run(t, "mandoc", "-Tascii", page), "--chroot-plugin", "sudo kubelet-ready doctor")
	})
	t.Run("the shells complete", func(t *testing.T) { wantCompletions(t, unpack(t, runtime.GOARCH)) })
}

// wantKrewManifest does for each platform what krew does, up to the link to the program.
func wantKrewManifest(t *testing.T, dist string) {
	var plugin struct {
		Metadata struct{ Name string }
		Spec     struct {
			Version   string
			Platforms []struct {
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
				URI, SHA256, Bin string
				Files            []struct{ From string }
			}
		}
	}
	fixture.Must(t, yaml.Unmarshal([]byte(textOf(t, dist+"/node-doctor.yaml")), &plugin))
	var platforms []string
	for _, p := range plugin.Spec.Platforms {
		archive, unpacked, installed := filepath.Join(dist, filepath.Base(p.URI)), t.TempDir(), t.TempDir()
		fixture.Contains(t, cluster.Run(t, "sha256sum", archive), p.SHA256+" ")
		cluster.Run(t, "tar", "--extract", "--directory", unpacked, "--file", archive)
		for _, file := range p.Files {
			cluster.Run(t, "mv", filepath.Join(unpacked, file.From), installed)
		}
		labels, program := p.Selector.MatchLabels, filepath.Join(installed, p.Bin)
		fixture.Contains(t, cluster.Run(t, "go", "version", "-m", program), "GOOS="+labels.OS, "GOARCH="+labels.Arch)
		wantNotices(t, program, installed+"/NOTICES")
		hasGate := strings.Contains(textOf(t, program), "Check the kubelet's credential once")
		if hasGate != (labels.OS == "linux") {
			t.Errorf("the program for %s has the command check: %t", labels.OS, hasGate)
		}
		platforms = append(platforms, labels.OS+"/"+labels.Arch)
	}
	want := slices.Concat(workstations, []string{"linux/amd64", "linux/arm64"})
	slices.Sort(want)
	if plugin.Metadata.Name != "node-doctor" || plugin.Spec.Version != releaseTag || !slices.Equal(platforms, want) {
		t.Errorf("got %+v", plugin)
	}
}

// wantNotices requires the terms of each module that the binary says it was built with.
func wantNotices(t *testing.T, binary, path string) {
	t.Helper()
	info, err := buildinfo.ReadFile(binary)
	fixture.Must(t, err)
	notices := textOf(t, path)
	for _, module := range info.Deps {
		if !strings.Contains(notices, "==== "+module.Path+"@"+module.Version+": ") {
			t.Errorf("there is no notice for %s", module.Path)
		}
	}
	if len(info.Deps) == 0 || !strings.Contains(notices, "==== The Go standard library: LICENSE") {
		t.Errorf("there are %d modules, or no notice for Go", len(info.Deps))
	}
}

// wantCompletions has each shell load its file from a package's root, and complete the line in $LINE.
func wantCompletions(t *testing.T, root string) {
	for shell, script := range map[string]string{
		"bash": `. /usr/share/bash-completion/bash_completion; . $SHARE/bash-completion/completions/kubelet-ready
			COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			$(complete -p kubelet-ready | sed 's/.*-F \([^ ]*\).*/\1/'); echo "${COMPREPLY[@]}"`,
		// Outside the line editor, _describe cannot offer what it is given.
		"zsh": `fpath=($SHARE/zsh/vendor-completions $fpath); autoload compinit; compinit -u -D
			_describe() { print -l $completions; }; words=(${=LINE}); CURRENT=$#words; $_comps[kubelet-ready]; true`,
		"fish": `source $SHARE/fish/vendor_completions.d/kubelet-ready.fish; complete -C $LINE`,
	} {
		for line, want := range map[string]string{
			"kubelet-ready doc":                       "doctor",
			"kubelet-ready check --output li":         "line",
			"kubelet-ready wait --require node,heart": "node,heartbeat",
			"kubelet-ready explain CertificateExp":    "CertificateExpired",
		} {
			p := program.Command(t, shell, "-c", script)
			p.Env = []string{
				"PATH=" + root + "/usr/bin:/usr/bin:/bin",
				"HOME=" + root,
				"SHARE=" + root + "/usr/share",
				"LINE=" + line,
			}
			offered := p.Go().Exits(0).Out.String()
			fixture.Contains(t, strings.ReplaceAll(offered, `\,`, ","), want) // bash escapes a comma
		}
	}
}

func TestGoInstallFromACloneOpensTheGate(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	cluster.Run(t, "git", "clone", publishWorkTree(t), clone)
	cluster.Run(t, "env", "GOBIN="+bin, "GOFLAGS=-buildvcs=auto", "GOPROXY=off", "go", "-C", clone, "install", ".")
	wantWorkingGate(t, bin+"/kubelet-ready")
}

// publishWorkTree commits the work tree to a new repository, tags it, and
// returns that repository's URL.
func publishWorkTree(t *testing.T) string {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	dir := t.TempDir()
	cluster.Run(t, "git", "init", "--bare", dir)
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--message", "Snapshot"}, {"tag", releaseTag}} {
		cluster.Run(t, "git", append([]string{"-C", "../..", "--git-dir", dir, "--work-tree", ".",
			"-c", "user.name=e2e", "-c", "user.email=e2e@localhost"}, args...)...)
	}
	return "file://" + dir
}

// buildRelease runs the release command in a new clone, and returns its output directory.
func buildRelease(t *testing.T, url, umask string) string {
	t.Helper()
	clone := t.TempDir()
	cluster.Run(t, "sh", "-ec", `umask "$0"; git clone "$1" "$2"; "$2/hack/release"`, umask, url, clone)
	return filepath.Join(clone, "dist")
}

// wantNothingEnabled checks a root that holds one package and nothing else.
func wantNothingEnabled(t *testing.T, root string) {
	t.Helper()
	// This is what systemd does on an image's first boot.
	cluster.Run(t, "systemctl", "--root", root, "preset-all")
	files := cluster.Run(t, "find", root, "!", "-type", "d", "!", "-path", root+"/usr/share/*", "-printf", "/%P\n")
	got := strings.Fields(files)
	slices.Sort(got)
	want := []string{
		installedBinary,
		"/usr/lib/systemd/system-preset/90-kubelet-ready.preset",
		"/usr/lib/systemd/system/kubelet-ready-boot-report.service",
		"/usr/lib/systemd/system/kubelet-ready-boot-report.timer",
		"/usr/lib/systemd/system/kubelet-ready-serve.service",
		"/usr/lib/systemd/system/kubelet-ready.service",
	}
	if !slices.Equal(got, want) {
		t.Errorf("outside /usr/share the package leaves %q, want %q", got, want)
	}
	if textOf(t, root+"/usr/share/kubelet-ready/deploy/"+hookDropIn) != shippedFile(t, hookDropIn) {
		t.Error("the package's copy of the hook differs from the one in deploy/")
	}
}

func wantWorkingGate(t *testing.T, path string) {
	t.Helper()
	t.Chdir(t.TempDir())
	wantVersion(t, path, releaseTag)

	c := cluster.Start(t, cluster.Options{NoControllers: true})
	layOutJoinedNode(t, c)
	cluster.Run(t, path, "wait", "--timeout=30s", "--node-name", cluster.NodeName)

	linkNodeCertificate(t, testca.New("another cluster"))
	out, err := exec.CommandContext(t.Context(), path, "wait", "--timeout=1s").CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 124 {
		t.Errorf("with a rejected certificate, wait ended with %v, want status 124:\n%s", err, out)
	}
}
