package credential

import (
	"fmt"
	"os"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelet-ready/kubelet-ready/internal/host"
	"github.com/kubelet-ready/kubelet-ready/internal/testkit/fixture"
)

func TestCredentialIsKeptUntilItExpires(t *testing.T) {
	const version = "client.authentication.k8s.io/v1beta1"
	for name, tc := range map[string]struct {
		lifetime, age time.Duration
		kept          bool
	}{
		"in date":                {14 * time.Minute, time.Minute, true},
		"expired":                {-time.Second, time.Minute, false},
		"expired from the start": {-time.Hour, -time.Hour, true},
	} {
		output := fmt.Sprintf(`{"apiVersion":%q,"kind":"ExecCredential","status":{"token":"t","expirationTimestamp":%q}}`,
			version, time.Now().Add(tc.lifetime).Format(time.RFC3339))
		plugin := &clientcmdapi.ExecConfig{APIVersion: version, Command: "echo", Args: []string{output}}
		config := &rest.Config{ExecProvider: plugin}
		var cache PluginCache
		_, _, err := cache.Resolve(t.Context(), config, host.ProgramSetting{Env: os.Environ()})
		fixture.Must(t, err)
		cache.obtained = cache.obtained.Add(-tc.age)
		resolved, kept, err := cache.Resolve(t.Context(), config, host.ProgramSetting{Env: os.Environ()})
		if err != nil || kept != tc.kept || resolved.BearerToken != "t" {
			t.Errorf("%s: kept is %t, with the error %v", name, kept, err)
		}
	}
}
