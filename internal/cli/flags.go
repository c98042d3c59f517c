package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubelet-ready/kubelet-ready/internal/checkname"
	"github.com/kubelet-ready/kubelet-ready/probe"
)

// A command is a command line that has been understood.
type command struct {
	name string
	probe.Options
	logFormat string
	logLevel  slog.Level
	output    string
	listen    string
	mainPID   int
	then      []string // what wait runs once ready

	logs     *logQueue
	printing atomic.Bool // a write to standard output is under way
}

func parse(args []string) (*command, error) {
	if len(args) == 0 {
		return nil, errors.New("no command: use doctor, check, wait or serve")
	}
	c := &command{name: args[0]}
	switch c.name {
	case "help", "--help", "-h":
		return nil, pflag.ErrHelp
	case "--version":
		c.name = "version"
	case "doctor", "check", "wait", "serve", "version":
	default:
		if strings.HasPrefix(c.name, "-") {
			return nil, errors.New("flags come after the command: use doctor, check, wait or serve")
		}
		return nil, fmt.Errorf("unknown command %q: use doctor, check, wait or serve", c.name)
	}

	if pid := os.Getenv("MAINPID"); pid != "" && c.name == "wait" {
		n, err := strconv.ParseInt(pid, 10, 32)
		if err != nil || n <= 0 {
			return nil, fmt.Errorf("MAINPID is %q, not a process id", pid)
		}
		c.mainPID = int(n)
	}
	flags := c.flags()
	if err := parseFlags(flags, args[1:]); err != nil {
		return nil, err
	}
	if err := fromEnvironment(flags); err != nil {
		return nil, err
	}
	switch c.then = flags.Args(); {
	case len(c.then) > 0 && c.name != "wait":
		return nil, fmt.Errorf("%s takes no argument, but got %q", c.name, c.then[0])
	case len(c.then) > 0 && flags.ArgsLenAtDash() != 0:
		return nil, fmt.Errorf("unexpected argument %q: a command to run comes after --", c.then[0])
	case len(c.then) == 0 && flags.ArgsLenAtDash() == 0:
		return nil, errors.New("no command follows --")
	case c.Offline && (c.RequireNode || c.RequireHeartbeat || c.RequireNodeReady):
		return nil, errors.New("--require=node, heartbeat and node-ready need the server, which --offline rules out")
	}
	return c, nil
}

// flags defines the flags of c's command. They are described in usage.
func (c *command) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	if c.name == "version" {
		return f
	}
	f.StringVar(&c.Kubeconfig, "kubeconfig", "", "")
	f.StringVar(&c.CertDir, "cert-dir", "", "")
	f.StringVar(&c.HostRoot, "host-root", "/", "")
	f.StringVar(&c.BootstrapKubeconfig, "bootstrap-kubeconfig", "", "")
	f.StringVar(&c.NodeName, "node-name", "", "")
	f.BoolVar(&c.Offline, "offline", false, "")
	f.BoolVar(&c.Strict, "strict", false, "")
	f.Func("require", "", c.require)
	f.Func("request-timeout", "", atLeast(&c.RequestTimeout, time.Nanosecond))
	f.Func("log-format", "", oneOf(&c.logFormat, "text", "json"))
	f.Func("log-level", "", func(level string) error {
		if c.logLevel.UnmarshalText([]byte(level)) != nil {
			return errors.New("use debug, info, warn or error")
		}
		return nil
	})

	switch c.name {
	case "wait":
		c.Timeout = 5 * time.Minute
		if c.mainPID != 0 {
			c.Timeout = time.Minute // systemd stops a unit that has not started after 90 s
		}
		f.Func("timeout", "", atLeast(&c.Timeout, 0))
		f.Func("output", "", oneOf(&c.output, "json"))
	case "check", "doctor":
		f.Func("output", "", oneOf(&c.output, "text", "json", "line"))
	case "serve":
		c.listen = "127.0.0.1:10281"
		f.Func("listen", "", func(address string) error {
			if _, _, err := net.SplitHostPort(address); err != nil {
				return errors.New("use HOST:PORT or :PORT")
			}
			c.listen = address
			return nil
		})
		f.Func("interval", "", atLeast(&c.Interval, time.Nanosecond))
		f.Func("exit-after", "", atLeast(&c.GiveUpAfter, 0))
	}
	return f
}

// parseFlags takes only an exact -h or --help as a call for help. pflag would
// take -host-root for one too, and help exits with the status of "ready".
func parseFlags(flags *pflag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	if errors.Is(err, pflag.ErrHelp) && !slices.Contains(args, "-h") && !slices.Contains(args, "--help") {
		return errors.New("unknown flag: a flag such as --host-root takes two dashes")
	}
	return err
}

// fromEnvironment gives each flag that was not set the value of its twin.
func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "KUBELET_READY_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed && err == nil {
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
		case checkname.Node:
			c.RequireNode = true
		case checkname.Heartbeat:
			c.RequireHeartbeat = true
		case checkname.NodeReady:
			c.RequireNodeReady = true
		case checkname.ServingCertificate:
			c.RequireServingCertificate = true
		case "":
		default:
			return errors.New("use node, heartbeat, node-ready or serving-certificate")
		}
	}
	return nil
}

func oneOf(target *string, choices ...string) func(string) error {
	return func(value string) error {
		if value != "" && !slices.Contains(choices, value) {
			return fmt.Errorf("use %s", strings.Join(choices, " or "))
		}
		*target = value
		return nil
	}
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
