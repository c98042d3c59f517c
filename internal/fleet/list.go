package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"
)

const (
	pageSize = "500"
	// maxObject is more than etcd takes by default, even after JSON has escaped each byte.
	maxObject = 16 << 20
)

var errNoList = errors.New("it is not a list of objects")

// list passes each object of a collection to each, and holds only one of them at a time. It returns the server's time
// at the first page, whose state all later pages show too.
func list[T any](ctx context.Context, c *client, path string, selectors url.Values, each func(T)) (time.Time, error) {
	query := url.Values{"limit": {pageSize}}
	maps.Copy(query, selectors)
	var now time.Time
	for {
		var next string
		err := c.get(ctx, request{path: path, query: query, read: func(response *http.Response) (err error) {
			if now.IsZero() {
				now = dateOf(response)
			}
			next, err = readPage(response.Body, each)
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

// readPage returns the token for the next page, or "".
func readPage[T any](body io.Reader, each func(T)) (next string, _ error) {
	room := &io.LimitedReader{R: body, N: maxObject}
	page := json.NewDecoder(room)
	if err := expect(page, '{'); err != nil {
		return "", err
	}
	var metadata struct{ Continue string }
	hasItems := false
	for page.More() {
		field, err := page.Token()
		switch {
		case err != nil:
		case field == "metadata":
			err = page.Decode(&metadata)
		case field == "items":
			hasItems = true
			err = readItems(page, func(item T) {
				room.N = maxObject
				each(item)
			})
		default:
			err = page.Decode(new(json.RawMessage))
		}
		if err != nil {
			return "", err
		}
	}
	if !hasItems {
		return "", errNoList
	}
	return metadata.Continue, expect(page, '}')
}

func readItems[T any](page *json.Decoder, each func(T)) error {
	switch start, err := page.Token(); {
	case err != nil || start == nil: // An empty list may be spelled null.
		return err
	case start != json.Delim('['):
		return errNoList
	}
	for page.More() {
		var item T
		if err := page.Decode(&item); err != nil {
			return err
		}
		each(item)
	}
	return expect(page, ']')
}

func expect(page *json.Decoder, want json.Delim) error {
	token, err := page.Token()
	if err == nil && token != want {
		return errNoList
	}
	return err
}
