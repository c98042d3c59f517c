//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
	"github.com/kubelet-ready/kubelet-ready/test/e2e/internal/cluster"
)

// A writer changes an object through the balancer twice a second, each time on a new connection.
type writer struct {
	mu         sync.Mutex
	last       time.Time
	longestGap time.Duration
	count      int
}

func (s site) startWriter(ctx context.Context, writing *sync.WaitGroup) *writer {
	config, err := clientcmd.BuildConfigFromFlags("", s.AdminKubeconfig)
	fixture.Must(s.t, err)
	config.Timeout, config.NextProtos, config.QPS = 2*time.Second, []string{"http/1.1"}, -1
	client, err := kubernetes.NewForConfig(config)
	fixture.Must(s.t, err)
	w := &writer{}
	write := func() {
		patch := fmt.Sprintf(`{"metadata": {"annotations": {"written": "%d"}}}`, time.Now().UnixNano())
		result := client.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("namespaces").
			Name(metav1.NamespaceDefault).SetHeader("Connection", "close").MaxRetries(0).Body([]byte(patch)).Do(ctx)
		if result.Error() == nil {
			w.noteTime()
		}
	}
	writing.Go(func() {
		for ticks := time.Tick(time.Second / 2); ctx.Err() == nil; <-ticks {
			writing.Go(write)
		}
	})
	return w
}

// noteTime ends a gap, and returns the longest so far and how many there were.
func (w *writer) noteTime() (longestGap time.Duration, count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count > 0 {
		w.longestGap = max(w.longestGap, time.Since(w.last))
	}
	w.last, w.count = time.Now(), w.count+1
	return w.longestGap, w.count
}

func (w *writer) hasWritten() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.count > 0
}

// whileWriting runs a repair beside a writer. If the cluster serves before, no gap between writes may exceed 10 s. If
// it does not, it has to afterwards.
func (s site) whileWriting(serves bool, repair func()) {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer cancel()
	w := s.startWriter(ctx, &writing)
	if serves {
		cluster.Eventually(s.t, "a write before the repair", w.hasWritten)
	}
	repair()
	cluster.Eventually(s.t, "a write", w.hasWritten)
	gap, count := w.noteTime()
	s.t.Logf("%d writes, with a longest gap of %v", count-1, gap.Round(100*time.Millisecond))
	if serves && gap > 10*time.Second {
		s.t.Errorf("the repair has stopped a cluster that served")
	}
}
