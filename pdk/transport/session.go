package transport

// A Reason says what is known about a request that failed. The broker sends a
// request again only where the reason rules out that it ran.
type Reason int64

const (
	// Lost means that the request may have run upstream.
	Lost Reason = iota
	// Unreachable means that the request never left.
	Unreachable
	// Expired means that the upstream has forgotten the session, and did not
	// run the request.
	Expired
	// Rejected means that the upstream refused it without a JSON-RPC error.
	Rejected
	// Unauthorized means that the upstream wants other credentials.
	Unauthorized
)

// A Session is the host's side of one upstream session. Its streams, timers
// and kept messages are dropped when it closes.
type Session struct {
	g      *guest
	handle int64
}

// Plugin returns the name under which the module was loaded.
func (s *Session) Plugin() string { return s.g.attr(0, "plugin") }

// Config returns the JSON text at a pointer into the plugin's settings for
// this connection, or "" if there is none.
func (s *Session) Config(pointer string) string {
	b, _ := s.g.read(hostGet, 0, pointer)
	return string(b)
}

// URL returns the connection's URL, without userinfo or query.
func (s *Session) URL() string { return s.g.attr(0, "url") }

// Origin returns the scheme, host and port of a reference, resolved against the
// connection's URL, or "" if it is malformed.
func (s *Session) Origin(reference string) string { return s.g.attr(0, "origin:"+reference) }

// Opened tells the broker that the session takes messages.
func (s *Session) Opened() { hostOpened(s.handle) }

// Deliver hands a message to the broker. Exchange is the request on whose
// stream it came, or 0 where nothing tells.
func (s *Session) Deliver(m Message, exchange int64) { hostDeliver(s.handle, m.handle, exchange) }

// Fail says that an exchange will get no reply. The text should name the cause
// and the fix. With exchange 0, a notification's or a response's, it is logged.
func (s *Session) Fail(exchange int64, reason Reason, text string) {
	at, size := s.g.stage(text)
	hostFail(s.handle, exchange, int64(reason), at, size)
}

// Close ends the session. The reason and text apply to every exchange that is
// still open, and are passed over if the broker asked for the close.
func (s *Session) Close(reason Reason, text string) {
	at, size := s.g.stage(text)
	hostClose(s.handle, int64(reason), at, size)
}

// A Timer is a pending call of [Session.After]. The zero Timer is stopped.
type Timer struct{ handle int64 }

// After calls f once the given time has passed. If the instance has run out of
// handles it closes the session instead, which would otherwise hang.
func (s *Session) After(milliseconds int64, f func()) Timer {
	handle := hostTimer(s.handle, milliseconds)
	if err := s.g.check(handle); err != nil {
		s.Close(Lost, err.Error())
		return Timer{}
	}
	s.g.bind(handle, slot{timer: f})
	return Timer{handle}
}

// Stop cancels the call, if it is still to come.
func (t Timer) Stop() {
	if t.handle != 0 {
		hostDrop(t.handle)
	}
}
