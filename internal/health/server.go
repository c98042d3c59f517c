package health

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

const (
	maxConnections = 128
	// At that limit, a connection is closed to make room for a new one once the server has waited for its client for
	// clientGrace, or its client has waited for an answer for handlerGrace.
	clientGrace  = 50 * time.Millisecond
	handlerGrace = time.Second
)

// NewServer returns a server whose clients cannot use up the process's memory
// or descriptors, and cannot keep a new client out.
func NewServer(h *Handler) *http.Server {
	limit := &connectionLimit{max: maxConnections, open: map[net.Conn]time.Time{}}
	var descriptors syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors) == nil {
		limit.max = int(max(min(descriptors.Cur/4, maxConnections), 1))
	}
	return &http.Server{
		Handler: limit.noteAnswers(h),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState:      limit.track,
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   10 * time.Second,
		IdleTimeout:    30 * time.Second,
		MaxHeaderBytes: 8 << 10,

		DisableGeneralOptionsHandler: true,
	}
}

type connectionLimit struct {
	max  int
	mu   sync.Mutex
	open map[net.Conn]time.Time // Each connection may be closed from its time on.
}

// track is told of StateNew by the accept loop, so while it waits for room,
// further clients stay in the kernel's queue.
func (l *connectionLimit) track(conn net.Conn, state http.ConnState) {
	for state == http.StateNew && !l.makeRoom() {
		time.Sleep(time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch state {
	case http.StateNew, http.StateIdle:
		l.open[conn] = time.Now().Add(clientGrace)
	case http.StateActive:
		l.open[conn] = time.Now().Add(handlerGrace)
	default:
		delete(l.open, conn)
	}
}

type connKey struct{}

// noteAnswers shortens a connection's grace as soon as its answer begins. From then on, only its client can hold it up:
// by not sending the body that it announced, or by not reading.
func (l *connectionLimit) noteAnswers(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, _ := r.Context().Value(connKey{}).(net.Conn)
		begin := sync.OnceFunc(func() { l.track(conn, http.StateIdle) })
		defer begin()
		next.ServeHTTP(answerWriter{w, begin}, r)
	}
}

// An answerWriter calls begin before it writes.
type answerWriter struct {
	http.ResponseWriter
	begin func()
}

func (w answerWriter) Write(p []byte) (int, error) {
	w.begin()
	return w.ResponseWriter.Write(p)
}

// makeRoom reports whether there is room for one more connection.
func (l *connectionLimit) makeRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) < l.max {
		return true
	}
	var stalest net.Conn
	earliest := time.Now()
	for conn, from := range l.open {
		if from.Before(earliest) {
			stalest, earliest = conn, from
		}
	}
	if stalest == nil {
		return false
	}
	_ = stalest.Close()
	delete(l.open, stalest)
	return true
}
