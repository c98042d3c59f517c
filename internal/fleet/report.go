package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
	"github.com/kubelet-ready/kubelet-ready/internal/report"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// quote returns text from outside between quotation marks, so that it cannot pass for this program's.
func quote(text redact.Text) string { return strconv.Quote(text.String()) }

// word returns a name from outside as it is, if it is plain, and otherwise quoted.
func word(name string) string {
	if kube.IsPlainName(name) {
		return name
	}
	return quote(redact.Quote(name))
}

// newReport judges what was seen. All text is escaped in this file.
func newReport(opts Options, s *cluster) Report {
	r := Report{Nodes: []Node{}, Server: redact.Printable(s.server), CheckedAt: s.now.UTC().Truncate(time.Second)}
	machines := s.sortedMachines()
	counts := map[report.Verdict]int{}
	var triedForLogs []*machine
	for _, m := range machines {
		m.result = m.judge(s.now)
		if m.log != nil && m.node.Ready && !m.isSilent(s.now) {
			triedForLogs = append(triedForLogs, m)
		}
		node := Node{
			NodeName:     redact.Printable(m.name),
			Verdict:      m.result.Status.Verdict(),
			Finding:      opts.printable(m.result.Finding),
			LogServed:    m.log.wasServed(),
			PodStarted:   m.trial != nil && m.trial.Passes(),
			Unregistered: m.node == nil,
			Deleting:     m.deleting,
			Notes:        printable(slices.Concat(m.notes, m.noteSkew())),
		}
		r.Nodes = append(r.Nodes, node)
		if !m.deleting {
			counts[node.Verdict]++
		}
	}
	switch {
	case s.listErr != nil:
		r.Error = new(opts.printable(s.explainListError()))
	case len(machines) == 0:
		r.Error = new(opts.printable(opts.noNodes()))
	}
	if fault := s.missingLeaders(); fault != nil {
		r.ControlPlane = new(opts.printable(*fault))
	}
	// A few chosen nodes say nothing of the rest.
	if fault := sharedLogFault(triedForLogs); fault != nil && opts.Names == nil && opts.Selector == "" {
		r.Logs = new(opts.printable(*fault))
	}
	for _, warning := range s.warnings(machines) {
		r.Warnings = append(r.Warnings, opts.printable(warning))
	}
	if cert := s.serverCertificate; cert != nil {
		r.ServerCertificate = &Validity{cert.NotBefore, cert.NotAfter}
	}
	gaps, serverFailed := s.noteGaps()
	r.Notes = printable(slices.Concat(
		noteSharedSilence(machines, s.now), s.noteBadBackend(), s.noteDenied(), s.noteUntriedLogs(machines), gaps,
		opts.noteChart(machines, s.now)))
	switch {
	case counts[report.Broken] > 0 || r.ControlPlane != nil:
		r.Verdict = report.Broken
	case counts[report.Unknown] > 0 || r.Error != nil || serverFailed:
		r.Verdict = report.Unknown
	default:
		r.Verdict = report.Works
	}
	return r
}

func (opts Options) noNodes() report.Finding {
	r := report.Finding{Reason: report.Undetermined, Message: "the cluster has no Node"}
	if opts.Selector != "" {
		r.Message = "no Node matches " + opts.Selector
		r.Steps = []report.Step{report.OnControlPlane("check the labels", "kubectl get nodes --show-labels")}
	}
	return r
}

// printable also gives each command of kubectl, and this one, the flags that chose the cluster, or it would go to
// another one.
func (opts Options) printable(f report.Finding) report.Finding {
	var flags string
	if opts.Kubeconfig != "" {
		flags += " --kubeconfig=" + report.ShellQuote(opts.Kubeconfig)
	}
	if opts.Context != "" {
		flags += " --context=" + report.ShellQuote(opts.Context)
	}
	f.Steps = slices.Clone(f.Steps)
	for i, step := range f.Steps {
		if rest, isOwn := strings.CutPrefix(step.Command, report.NodesCommand); isOwn {
			f.Steps[i].Command = cmp.Or(opts.TypedAs, report.NodesCommand) + rest + flags
		} else if strings.HasPrefix(step.Command, "kubectl ") {
			f.Steps[i].Command += flags
		}
	}
	return f.Printable()
}

func printable(texts []string) []string {
	for i, text := range texts {
		texts[i] = redact.Printable(text)
	}
	return texts
}

func (m *machine) noteSkew() []string {
	if m.heartbeat.skew.Abs() <= time.Minute {
		return nil
	}
	return []string{m.describeSkew()}
}

// noteGaps says what could not be read. serverFailed is set if that was for another cause than the user's permissions.
func (s *cluster) noteGaps() (notes []string, serverFailed bool) {
	for from, err := range s.gaps {
		if isForbidden(err) {
			notes = append(notes, fmt.Sprintf("you may not %s, so %s", from.right, from.consequence))
			continue
		}
		serverFailed = true
		notes = append(notes, fmt.Sprintf("the request to %s has failed, so %s: %s",
			from.right, from.consequence, s.quoteErr(err)))
	}
	slices.Sort(notes)
	return notes, serverFailed
}

func (s *cluster) noteUntriedLogs(machines []*machine) (notes []string) {
	if s.unsampled > 0 {
		notes = append(notes, fmt.Sprintf("logs were tried through a sample of %d of the %d Ready nodes; "+
			"to try others, name them or use a selector", sampleSize, sampleSize+s.unsampled))
	}
	empty := slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool {
		return !m.runsNoPod || m.log != nil || !m.result.Passes()
	})
	if len(empty) > 0 {
		where := empty[0].name
		if len(empty) > 1 {
			where += fmt.Sprintf(" and %d more", len(empty)-1)
		}
		notes = append(notes, fmt.Sprintf("no log was tried through %s, where no container runs", where))
	}
	return notes
}

func (s *cluster) noteBadBackend() []string {
	if s.badBackend == nil {
		return nil
	}
	return []string{"some connections to the server fail and others work, as with one bad backend behind a load " +
		"balancer; run doctor on each control plane: " + s.quoteErr(s.badBackend)}
}

// noteDenied gives one note for all, since anyone with a token can make any number of requests.
func (s *cluster) noteDenied() []string {
	if len(s.denied) == 0 {
		return nil
	}
	newest := slices.MaxFunc(s.denied, func(a, b *openCSR) int {
		return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.node, b.node))
	})
	note := fmt.Sprintf("%s has no Node, and %s", newest.node, newest.message)
	if more := len(s.denied) - 1; more > 0 {
		note += fmt.Sprintf("; kubectl get csr lists the denied CSRs of %d more such names", more)
	}
	return []string{note}
}

func (opts Options) noteChart(machines []*machine, now time.Time) []string {
	if !slices.ContainsFunc(machines, func(m *machine) bool { return m.hasNoChart && m.isSilent(now) }) {
		return nil
	}
	return []string{fmt.Sprintf("a pod of kubelet-ready's chart could say whether the credential works "+
		"on a node without heartbeats; if the chart is not in %s, use --chart-namespace", opts.ChartNamespace)}
}

// noteSharedSilence names the largest set of nodes whose last heartbeats lie within a minute, if it has three or more.
func noteSharedSilence(machines []*machine, now time.Time) []string {
	var times []time.Time
	for _, m := range machines {
		if m.isSilent(now) && !m.deleting && !m.silentSince().IsZero() {
			times = append(times, m.silentSince())
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	var most []time.Time
	first := 0
	for last := range times {
		for times[last].Sub(times[first]) > time.Minute {
			first++
		}
		if together := times[first : last+1]; len(together) > len(most) {
			most = together
		}
	}
	if len(most) < 3 {
		return nil
	}
	return []string{fmt.Sprintf("%d nodes stopped sending heartbeats within a minute of %s, "+
		"so they probably share a cause: look first at their network or zone, "+
		"the API server's load balancer, and what was changed then",
		len(most), report.Stamp(most[0]))}
}
