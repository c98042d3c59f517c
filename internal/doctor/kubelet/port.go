package kubelet

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/kubelet-ready/kubelet-ready/internal/doctor/check"
	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// A TakenPort is one that a program could not listen on.
type TakenPort struct {
	Number int
	// Owner is the process that has it now, and Unit the service whose main process that is. A transient
	// service has no file, and so cannot be disabled.
	Owner       host.Process
	Unit        string
	IsTransient bool
}

// ReadTakenPort returns the port that a program's error says is in use, or nil if there is none or it is free by now.
func ReadTakenPort(ctx context.Context, said redact.Text) *TakenPort {
	names := said.Names(regexp.MustCompile(portIsTaken))
	if names == nil {
		return nil
	}
	number, _ := strconv.Atoi(names[0])
	port := &TakenPort{Number: number, Owner: host.Local.PortOwner(number)}
	if port.Owner.PID == 0 {
		return nil
	}
	if service := host.Local.ServiceOf(port.Owner.PID); service != "" {
		if u, _ := host.Local.Unit(ctx, service); u.Number("MainPID") == port.Owner.PID {
			port.Unit, port.IsTransient = service, u.Get("Transient") == "yes"
		}
	}
	return port
}

// Conflict names the port's owner, and says how to free the port for that program.
func (p *TakenPort) Conflict(program string) *report.Finding {
	message := fmt.Sprintf("the port %d is held by the process %d, %s", p.Number, p.Owner.PID, p.Owner.Name)
	if p.Unit == "" {
		return report.Because(message, report.OnNode("stop that process, or give it another port", ""))
	}
	how, command := "stop it and keep it from starting at boot", "systemctl disable --now "
	if p.IsTransient {
		how, command = "stop it", "systemctl stop "
	}
	text := fmt.Sprintf("unless this machine needs that service more than %s, %s", program, how)
	return report.Because(message+", of "+p.Unit, report.OnNode(text, command+check.UnitWord(p.Unit)))
}
