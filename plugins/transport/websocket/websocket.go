// Package websocket is the transport for servers behind a WebSocket: one socket
// for each session, and one JSON-RPC message in each of its messages.
package websocket

import (
	"github.com/wfmcp/wfmcp/pdk/transport"
	"github.com/wfmcp/wfmcp/plugins/transport/reply"
)

const switchingProtocols = 101

// A session handles both the broker's events and the socket's.
type session struct {
	host   *transport.Session
	socket reply.Reply
}

// Open dials the connection's URL. The session opens with the socket.
func Open(host *transport.Session) (transport.Handler, error) {
	s := &session{host: host}
	var err error
	s.socket.Stream, err = host.Socket("", "Sec-WebSocket-Protocol: mcp\n", s)
	return s, err
}

func (s *session) Send(out transport.Outgoing) {
	if err := s.socket.Stream.Write(out.Message); err != nil {
		s.host.Fail(out.Exchange, transport.Unreachable, err.Error())
	}
}

func (s *session) Established(string) {}

func (s *session) Abandon(_ int64, notice transport.Message) {
	if !notice.IsZero() {
		s.Send(transport.Outgoing{Message: notice})
	}
}

func (s *session) Close() { s.host.Close(transport.Lost, "") }

func (s *session) Ready(status int, _ bool) {
	if s.socket.Status = status; status == switchingProtocols {
		s.host.Opened()
	}
}

func (s *session) Receive(in transport.Incoming) {
	if s.socket.Status == switchingProtocols {
		s.host.Deliver(in.Message, 0)
	} else {
		s.socket.Refusal(in)
	}
}

func (s *session) End(transport.Ending) {
	reason, text := transport.Unreachable, s.socket.Stream.Cause()
	switch {
	case s.socket.Status == switchingProtocols:
		reason = transport.Lost
	case s.socket.Status >= 300:
		if reason, text = s.socket.Failure(s.host, transport.Finished); reason != transport.Unauthorized {
			reason, text = transport.Unreachable, text+" instead of opening a WebSocket"
		}
	}
	s.host.Close(reason, text)
}
