package credential

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// minKeep bounds how often a plugin runs whose credentials seem expired from
// the start, as they do when this node's clock is ahead.
const minKeep = 5 * time.Second

// PluginCache keeps one plugin's credential until that expires or is rejected, as
// client-go does. Use a new one for another kubeconfig. The zero value is
// ready to use, and is safe for concurrent use.
type PluginCache struct {
	mu       sync.Mutex
	resolved *rest.Config
	expires  time.Time // It is zero if the credential never expires.
	obtained time.Time
}

// Resolve returns config with its plugin's credential in place of the plugin,
// and whether that is a credential from an earlier call. Its errors hold no
// secret, and never quote the plugin's standard output.
func (c *PluginCache) Resolve(
	ctx context.Context, config *rest.Config, setting host.ProgramSetting,
) (resolved *rest.Config, cached bool, _ error) {
	if resolved := c.current(); resolved != nil {
		return resolved, true, nil
	}
	given, err := obtainExecStatus(ctx, config, setting)
	if err != nil {
		return nil, false, fmt.Errorf("the credential plugin %s %w", redact.Command(config.ExecProvider.Command), err)
	}
	resolved = new(*config)
	resolved.ExecProvider, resolved.BearerToken = nil, given.Token
	resolved.CertData, resolved.KeyData = []byte(given.ClientCertificateData), []byte(given.ClientKeyData)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.resolved, c.obtained, c.expires = resolved, time.Now(), time.Time{}
	if given.ExpirationTimestamp != nil {
		c.expires = given.ExpirationTimestamp.Time
	}
	return resolved, false, nil
}

func (c *PluginCache) current() *rest.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if expired := !c.expires.IsZero() && time.Now().After(c.expires); expired && time.Since(c.obtained) > minKeep {
		return nil
	}
	return c.resolved
}

// Forget drops a credential that the server has rejected.
func (c *PluginCache) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resolved = nil
}
