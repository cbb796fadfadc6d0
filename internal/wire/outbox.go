package wire

import (
	"errors"
	"io"
	"sync"
)

// ErrFull is returned by an Outbox whose reader has fallen too far behind.
var ErrFull = errors.New("the reader has stopped reading")

// inlineSize is the largest line that is joined, and written by its sender.
const inlineSize = 16 << 10

// An Outbox writes one message a line, in order, and never blocks its caller.
// What a pipe or socket takes at once is written at once. The rest waits for a
// goroutine, which ends when the queue is empty or a write fails.
type Outbox struct {
	w     io.Writer
	limit int
	// try writes what it can of line without blocking. It is nil where w cannot.
	try func(line []byte) int

	mu      sync.Mutex
	changed sync.Cond
	line    []byte
	queue   [][]byte
	queued  int
	err     error
}

// NewOutbox returns an outbox that refuses messages while limit bytes wait.
func NewOutbox(w io.Writer, limit int) *Outbox {
	o := &Outbox{w: w, limit: limit, try: tryWriter(w)}
	o.changed.L = &o.mu
	return o
}

// Send writes or queues a message. It returns ErrFull, or the error of an
// earlier write, and then has sent nothing.
func (o *Outbox) Send(m *Message) error { return o.send(m, o.limit) }

// Force is Send without the limit, for messages that are bounded otherwise.
func (o *Outbox) Force(m *Message) error { return o.send(m, 0) }

func (o *Outbox) send(m *Message, limit int) error {
	parts := m.Line()
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.err != nil:
		return o.err
	case limit > 0 && o.queued >= limit:
		return ErrFull
	case m.Len() > inlineSize:
		o.enqueue(parts[0], parts[1], parts[2], []byte("\n"))
		return nil
	}
	o.line = append(append(append(append(o.line[:0], parts[0]...), parts[1]...), parts[2]...), '\n')
	rest := o.line
	if o.queued == 0 && o.try != nil {
		rest = rest[o.try(rest):]
	}
	if len(rest) > 0 {
		o.enqueue(append([]byte(nil), rest...))
	}
	return nil
}

func (o *Outbox) enqueue(parts ...[]byte) {
	if o.queued == 0 {
		go o.drain()
	}
	for _, part := range parts {
		if len(part) > 0 {
			o.queue = append(o.queue, part)
			o.queued += len(part)
		}
	}
}

func (o *Outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		part := o.queue[0]
		o.queue[0], o.queue = nil, o.queue[1:]
		o.mu.Unlock()
		_, err := o.w.Write(part)
		o.mu.Lock()
		if o.queued -= len(part); err != nil {
			o.queue, o.queued, o.err = nil, 0, err
		}
		o.changed.Broadcast()
	}
}

// Wait blocks until at most this many bytes are queued, or a write has failed.
// Closing the writer ends the wait.
func (o *Outbox) Wait(queued int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.queued > queued {
		o.changed.Wait()
	}
	return o.err
}
