//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

var (
	stateCount = flag.Int("states", 3, "how many states of three control planes TestSiteStates repairs")
	stateSeed  = flag.Uint64("state-seed", 1, "the seed that chooses those states")
)

// A machineState is one that a control plane can be in.
type machineState struct {
	name  string
	cause func(site, *cluster.Machine)
	// votes is set if its etcd takes part, and serves if its API server works while there is a quorum.
	votes, serves bool
}

var machineStates = []machineState{
	{"healthy", func(site, *cluster.Machine) {}, true, true},
	{"expiring", site.letExpireSoon, true, true},
	{"expired", site.expireWhileRunning, true, false},
	{"expired at boot", site.bootAfterExpiry, false, false},
	{"off", site.switchOff, false, false},
	{"cut off", site.cutOff, false, false},
}

func (s site) letExpireSoon(m *cluster.Machine) { m.Age(time.Now().Add(10*day + time.Hour)) }

// expireWhileRunning relies on etcd and the API server, which both come to show the certificates in their files.
func (s site) expireWhileRunning(m *cluster.Machine) { m.Age(time.Now().Add(-day)) }

func (s site) bootAfterExpiry(m *cluster.Machine) {
	m.SwitchOff()
	m.Age(time.Now().Add(-day))
	m.AgeFiles(cluster.CertDir+"/kubelet-client-2*.pem", time.Now().Add(-day))
	m.SwitchOn()
}

// TestSiteStates repairs each state by doctor's steps alone, from a machine that the seed chooses too.
func TestSiteStates(t *testing.T) {
	part := siteParts(t)
	random := rand.New(rand.NewPCG(*stateSeed, 0))
	for number := 1; number <= *stateCount; {
		var states []machineState
		var names []string
		for range 3 {
			state := machineStates[random.IntN(len(machineStates))]
			states, names = append(states, state), append(names, state.name)
		}
		start := random.IntN(3)
		if names[start] == "off" {
			continue
		}
		part(fmt.Sprint(number), func(s site) {
			s.t.Logf("%s, from cp-%d", strings.Join(names, ", "), start+1)
			s.repairStates(states, s.cp(start+1))
		})
		number++
	}
}

func (s site) repairStates(states []machineState, start *cluster.Machine) {
	var votes int
	for i, state := range states {
		state.cause(s, s.cp(i+1))
		if state.votes {
			votes++
		}
	}
	// A member notices a lost peer after 5 s, and the balancer needs as long.
	time.Sleep(8 * time.Second)
	serves := votes >= 2 && slices.ContainsFunc(states, func(state machineState) bool { return state.serves })
	s.whileWriting(serves, func() { s.operate(start, 0) })
}
