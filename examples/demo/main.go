// Demo replays a kubelet's bootstrap in a temporary folder, against a stand-in
// API server on loopback, while the real gate waits. It needs no cluster and
// no root.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

const (
	kubeconfigPath = "/etc/kubernetes/kubelet.conf"
	linkPath       = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	datedPath      = "/var/lib/kubelet/pki/kubelet-client-2026-01-01-00-00-00.pem"

	kubeconfig = `apiVersion: v1
kind: Config
current-context: default
contexts: [{name: default, context: {cluster: default, user: default}}]
clusters: [{name: default, cluster: {server: %q, certificate-authority: ca.crt}}]
users: [{name: default, user: {client-certificate: %q, client-key: %[2]q}}]
`
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	root, err := os.MkdirTemp("", "kubelet-ready-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(root) }()
	server := standin.Start()
	server.Stop()
	defer server.Stop()
	say := func(who, what string) { _, _ = fmt.Fprintf(out, "%-8s %s\n", who, what) }
	say("demo", "The node is a temporary folder, and the API server a stand-in on loopback. The gate is real.")

	write := func(path string, data []byte) error {
		path = filepath.Join(root, path)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	steps := []struct {
		after     probe.Reason
		who, what string
		do        func() error
	}{
		{probe.KubeconfigMissing, "kubelet", "creates its kubeconfig: a test for \"the file exists\" passes now",
			func() error {
				return errors.Join(write("/etc/kubernetes/ca.crt", server.CA.Cert), write(kubeconfigPath, nil))
			}},
		{probe.KubeconfigInvalid, "kubelet", "fills it in, and asks for a certificate", func() error {
			return write(kubeconfigPath, fmt.Appendf(nil, kubeconfig, server.URL, linkPath))
		}},
		{probe.CertificateMissing, "kubelet", "gets its certificate and links it, but the server has gone down",
			func() error {
				pair := server.CA.Issue(testca.Node(standin.NodeName))
				return errors.Join(write(datedPath, pair.PEM()), os.Symlink(datedPath, filepath.Join(root, linkPath)))
			}},
		{probe.ServerUnreachable, "server", "comes back", func() error {
			server.Restart()
			return nil
		}},
	}

	reasons := make(chan probe.Reason, 16)
	var report probe.Report
	go func() {
		defer close(reasons)
		narrate := func(e probe.Event) { reasons <- e.Reason }
		report, err = probe.Wait(ctx, probe.Options{HostRoot: root, Timeout: time.Minute, Progress: narrate})
	}()
	var failure error
	for reason := range reasons {
		if reason != probe.Ready {
			say("gate", "shut: "+string(reason))
		}
		if len(steps) > 0 && steps[0].after == reason {
			time.Sleep(500 * time.Millisecond) // This gives a person time to read.
			say(steps[0].who, steps[0].what)
			failure, steps = errors.Join(failure, steps[0].do()), steps[1:]
		}
	}
	if err = errors.Join(err, failure); err == nil {
		say("gate", "open: "+report.Message)
	}
	return err
}
