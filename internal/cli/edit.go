//go:build linux

package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
)

// errEditUsage stands for every mistake in the arguments. None is quoted, since a token may be in the wrong place.
var errEditUsage = errors.New("edit-kubeconfig takes one file, and one of --token, --certificate, --ca and --server")

func newEditKubeconfig() *cobra.Command {
	var token, certificate, ca, server string
	cmd := &cobra.Command{
		Use:   "edit-kubeconfig FILE",
		Short: "Print a kubeconfig with one change, for a repair",
		Long: `Print the kubeconfig FILE with one change to the user or the cluster of its current context.
The steps of a repair use this command. It does not change FILE, and reads no environment variable.

A kubeconfig holds secrets, so standard output must be an empty file that is no more open to others
than FILE. With --token, it must be yours alone. Exits 0, or 1 if nothing could be printed.`,
		Example: "  install -m 600 /dev/null new.conf\n" +
			"  kubelet-ready edit-kubeconfig /etc/kubernetes/kubelet.conf --ca ca.crt >new.conf",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || cmd.Flags().NFlag() != 1 || token+certificate+ca+server == "" {
				return errEditUsage
			}
			if token == "TOKEN" {
				return errors.New("put the token itself in place of the word TOKEN")
			}
			edit := useToken(token)
			switch {
			case certificate != "":
				edit = useCertificate(absolute(certificate))
			case ca != "":
				edit = embedCA(absolute(ca))
			case strings.HasPrefix(strings.ToLower(server), "https://"):
				edit = useServer(server)
			case server != "":
				return errors.New("--server must begin with https://")
			}
			if err := printEdited(cmd.OutOrStdout(), absolute(args[0]), edit, token != ""); err != nil {
				return failure{err}
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(*cobra.Command, error) error { return errEditUsage })
	cmd.Flags().StringVar(&token, "token", "", "make `TOKEN` the user's only credential")
	cmd.Flags().StringVar(&certificate, "certificate", "", "read the user's certificate and key from `PATH`")
	cmd.Flags().StringVar(&ca, "ca", "", "embed the certificates in `PATH` as the cluster's CA")
	cmd.Flags().StringVar(&server, "server", "", "make `URL` the cluster's server")
	return cmd
}

func absolute(path string) host.Path {
	path, _ = filepath.Abs(path) // Without a working directory, the read that follows fails.
	return host.Path(path)
}

// printEdited prints only into a file that no one can read who could not read the same secrets before.
func printEdited(stdout io.Writer, source host.Path, edit kubeconfigEdit, addsToken bool) error {
	edited, err := applyEdit(source, edit)
	if err != nil {
		return err
	}
	allowed := unix.Stat_t{Uid: uint32(os.Geteuid())}
	if !addsToken && unix.Stat(string(source), &allowed) != nil {
		return errors.New("FILE has gone since it was read")
	}
	out, ok := stdout.(*os.File)
	if !ok || !isEmptyFile(out, &allowed) {
		return errors.New("a kubeconfig holds secrets, so standard output must be an empty file of yours " +
			"that others cannot read: make one with install -m 600 /dev/null FILE")
	}
	if _, err := out.Write(edited); err != nil {
		return err
	}
	return out.Sync()
}

// isEmptyFile reports whether a file is regular and empty, and is open only to this user and to those in allowed.
func isEmptyFile(file *os.File, allowed *unix.Stat_t) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size != 0 {
		return false
	}
	modes := allowed.Mode | 0o700
	if stat.Gid != allowed.Gid && modes&0o004 == 0 {
		modes &^= 0o070
	}
	ownerMayRead := stat.Uid == allowed.Uid || int(stat.Uid) == os.Geteuid()
	return ownerMayRead && stat.Mode&0o777&^modes == 0
}
