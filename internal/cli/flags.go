//go:build linux

package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/screen"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// A command is a verb with its flags.
type command struct {
	verb
	version string
	probe.Options
	logFormat        string
	logLevel         slog.Level
	output           string
	listen           string
	mainPID          int
	detailedExitCode bool
	// commandLine is what wait runs once it is ready.
	commandLine []string

	logs *logQueue
	// terminal is the one of standard error.
	terminal screen.Terminal
	printing atomic.Bool // It is set during a write to standard output.
}

// complete adds the environment and the arguments to the flags that were parsed.
func (c *command) complete(flags *pflag.FlagSet, args []string) error {
	if pid := os.Getenv("MAINPID"); pid != "" && c.name == "wait" {
		n, err := strconv.ParseInt(pid, 10, 32)
		if err != nil || n <= 0 {
			return fmt.Errorf("MAINPID is %q, not a process id", pid)
		}
		c.mainPID = int(n)
		if !flags.Changed("timeout") {
			c.Timeout = time.Minute // systemd stops a unit that has not started after 90 s.
		}
	}
	if err := fromEnvironment(flags); err != nil {
		return err
	}
	switch c.commandLine = args; {
	case len(args) > 0 && flags.ArgsLenAtDash() != 0:
		return fmt.Errorf("unexpected argument %q: a command to run comes after --", args[0])
	case len(args) == 0 && flags.ArgsLenAtDash() == 0:
		return errors.New("no command follows --")
	case c.Offline && (c.RequireNode || c.RequireHeartbeat || c.RequireNodeReady):
		return errors.New("--require=node, heartbeat and node-ready need the server, which --offline rules out")
	}
	return nil
}

// defineFlags names each flag's value between back quotes, as pflag's help expects.
func (c *command) defineFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	choice := func(target *string, name, shorthand, usage string, choices ...string) {
		f.FuncP(name, shorthand, usage, oneOf(target, choices...))
		offer(cmd, name, choices...)
	}
	switch c.name {
	case "doctor", "check":
		choice(&c.output, "output", "o", "print the report as `FORMAT`: text, json or line (default text)",
			"text", "json", "line")
	case "wait":
		c.Timeout = 5 * time.Minute
		f.Func("timeout", "give up after `TIME`; 0 is for ever (default 5m; 60s if $MAINPID is set)", atLeast(&c.Timeout, 0))
		choice(&c.output, "output", "o", "print the last report on standard output as `FORMAT`: json", "json")
	case "serve":
		c.listen = "127.0.0.1:10281"
		f.Func("listen", "serve at `ADDRESS` (default 127.0.0.1:10281)", c.setListen)
		f.Func("interval", "try a ready credential again after about `TIME` (default 1m)",
			atLeast(&c.Interval, time.Nanosecond))
		f.Func("exit-after", "exit 1 after `TIME` without a usable credential", atLeast(&c.GiveUpAfter, 0))
	}

	if c.name == "check" {
		f.BoolVar(&c.detailedExitCode, "detailed-exit-code", false,
			"exit 3 if the credential could not be tested, as when the server is down")
	}
	if c.name == "doctor" || c.name == "boot-report" {
		f.Func("skip", "leave out these `CHECKS`, such as pressure,kubelet-api", c.skip)
		_ = cmd.RegisterFlagCompletionFunc("skip", completeList(doctor.CheckNames()))
	}
	f.Func("require", "also require these `CHECKS`: "+strings.Join(requirable, ","), c.require)
	_ = cmd.RegisterFlagCompletionFunc("require", completeList(requirable)) // This fails only for an unknown flag.
	f.BoolVar(&c.Strict, "strict", false, "fail on any warning")
	f.BoolVar(&c.Offline, "offline", false, "check the files alone")
	f.StringVar(&c.NodeName, "node-name", "", "require the server to see system:node:`NAME`")
	f.StringVar(&c.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: the kubelet's own, or a known location)")
	f.StringVar(&c.CertDir, "cert-dir", "", "the pki `DIR` (default: the kubelet's own)")
	f.StringVar(&c.BootstrapKubeconfig, "bootstrap-kubeconfig", "",
		"the `FILE` with which to explain a missing or expired certificate")
	f.StringVar(&c.HostRoot, "host-root", "/", "the `DIR` at which the node's root is mounted; all paths lie inside")
	f.BoolVar(&c.ChrootPlugin, "chroot-plugin", false, "run the kubeconfig's credential plugin inside --host-root")
	f.Func("request-timeout", "the `TIME` for one attempt, a credential plugin included (default 10s)",
		atLeast(&c.RequestTimeout, time.Nanosecond))
	choice(&c.logFormat, "log-format", "", "log on standard error as `FORMAT`: text or json (default text)",
		"text", "json")
	f.Func("log-level", "log from `LEVEL`: debug, info, warn or error (default info)", c.setLogLevel)
	offer(cmd, "log-level", "debug", "info", "warn", "error")
}

var requirable = []string{
	report.NodeCheck, report.HeartbeatCheck, report.NodeReadyCheck, report.ServingCertificateCheck,
}

// completeList completes the last name in a list.
func completeList(names []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (lists []string, _ cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, name := range names {
			if !slices.Contains(strings.Split(earlier, ","), name) {
				lists = append(lists, earlier+name)
			}
		}
		return lists, cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *command) skip(list string) error {
	c.Skip = append(c.Skip, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
	return doctor.ValidateCheckNames(c.Skip)
}

func (c *command) setListen(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return errors.New("use HOST:PORT or :PORT")
	}
	c.listen = address
	return nil
}

func (c *command) setLogLevel(level string) error {
	if c.logLevel.UnmarshalText([]byte(level)) != nil {
		return errors.New("use debug, info, warn or error")
	}
	return nil
}

// fromEnvironment gives each flag that was not set the value of its environment variable.
func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "KUBELET_READY_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed && f.Name != "help" && err == nil {
			if problem := flags.Set(f.Name, value); problem != nil {
				err = fmt.Errorf("%s: %w", name, problem)
			}
		}
	})
	return err
}

func (c *command) require(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		switch strings.TrimSpace(name) {
		case report.NodeCheck:
			c.RequireNode = true
		case report.HeartbeatCheck:
			c.RequireHeartbeat = true
		case report.NodeReadyCheck:
			c.RequireNodeReady = true
		case report.ServingCertificateCheck:
			c.RequireServingCertificate = true
		case "":
		default:
			return errors.New("use node, heartbeat, node-ready or serving-certificate")
		}
	}
	return nil
}

func atLeast(target *time.Duration, least time.Duration) func(string) error {
	return func(value string) (err error) {
		switch *target, err = time.ParseDuration(value); {
		case err != nil:
			return errors.New("use a duration with a unit, such as 30s or 5m")
		case *target < 0:
			return errors.New("it cannot be negative")
		case *target < least:
			return errors.New("it cannot be zero")
		}
		return nil
	}
}
