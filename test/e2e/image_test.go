//go:build e2e

package e2e

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// shippedImage is the name that the manifests use.
const shippedImage = "localhost/kubelet-ready:dev"

// imageStore is a directory for buildah's images.
type imageStore string

func (s imageStore) buildah(t *testing.T, args ...string) string {
	t.Helper()
	storage := []string{"--storage-driver", "vfs", "--root", string(s) + "/root", "--runroot", string(s) + "/run"}
	return cluster.Run(t, "buildah", append(storage, args...)...)
}

// buildImage builds shippedImage from the Dockerfile. With no registry to pull
// from, the builder image is a shell and the machine's own Go.
func buildImage(t *testing.T, arch string) imageStore {
	t.Helper()
	store := imageStore(t.TempDir())
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		t.Fatal(err)
	}
	builder := store.buildah(t, "from", "scratch")
	store.buildah(t, "copy", builder, busybox, "/bin/sh")
	store.buildah(t, "copy", builder, "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/")
	store.buildah(t, "config", "--env", "PATH=/GOROOT/bin", "--env", "GOPROXY=off", "--env", "GOTMPDIR=/", builder)
	args := []string{"bud", "--isolation", "chroot", "--pull-never", "--platform", "linux/" + arch, "--tag", shippedImage,
		"--build-arg", "BUILDER=localhost/builder", "--build-arg", "VERSION=v1.2.3", "--build-arg", "REVISION=abc123",
		// Docker defines this by itself. Buildah 1.28 does not, for a FROM line.
		"--build-arg", "BUILDPLATFORM=linux/" + runtime.GOARCH}
	for _, name := range []string{"GOROOT", "GOMODCACHE", "GOCACHE"} {
		store.buildah(t, "config", "--env", name+"=/"+name, builder)
		args = append(args, "--volume", cluster.Run(t, "go", "env", name)+":/"+name)
	}
	store.buildah(t, "commit", builder, "localhost/builder")
	store.buildah(t, append(args, "../..")...)
	return store
}

// imageArchive returns the path of a file that holds shippedImage.
func imageArchive(t *testing.T) string {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	buildImage(t, runtime.GOARCH).buildah(t, "push", shippedImage, "docker-archive:"+archive+":"+shippedImage)
	return archive
}

// loadImages gives a node the images that the manifests name.
func loadImages(t *testing.T, k *cluster.Kubelet) {
	t.Helper()
	k.Import(imageArchive(t))
	k.Tag(cluster.BusyboxImage, "docker.io/library/busybox:1.37")
}

var elfMachines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// wantStaticBinary checks a binary for arch, and its version where it can run here.
func wantStaticBinary(t *testing.T, path, arch, version string) {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if file.Machine != elfMachines[arch] || file.Section(".interp") != nil {
		t.Errorf("%s is not a static binary for %s", path, arch)
	}
	if arch == runtime.GOARCH {
		wantVersion(t, path, version)
	}
}

func wantVersion(t *testing.T, path, version string) {
	t.Helper()
	if got := cluster.Run(t, path, "version"); !strings.HasPrefix(got+" ", "kubelet-ready "+version+" ") {
		t.Errorf("%s version printed %q, want %s", path, got, version)
	}
}

func TestImageHoldsTheBinaryAndRootsAlone(t *testing.T) {
	for arch := range elfMachines {
		t.Run(arch, func(t *testing.T) {
			store := buildImage(t, arch)
			got := store.buildah(t, "inspect", "--type", "image", "--format",
				`{{.OCIv1.Architecture}} {{index .OCIv1.Config.Labels "org.opencontainers.image.version"}}`+
					` {{index .OCIv1.Config.Labels "org.opencontainers.image.revision"}}`, shippedImage)
			if want := fmt.Sprint(arch, " v1.2.3 abc123"); got != want {
				t.Errorf("architecture and labels are %q, want %q", got, want)
			}

			root := store.buildah(t, "mount", store.buildah(t, "from", "--pull-never", "--arch", arch, shippedImage))
			files := cluster.Run(t, "sh", "-c", `cd "$0" && find . ! -type d | sort`, root)
			if want := "./etc/ssl/certs/ca-certificates.crt\n./usr/bin/kubelet-ready"; files != want {
				t.Errorf("the image holds:\n%s\nwant:\n%s", files, want)
			}
			wantStaticBinary(t, root+installedBinary, arch, "v1.2.3")
		})
	}
}
