package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"time"

	"k8s.io/client-go/rest"
)

// ServerTime returns the server's time, or zero if that is not known. It sends no
// credential. Since this machine's clock is in doubt, the server's certificate
// need only have been good on its own first or last day.
func ServerTime(ctx context.Context, config *rest.Config) time.Time {
	date, err := clockAt(ctx, config, time.Now())
	failure, _ := errors.AsType[*Error](err)
	if failure == nil || failure.Kind != OutOfDate {
		return date
	}
	if date, _ = clockAt(ctx, config, failure.Certificate.NotAfter); date.IsZero() {
		date, _ = clockAt(ctx, config, failure.Certificate.NotBefore)
	}
	return date
}

func clockAt(ctx context.Context, config *rest.Config, verifyAt time.Time) (time.Time, error) {
	c, err := NewClient(WithoutCredentials(config))
	if err != nil {
		return time.Time{}, err
	}
	defer c.Close()
	c.transport.TLSClientConfig = cmp.Or(c.transport.TLSClientConfig, &tls.Config{})
	c.transport.TLSClientConfig.Time = func() time.Time { return verifyAt }
	err = c.Ping(ctx)
	return c.date, err
}
