// Package stdio is the transport for servers that run as child processes.
package stdio

import (
	"github.com/wfmcp/wfmcp/pdk/transport"
	"github.com/wfmcp/wfmcp/plugins/transport/duplex"
)

// A session is one child process. It handles both the broker's events and the
// process's.
type session struct{ duplex.Session }

// Open starts the connection's command.
func Open(host *transport.Session) (transport.Handler, error) {
	s := &session{duplex.Session{Host: host}}
	var err error
	s.Stream, err = host.Spawn(s)
	return &s.Session, err
}

func (s *session) Ready(int, bool) { s.Host.Opened() }

func (s *session) Receive(in transport.Incoming) { s.Host.Deliver(in.Message, 0) }

func (s *session) End(how transport.Ending) {
	reason := transport.Lost
	if how == transport.Unstarted {
		reason = transport.Unreachable
	}
	s.Host.Close(reason, s.Stream.Cause())
}
