//go:build linux

package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-ready/kubelet-ready/internal/hostfs"
	"github.com/kubelet-ready/kubelet-ready/internal/kubeedit"
)

func newEditKubeconfig() *cobra.Command {
	var token, certificate, ca, server string
	cmd := &cobra.Command{
		Use:   "edit-kubeconfig FILE",
		Short: "Print a kubeconfig with one change, for a repair",
		Long: `Print the kubeconfig FILE with one change to the user or the cluster of its current context.
The steps of a repair use this command. It does not change FILE, and reads no environment variable.

A kubeconfig holds secrets, so standard output must be an empty file that is no more open to others
than FILE. With --token, only its owner may read it. Exits 0, or 1 if nothing could be printed.`,
		Example: "  install -m 600 /dev/null new.conf\n" +
			"  kubelet-ready edit-kubeconfig /etc/kubernetes/kubelet.conf --ca ca.crt >new.conf",
		RunE: func(cmd *cobra.Command, args []string) error {
			// No error quotes an argument, since a token may have been put in the wrong place.
			if len(args) != 1 || cmd.Flags().NFlag() != 1 || token+certificate+ca+server == "" {
				return errors.New("edit-kubeconfig takes one file, and one of --token, --certificate, --ca and --server")
			}
			if token == "TOKEN" {
				return errors.New("put the token itself in place of the word TOKEN")
			}
			edit, allowed := kubeedit.UseToken(token), fs.FileMode(0o600)
			switch {
			case certificate != "":
				edit, allowed = kubeedit.UseCertificate(absolute(certificate)), fs.ModePerm
			case ca != "":
				edit, allowed = kubeedit.EmbedCA(absolute(ca)), fs.ModePerm
			case strings.HasPrefix(strings.ToLower(server), "https://"):
				edit, allowed = kubeedit.UseServer(server), fs.ModePerm
			case server != "":
				return errors.New("--server must begin with https://")
			}
			if err := printEdited(cmd.OutOrStdout(), absolute(args[0]), edit, allowed); err != nil {
				return failure{err}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&token, "token", "", "make `TOKEN` the user's only credential")
	cmd.Flags().StringVar(&certificate, "certificate", "", "read the user's certificate and key from `PATH`")
	cmd.Flags().StringVar(&ca, "ca", "", "embed the certificates in `PATH` as the cluster's CA")
	cmd.Flags().StringVar(&server, "server", "", "make `URL` the cluster's server")
	return cmd
}

func absolute(path string) hostfs.Path {
	path, _ = filepath.Abs(path) // Without a working directory, the read that follows fails.
	return hostfs.Path(path)
}

// printEdited prints only into a file whose mode is within both allowed and the mode of the source.
func printEdited(stdout io.Writer, source hostfs.Path, edit kubeedit.Edit, allowed fs.FileMode) error {
	edited, err := kubeedit.Apply(source, edit)
	if err != nil {
		return err
	}
	sourceInfo, err := os.Stat(string(source))
	if err != nil {
		return err
	}
	allowed = (allowed & sourceInfo.Mode().Perm()) | 0o700
	out, ok := stdout.(*os.File)
	if !ok || !isEmptyFile(out, allowed) {
		return errors.New("a kubeconfig holds secrets, so standard output must be an empty file " +
			"that others cannot read: make one with install -m 600 /dev/null FILE")
	}
	if _, err := out.Write(edited); err != nil {
		return err
	}
	return out.Sync()
}

func isEmptyFile(file *os.File, allowed fs.FileMode) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0 && info.Mode().Perm()&^allowed == 0
}
