// Package progress lets a log record carry what has happened as a typed value, in its context. A handler can then show
// it to a person without reading the record's text, and every other handler sees an ordinary record.
package progress

import "context"

// Kind is what has happened.
type Kind int

// The kinds of Event.
const (
	Waiting Kind = iota
	Warning
	Ready
)

// Event is a change in the verdict of a wait, or a reminder of it.
type Event struct {
	Kind         Kind
	Reason, Text string
}

type key struct{}

// With returns the context in which to log the record of an event.
func With[Reason ~string](kind Kind, reason Reason, text string) context.Context {
	return context.WithValue(context.Background(), key{}, Event{kind, string(reason), text})
}

// From returns the event of the record that was logged in ctx, if it has one.
func From(ctx context.Context) (Event, bool) {
	e, ok := ctx.Value(key{}).(Event)
	return e, ok
}
