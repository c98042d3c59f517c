//go:build !linux

package cli

import "github.com/spf13/cobra"

const about = `kubelet-ready says which nodes of a Kubernetes cluster do not work, and why.
It only looks, unless you give --start-pod. Its other commands run on a node, and so only on Linux.

Bad usage exits 2, and signal N exits 128+N.`

const (
	examples     = "  kubelet-ready nodes\n  kubelet-ready explain CertificateExpired"
	mainCommands = "nodes"
)

func commandsOnNode(string, func(runner)) []*cobra.Command { return nil }
