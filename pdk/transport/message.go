package transport

// A Kind is the JSON-RPC form of a message. Treat an unknown one as Invalid.
type Kind int64

// The kinds of message.
const (
	Invalid Kind = iota // not JSON-RPC, or past a limit
	Request
	Notification
	Response
	Batch
)

// A Message is an immutable frame that stays on the host. One that comes with
// an event lasts until the handler returns, unless it is kept. The zero Message
// is no message.
type Message struct {
	g      *guest
	handle int64
}

// NewMessage makes a message from bytes. It lasts until it is dropped.
func (s *Session) NewMessage(data string) (Message, error) {
	return s.g.message(hostCreate(s.g.stage(data)))
}

func (g *guest) message(handle int64) (Message, error) {
	if err := g.check(handle); err != nil {
		return Message{}, err
	}
	return Message{g, handle}, nil
}

// IsZero reports whether m is no message.
func (m Message) IsZero() bool { return m.handle == 0 }

// Method returns the method of a request or notification.
func (m Message) Method() string { return m.g.attr(m.handle, "method") }

// Headers returns the routing headers of an outgoing message, as lines of
// "Name: value\n".
func (m Message) Headers() string { return m.g.attr(m.handle, "headers") }

// Get returns the JSON text at a pointer such as "/error/code", or "" if there
// is none. The empty pointer gives the whole frame, JSON or not.
func (m Message) Get(pointer string) string {
	b, _ := m.g.read(hostGet, m.handle, pointer)
	return string(b)
}

// Prefix returns at most the first n bytes of what Get would.
func (m Message) Prefix(pointer string, n int) string {
	g := m.g
	if n > len(g.out) {
		g.out = make([]byte, n)
	}
	at, size := g.stage(pointer)
	got := hostGet(m.handle, at, size, address(g.out), int64(n))
	return string(g.out[:max(0, min(got, int64(n)))])
}

// Set returns a copy of m with the JSON text value at a pointer. The copy lasts
// until it is dropped.
func (m Message) Set(pointer, value string) (Message, error) {
	at, size := m.g.stage(pointer + value)
	split := int64(len(pointer))
	return m.g.message(hostSet(m.handle, at, split, at+split, size-split))
}

// Keep makes the message of the current event last until it is dropped.
func (m Message) Keep() error { return m.g.check(hostKeep(m.handle)) }

// Drop releases the message. Sends and deliveries already asked for go ahead.
func (m Message) Drop() { hostDrop(m.handle) }
