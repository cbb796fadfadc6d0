// Package stdio is the transport for servers that run as child processes.
package stdio

import "github.com/wfmcp/wfmcp/pdk/transport"

// A session is one child process. It handles both the broker's events and the
// process's.
type session struct {
	host  *transport.Session
	child transport.Stream
}

// Open starts the connection's command.
func Open(host *transport.Session) (transport.Handler, error) {
	s := &session{host: host}
	var err error
	s.child, err = host.Spawn(s)
	return s, err
}

func (s *session) Send(out transport.Outgoing) {
	if err := s.child.Write(out.Message); err != nil {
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

func (s *session) Ready(int, bool) { s.host.Opened() }

func (s *session) Receive(in transport.Incoming) { s.host.Deliver(in.Message, 0) }

func (s *session) End(how transport.Ending) {
	reason := transport.Lost
	if how == transport.Unstarted {
		reason = transport.Unreachable
	}
	s.host.Close(reason, s.child.Cause())
}
