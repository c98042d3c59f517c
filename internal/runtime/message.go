package runtime

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is one in the wire format of protocol buffers. A field that is absent or truncated reads as zero.
type message []byte

func withBytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), value)
}

func withTrue(field protowire.Number) message {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), 1)
}

// values yields each encoded value of a field.
func (m message) values(field protowire.Number, kind protowire.Type) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := m; len(rest) > 0; {
			number, foundKind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			_, _, tagLength := protowire.ConsumeTag(rest)
			if number == field && foundKind == kind && !yield(rest[tagLength:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// children returns the messages in a repeated field.
func (m message) children(field protowire.Number) (children []message) {
	for value := range m.values(field, protowire.BytesType) {
		child, _ := protowire.ConsumeBytes(value)
		children = append(children, child)
	}
	return children
}

func (m message) child(field protowire.Number) (child message) {
	for value := range m.values(field, protowire.BytesType) {
		child, _ = protowire.ConsumeBytes(value)
	}
	return child
}

func (m message) text(field protowire.Number) string { return string(m.child(field)) }

func (m message) number(field protowire.Number) (n uint64) {
	for value := range m.values(field, protowire.VarintType) {
		n, _ = protowire.ConsumeVarint(value)
	}
	return n
}

// entry returns one value of a field that is a map.
func (m message) entry(field protowire.Number, key string) []byte {
	const keyField, valueField = 1, 2
	for _, entry := range m.children(field) {
		if entry.text(keyField) == key {
			return entry.child(valueField)
		}
	}
	return nil
}
