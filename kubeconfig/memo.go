package kubeconfig

import (
	"crypto/sha256"
	"encoding/binary"
)

type sum = [sha256.Size]byte

func sumOf(parts ...[]byte) (s sum) {
	h := sha256.New()
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint64(s[:0], uint64(len(part))))
		h.Write(part)
	}
	h.Sum(s[:0])
	return s
}

// memo keeps the last result for each of a fixed set of roles.
type memo[T any] map[string]remembered[T]

type remembered[T any] struct {
	input  sum
	result T
}

func (m *memo[T]) get(role string, input sum, compute func() T) T {
	if last, ok := (*m)[role]; ok && last.input == input {
		return last.result
	}
	if *m == nil {
		*m = memo[T]{}
	}
	result := compute()
	(*m)[role] = remembered[T]{input, result}
	return result
}
