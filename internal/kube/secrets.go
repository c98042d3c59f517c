package kube

import (
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"

	"github.com/kubelet-ready/kubelet-ready/internal/report/redact"
)

// Secrets returns what a config holds in confidence, and what a server or a program could therefore repeat.
func Secrets(config *rest.Config) redact.Secrets {
	secrets := redact.Secrets{config.BearerToken}
	secrets.AddLogin(url.UserPassword(config.Username, config.Password))
	server, err := url.Parse(config.Host)
	if err == nil {
		secrets.AddLogin(server.User)
	}
	if err == nil && config.Proxy != nil {
		if proxy, _ := config.Proxy(&http.Request{URL: server}); proxy != nil {
			secrets.AddLogin(proxy.User)
		}
	}
	if plugin := config.ExecProvider; plugin != nil {
		var env []string
		for _, v := range plugin.Env {
			env = append(env, v.Name+"="+v.Value)
		}
		secrets.AddSettings(env, append([]string{plugin.Command}, plugin.Args...))
	}
	return secrets
}
