package probe_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/standin"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/testca"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// A join tool waits for the kubelet's credential before its next step.
func ExampleWait() {
	root, cleanUp := joiningNode() // on a real node, leave HostRoot out
	defer cleanUp()

	report, err := probe.Wait(context.Background(), probe.Options{HostRoot: root, Timeout: 5 * time.Minute})
	if err != nil {
		fmt.Println(err, "\nnext step:", report.Hint)
		return
	}
	fmt.Println(report.Reason, "as", report.Identity.Username)
	// Output: Ready as system:node:worker-1
}

// joiningNode has a kubeconfig for a stand-in server, and gets its certificate later.
func joiningNode() (root string, cleanUp func()) {
	server := standin.Start()
	root, err := os.MkdirTemp("", "node")
	if err != nil {
		log.Fatal(err)
	}
	write := func(name string, data []byte) {
		dir := filepath.Join(root, "etc/kubernetes")
		_ = os.MkdirAll(dir, 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			log.Fatal(err)
		}
	}
	write("ca.crt", server.CA.Cert)
	write("kubelet.conf", fmt.Appendf(nil, `
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: ca.crt}}]
users: [{name: u, user: {client-certificate: client.pem, client-key: client.pem}}]`, server.URL))
	time.AfterFunc(50*time.Millisecond, func() { write("client.pem", server.CA.Issue(testca.Node("worker-1")).PEM()) })
	return root, func() {
		server.Stop()
		_ = os.RemoveAll(root)
	}
}
