package kube

import (
	"encoding/json"
	"errors"
	"io"
)

// MaxObject is more than etcd takes by default, even after JSON has escaped each byte.
const MaxObject = 16 << 20

var errNoList = errors.New("it is not a list of objects")

// ReadPage passes each object in one page of a list to each, and holds only one of them at a time. It returns the token
// for the next page, or "".
func ReadPage[T any](body io.Reader, each func(T)) (next string, _ error) {
	room := &io.LimitedReader{R: body, N: MaxObject}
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
				room.N = MaxObject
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
