// Package websocket is the transport for servers behind a WebSocket: one socket
// for each session, and one JSON-RPC message in each of its messages.
package websocket

import (
	"github.com/wfmcp/wfmcp/pdk/transport"
	"github.com/wfmcp/wfmcp/plugins/transport/duplex"
	"github.com/wfmcp/wfmcp/plugins/transport/reply"
)

const switchingProtocols = 101

// A session handles both the broker's events and the socket's.
type session struct {
	duplex.Session
	socket reply.Reply
}

// Open dials the connection's URL. The session opens with the socket.
func Open(host *transport.Session) (transport.Handler, error) {
	s := &session{Session: duplex.Session{Host: host}}
	var err error
	s.Stream, err = host.Socket("", "Sec-WebSocket-Protocol: mcp\n", s)
	s.socket.Stream = s.Stream
	return &s.Session, err
}

func (s *session) Ready(status int, _ bool) {
	if s.socket.Status = status; status == switchingProtocols {
		s.Host.Opened()
	}
}

func (s *session) Receive(in transport.Incoming) {
	if s.socket.Status == switchingProtocols {
		s.Host.Deliver(in.Message, 0)
	} else {
		s.socket.Refusal(in)
	}
}

func (s *session) End(transport.Ending) {
	reason, text := transport.Unreachable, s.Stream.Cause()
	switch {
	case s.socket.Status == switchingProtocols:
		reason = transport.Lost
	case s.socket.Status >= 300:
		if reason, text = s.socket.Failure(s.Host, transport.Finished); reason != transport.Unauthorized {
			reason, text = transport.Unreachable, text+" instead of opening a WebSocket"
		}
	}
	s.Host.Close(reason, text)
}
