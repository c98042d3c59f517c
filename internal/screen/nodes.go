package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-ready/kubelet-ready/internal/fleet"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
)

// maxRows keeps one large group from pushing the others off the screen.
const maxRows = 20

// Nodes returns the screen of the command nodes. It has the notes on each node only if the user has named them.
func Nodes(r fleet.Report, named bool, t Terminal) string {
	p := &page{Terminal: t}
	var proven, healthy, deleting, troubled []fleet.Node
	for _, node := range r.Nodes {
		switch {
		case node.PodStarted:
			proven = append(proven, node)
		case node.Verdict == report.Works:
			healthy = append(healthy, node)
		case node.Deleting:
			deleting = append(deleting, node)
		default:
			troubled = append(troubled, node)
		}
	}
	p.line(p.nodesHeadline(r, troubled))
	if r.Error != nil {
		p.indented(r.Error.Message)
		p.nodeSteps(r.Error.Steps)
	}
	if fault := r.ControlPlane; fault != nil {
		p.clusterFinding(red, string(fault.Reason), *fault)
	}
	if fault := r.Logs; fault != nil {
		p.clusterFinding(red, string(fault.Reason), *fault)
	}
	for _, group := range groupByCause(troubled) {
		if r.Logs == nil || group[0].Reason != r.Logs.Reason {
			p.nodeGroup(group)
		}
	}
	for _, warning := range r.Warnings {
		p.clusterFinding(yellow, "Warning: "+string(warning.Reason), warning)
	}
	hasFindings := r.Error != nil || r.ControlPlane != nil || troubled != nil || r.Warnings != nil
	if len(r.Nodes)+len(r.Notes) > 0 && hasFindings {
		p.line("")
	}
	if proven != nil {
		p.paragraph("", 0, count(len(proven), "node works", "nodes work")+": a new pod has started, and its log was read.")
	}
	if healthy != nil {
		p.paragraph("", 0, count(len(healthy), "node is", "nodes are")+
			" Ready, with no sign of a fault. Without --start-pod, cannot tell whether a new pod starts.")
	}
	if deleting != nil {
		p.paragraph("", 0, count(len(deleting), "node is", "nodes are")+" being deleted, which is no fault.")
	}
	for _, note := range r.Notes {
		p.note(note)
	}
	if named {
		for _, node := range r.Nodes {
			for _, note := range node.Notes {
				p.note(node.NodeName + ": " + note)
			}
		}
	}
	return p.String()
}

func (p *page) nodesHeadline(r fleet.Report, troubled []fleet.Node) string {
	var registered, broken, waiting int
	for _, node := range r.Nodes {
		switch isBroken := node.Verdict == report.Broken; {
		case node.Unregistered && isBroken:
			waiting++
		case !node.Unregistered && isBroken:
			registered, broken = registered+1, broken+1
		case !node.Unregistered:
			registered++
		}
	}
	inDoubt := len(slices.DeleteFunc(slices.Clone(troubled), func(node fleet.Node) bool { return node.Unregistered }))
	ofAll := func(n int) string { return fmt.Sprintf("%d of %s", n, count(registered, "node", "nodes")) }
	var headline string
	switch {
	case r.ControlPlane != nil:
		headline = p.paint(red, "CONTROL PLANE NOT WORKING")
	case r.Logs != nil:
		headline = p.paint(red, "LOGS AND EXEC NOT WORKING")
	case broken > 0:
		headline = p.paint(red, strings.ToUpper(ofAll(broken))+" NOT WORKING")
	case waiting > 0:
		headline = p.paint(red, strings.ToUpper(count(waiting, "machine waits", "machines wait"))+" FOR A CERTIFICATE")
	case r.Error != nil:
		headline = p.paint(yellow, "CANNOT TELL: "+string(r.Error.Reason))
	case inDoubt > 0:
		headline = p.paint(yellow, "CANNOT TELL: "+ofAll(inDoubt)+" in doubt")
	case len(troubled) > 0:
		headline = p.paint(yellow, "CANNOT TELL: "+count(len(troubled), "name has", "names have")+" no Node")
	case r.Verdict == report.Unknown:
		headline = p.paint(yellow, "CANNOT TELL: only a part could be read")
	case r.Warnings != nil:
		headline = p.paint(yellow, "NO FAULT SEEN, with warnings,")
	default:
		headline = p.paint(green, "NO FAULT SEEN")
	}
	if r.Server == "" {
		return headline
	}
	return headline + " at " + r.Server
}

func (p *page) clusterFinding(color style, title string, found report.Finding) {
	p.heading(color, title)
	p.indented(found.Message)
	p.nodeSteps(found.Steps)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// groupByCause returns the groups that do not work before those in doubt, and among each the largest first.
func groupByCause(nodes []fleet.Node) (groups [][]fleet.Node) {
	for _, node := range nodes {
		i := slices.IndexFunc(groups, func(group []fleet.Node) bool {
			first := group[0]
			return first.Verdict == node.Verdict && first.Reason == node.Reason && first.Unregistered == node.Unregistered
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], node)
	}
	slices.SortStableFunc(groups, func(a, b []fleet.Node) int {
		return cmp.Or(cmp.Compare(a[0].Verdict, b[0].Verdict), len(b)-len(a))
	})
	return groups
}

func (p *page) nodeGroup(group []fleet.Node) {
	title := fmt.Sprintf("%s (%s)", group[0].Reason, count(len(group), "node", "nodes"))
	if group[0].Unregistered {
		title = fmt.Sprintf("%s (%s without a Node)", group[0].Reason, count(len(group), "name", "names"))
	}
	if group[0].Verdict == report.Broken {
		p.heading(red, title)
	} else {
		p.heading(yellow, "Cannot tell: "+title)
	}
	shown := group[:min(len(group), maxRows)]
	var width int
	for _, node := range shown {
		width = max(width, len(node.NodeName))
	}
	var here, onNode []report.Step
	for _, node := range shown {
		p.row(node.NodeName, width, node.Message)
		for _, step := range node.Steps {
			if step.On == report.Node && !slices.Contains(onNode, step) {
				onNode = append(onNode, step)
			} else if step.On != report.Node && !slices.Contains(here, step) {
				here = append(here, step)
			}
		}
	}
	if more := len(group) - len(shown); more > 0 {
		p.indented(fmt.Sprintf("and %d more; -o json lists them all", more))
	}
	p.nodeSteps(append(here, onNode...))
}

// row puts the message below the name where a terminal leaves it too little room.
func (p *page) row(name string, width int, message string) {
	const leastRoom = 40
	if p.Width > 0 && p.Width-width < leastRoom {
		p.indented(name)
		name, width = "", 6
	}
	prefix := fmt.Sprintf("  %-*s  ", width, name)
	p.paragraph(prefix, len(prefix), message)
}

// nodeSteps says where to take only those on the node. The others are for the machine at which the reader sits.
func (p *page) nodeSteps(steps []report.Step) {
	if len(steps) > 0 {
		p.line(p.paint(bold, "What to do:"))
	}
	for i, step := range steps {
		text := step.Text
		if step.On == report.Node {
			text = "on the node, " + text
		}
		p.step(i+1, text, step.Command)
	}
}
