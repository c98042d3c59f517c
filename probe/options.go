// Package probe judges whether a kubelet's credential works.
//
// "Ready" means that the credential which the kubelet's kubeconfig names, as
// it was read from disk, was accepted by the API server on a new connection at
// [Report.VerifiedAt]. [Check] judges once, [Wait] blocks until the verdict is
// ready, and [Watch] keeps judging. [Diagnose] asks another question: whether
// the whole node works. None of them changes a file or stores anything in the
// cluster, but each runs the kubeconfig's credential plugin, which may.
package probe

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/credential"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

// Options says which node to judge, and how strictly. The zero value judges
// this machine.
type Options struct {
	// HostRoot is where the node's root is mounted; the default is "/". Every
	// path that is read lies inside it. Under any other root, a credential
	// plugin is run only with ChrootPlugin.
	HostRoot string
	// ChrootPlugin runs a credential plugin with HostRoot as its root directory,
	// which takes CAP_SYS_CHROOT.
	ChrootPlugin bool
	// Kubeconfig defaults to that of the kubelet that systemd runs on this
	// machine or, if none can be seen, to the first known location that holds one.
	Kubeconfig string
	// CertDir is the kubelet's pki directory. It defaults to that kubelet's, if
	// Kubeconfig is its own; or else to the directory of the kubeconfig's rotating
	// link; or else to the distribution's usual one.
	CertDir string
	// BootstrapKubeconfig defaults to that kubelet's, or to the distribution's
	// usual one. It is read only to fill in [Report.Bootstrap].
	BootstrapKubeconfig string

	// NodeName, if set, requires the server to see system:node:NodeName. Like
	// the kubelet's --hostname-override, it is taken in lower case.
	NodeName string
	// Offline judges the files alone.
	Offline bool
	// RequireNode requires the Node object to exist.
	RequireNode bool
	// RequireHeartbeat requires a Lease that has not expired. Wait must also
	// see it created or renewed, since a dead kubelet's Lease lasts a while.
	RequireHeartbeat bool
	// RequireNodeReady requires the Node's Ready condition to be True, which on most
	// clusters it is not until a network plugin runs.
	RequireNodeReady bool
	// RequireServingCertificate requires a valid kubelet-server-current.pem.
	RequireServingCertificate bool
	// Strict fails on any warning.
	Strict bool
	// Skip names the checks that Diagnose leaves out.
	Skip []string

	// RequestTimeout bounds one attempt, a credential plugin included. The
	// default is 10 s.
	RequestTimeout time.Duration
	// Timeout bounds Wait; zero is for ever. Unlike a deadline on the context,
	// it lets Wait take up to 2 s more to fill in [Report.Bootstrap].
	Timeout time.Duration
	// Interval is how often, on average, Watch tries a ready credential
	// again. The default is a minute.
	Interval time.Duration
	// GiveUpAfter, if set, ends Watch after that long without a usable
	// credential. Time in which the last known server is down does not count.
	GiveUpAfter time.Duration

	// Logger is told of changes of state. The default logs nothing. The loop
	// waits for it, so give it a writer that cannot block.
	Logger *slog.Logger
	// Progress, if set, is told of those changes in Logger's place. It must not block, and may be called from more
	// than one goroutine.
	Progress func(Event)
}

func (o Options) complete() (*Options, error) {
	if o.Offline && o.forCredential().NeedsNode() {
		return nil, errors.New("a node or a heartbeat cannot be required offline")
	}
	if min(o.RequestTimeout, o.Timeout, o.Interval, o.GiveUpAfter) < 0 {
		return nil, errors.New("a duration in the options is negative")
	}
	o.HostRoot = host.AbsRoot(o.HostRoot)
	o.NodeName = strings.ToLower(strings.TrimSpace(o.NodeName))
	o.NodeName = strings.TrimPrefix(o.NodeName, kube.NodePrefix)
	o.RequestTimeout = cmp.Or(o.RequestTimeout, 10*time.Second)
	o.Interval = cmp.Or(o.Interval, time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return &o, nil
}

func (o *Options) forCredential() *credential.Options {
	return &credential.Options{
		HostRoot:                  o.HostRoot,
		Kubeconfig:                o.Kubeconfig,
		CertDir:                   o.CertDir,
		BootstrapKubeconfig:       o.BootstrapKubeconfig,
		NodeName:                  o.NodeName,
		ChrootPlugin:              o.ChrootPlugin,
		Offline:                   o.Offline,
		Strict:                    o.Strict,
		RequireNode:               o.RequireNode,
		RequireHeartbeat:          o.RequireHeartbeat,
		RequireNodeReady:          o.RequireNodeReady,
		RequireServingCertificate: o.RequireServingCertificate,
		RequestTimeout:            o.RequestTimeout,
	}
}
