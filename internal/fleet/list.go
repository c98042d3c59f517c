package fleet

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/kubelet-ready/kubelet-ready/internal/kube"
)

const pageSize = "500"

// list passes each object of a collection to each, and holds only one of them at a time. It returns the server's time
// at the first page, whose state all later pages show too.
func list[T any](ctx context.Context, c *client, path string, selectors url.Values, each func(T)) (time.Time, error) {
	query := url.Values{"limit": {pageSize}}
	maps.Copy(query, selectors)
	var now time.Time
	for {
		var next string
		err := c.do(ctx, request{path: path, query: query, read: func(response *http.Response) (err error) {
			if now.IsZero() {
				now = dateOf(response)
			}
			next, err = kube.ReadPage(response.Body, each)
			return err
		}})
		if err != nil || next == "" {
			return now, err
		}
		if next == query.Get("continue") {
			return now, badAnswer{errors.New("its pages do not end")}
		}
		query.Set("continue", next)
	}
}

// dateOf returns the server's time, since a workstation's clock may be wrong.
func dateOf(response *http.Response) time.Time {
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}
