// Package duplex is the broker's half of a session whose messages all go over
// one stream, as to a child process or a WebSocket.
package duplex

import "github.com/wfmcp/wfmcp/pdk/transport"

// A Session is a [transport.Handler] that writes to Stream.
type Session struct {
	Host   *transport.Session
	Stream transport.Stream
}

// Send writes a message, or fails its exchange.
func (s *Session) Send(out transport.Outgoing) {
	if err := s.Stream.Write(out.Message); err != nil {
		s.Host.Fail(out.Exchange, transport.Unreachable, err.Error())
	}
}

// Established does nothing, since the stream is the same in every revision.
func (s *Session) Established(string) {}

// Abandon sends the notice, as the stream has to stay open for other exchanges.
func (s *Session) Abandon(_ int64, notice transport.Message) {
	if !notice.IsZero() {
		s.Send(transport.Outgoing{Message: notice})
	}
}

// Close ends the session, and with it the stream.
func (s *Session) Close() { s.Host.Close(transport.Lost, "") }
