package runtime

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standincri"
)

func clientOf(t *testing.T, runtime *standincri.Runtime) *Client {
	socket := filepath.Join(t.TempDir(), "s")
	runtime.Serve(t, socket)
	c := NewClient(socket)
	t.Cleanup(c.Close)
	return c
}

// want returns a function that takes the results of a call, and requires that value and no error.
func want[T any](t *testing.T, wanted T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, wanted) {
			t.Errorf("want %+v, got %+v and %v", wanted, got, err)
		}
	}
}

func TestFieldsAreThoseOfTheAPI(t *testing.T) {
	c := clientOf(t, &standincri.Runtime{
		Conditions: []*api.RuntimeCondition{
			{Type: api.RuntimeReady, Status: true},
			{Type: api.NetworkReady, Reason: "NoPlugin", Message: "none"},
		},
		Info: map[string]string{
			"config": `{"sandboxImage": "pause", "containerd": {"defaultRuntimeName": "b", "runtimes": {"a": {},
				"b": {"runtimeType": "io.containerd.runc.v2", "options": {"SystemdCgroup": true, "BinaryName": "crun"}}}}}`,
			"cniconfig": `{"PluginDirs": ["/bin"], "PluginConfDir": "/net.d", "Networks": [{"Config": {"Plugins": [
				{"Network": {"type": "ptp", "ipam": {"type": "dhcp"}}}, {"Network": {"type": "ptp"}},
				{"Network": {"type": "own", "ipam": {"type": "built-in"}}}]}}]}`,
			"lastCNILoadStatus": "OK",
		},
		Sandboxes: []*api.PodSandbox{
			{Id: "a", Metadata: &api.PodSandboxMetadata{Name: "web", Uid: "1"}, CreatedAt: 5},
			{Id: "b", State: api.PodSandboxState_SANDBOX_NOTREADY, CreatedAt: 6},
		},
		Addresses: map[string]string{"a": "10.0.0.1"},
		Images:    map[string]bool{"pause": true},
		ImageDir:  "/images",
	})
	ctx := t.Context()
	want(t, Version{Name: "containerd", Version: "v1.7.0"})(c.Version(ctx))
	want(t, Status{NetworkFault: redact.Quote("NoPlugin: none"), Settings: Settings{
		SandboxImage: "pause", CgroupDriver: "systemd", Programs: []string{"containerd-shim-runc-v2", "crun"},
		NetworkConfigDir: "/net.d", NetworkPrograms: []string{"ptp", "dhcp", "own"},
		NetworkProgramDirs: []string{"/bin"},
	}})(c.Status(ctx))
	want(t, []Sandbox{{"a", "1", true, time.Unix(0, 5)}, {"b", "", false, time.Unix(0, 6)}})(c.Sandboxes(ctx))
	want(t, true)(c.HasOwnNetwork(ctx, "a"))
	want(t, false)(c.HasOwnNetwork(ctx, "b"))
	want(t, true)(c.HasImage(ctx, "pause"))
	want(t, false)(c.HasImage(ctx, "other"))
	want(t, []string{"/images"})(c.ImageDirs(ctx))
	want(t, false)(c.TellsCgroupDriver(ctx), nil)
}

func TestContainersOfOneNamespace(t *testing.T) {
	in := func(namespace string) map[string]string {
		return map[string]string{
			"io.kubernetes.pod.namespace": namespace, "io.kubernetes.pod.name": "etcd-a", "io.kubernetes.pod.uid": "1",
		}
	}
	c := clientOf(t, &standincri.Runtime{Containers: []*api.ContainerStatus{
		{
			Id: "old", Metadata: &api.ContainerMetadata{Name: "etcd"}, Labels: in("kube-system"), CreatedAt: 5,
			State: api.ContainerState_CONTAINER_EXITED, FinishedAt: 6, ExitCode: -1,
			Reason: "StartError", Message: "no such file", LogPath: "/0.log",
		},
		{Id: "new", Labels: in("kube-system"), CreatedAt: 7, State: api.ContainerState_CONTAINER_RUNNING},
		{Id: "other", Labels: in("default")},
	}})
	want(t, []Container{
		{ID: "new", Pod: "etcd-a", PodUID: "1", Created: time.Unix(0, 7), Running: true},
		{ID: "old", Name: "etcd", Pod: "etcd-a", PodUID: "1", Created: time.Unix(0, 5), Exited: true},
	})(c.Containers(t.Context(), "kube-system"))
	failed := Outcome{time.Unix(0, 6), -1, "StartError", redact.Quote("no such file"), "/0.log"}
	want(t, failed)(c.Outcome(t.Context(), "old"))
}

func TestRuntimeThatSpeaksOnlyTheOldAPI(t *testing.T) {
	c := clientOf(t, &standincri.Runtime{OldAPI: true})
	want(t, Version{"containerd", "v1.7.0", true})(c.Version(t.Context()))
	want(t, Status{})(c.Status(t.Context()))
}

func TestFailures(t *testing.T) {
	if _, err := clientOf(t, &standincri.Runtime{NoCRI: true}).Version(t.Context()); !errors.Is(err, ErrUnimplemented) {
		t.Errorf("without the CRI: %v", err)
	}
	own := errors.New("not yet: 100% büsy")
	_, err := clientOf(t, &standincri.Runtime{Err: own}).Version(t.Context())
	if err == nil || err.Error() != own.Error() {
		t.Errorf("with an error of its own: %v", err)
	}
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := clientOf(t, &standincri.Runtime{Hangs: true}).Version(soon); !errors.Is(err, ErrNoAnswer) {
		t.Errorf("while it hangs: %v", err)
	}
}

func TestAnswerThatIsNoRuntimes(t *testing.T) {
	for says, size := range map[string]int{"not gRPC": 10, "larger than": maxAnswer + 1} {
		socket := filepath.Join(t.TempDir(), "s")
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Protocols: new(http.Protocols)}
		server.Protocols.SetUnencryptedHTTP2(true)
		server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) })
		go func() { _ = server.Serve(listener) }()
		if _, err := NewClient(socket).Version(t.Context()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
		_ = server.Close()
	}
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte(withBytes(1, withTrue(2))))
	f.Add([]byte{0x0a, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		if child := message(data).child(1); len(child) > len(data) {
			t.Errorf("%x has the longer field %x", data, child)
		}
		if got := withBytes(3, data).text(3); got != string(data) {
			t.Errorf("%x came back as %x", data, got)
		}
	})
}

// A line of a container's log that is taken has a time, and prints as one line.
func FuzzLogLine(f *testing.F) {
	f.Add("2030-01-01T12:00:00.5Z stderr F Error: \x1b[2J bad flag")
	f.Add("2030-01-01T12:00:00Z stdout")
	f.Fuzz(func(t *testing.T, line string) {
		at, text, ok := ParseLogLine(line)
		if (ok && !strings.HasPrefix(line, at.Format("2006-01-02"))) || strings.ContainsAny(text.String(), "\n\x1b") {
			t.Errorf("got %v and %q", at, text)
		}
	})
}
