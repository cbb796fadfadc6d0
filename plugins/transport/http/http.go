// Package http is the streamable HTTP transport, for every revision that has it.
package http

import (
	"github.com/wfmcp/wfmcp/pdk/transport"
	"github.com/wfmcp/wfmcp/plugins/transport/reply"
	"github.com/wfmcp/wfmcp/plugins/transport/sse"
)

const (
	// firstModern is the first revision without sessions. Revisions are dates,
	// so they sort as text.
	firstModern = "2026-07-28"

	postHeaders = "Content-Type: application/json\nAccept: application/json, text/event-stream\n"
)

// A phase is how far a legacy handshake has come.
type phase int

const (
	greeting phase = iota // notifications/initialized has not been sent
	settling              // it has, and later messages wait
	running
)

type session struct {
	host    *transport.Session
	id      string
	version string
	modern  bool
	// identity is the session's header lines; headers are those of a POST.
	identity, headers string

	phase    phase
	queue    reply.Queue
	calls    calls
	listener listener
	expired  bool
	// legacy takes everything over after a fall back to HTTP+SSE.
	legacy transport.Handler
}

// Open makes no request: the first message shows whether the server is there.
func Open(host *transport.Session) (transport.Handler, error) {
	s := &session{host: host, headers: postHeaders}
	s.listener.session = s
	host.Opened()
	return s, nil
}

func (s *session) identify(id, version string) {
	s.id, s.version, s.modern, s.identity = id, version, version >= firstModern, ""
	if id != "" {
		s.identity = "Mcp-Session-Id: " + id + "\n"
	}
	if version != "" {
		s.identity += "MCP-Protocol-Version: " + version + "\n"
	}
	s.headers = postHeaders + s.identity
}

func (s *session) Established(version string) {
	if s.legacy != nil {
		s.legacy.Established(version)
		return
	}
	s.identify(s.id, version)
	if s.modern {
		s.phase = running
	}
}

func (s *session) Send(out transport.Outgoing) {
	switch {
	case s.legacy != nil:
		s.legacy.Send(out)
	case s.expired:
		s.host.Fail(out.Exchange, transport.Expired, s.expiredText())
	case s.phase == settling && out.Message.Method() != "": // the server may be waiting for a response
		s.queue.Push(s.host, out)
	default:
		s.post(out)
	}
}

func (s *session) post(out transport.Outgoing) {
	c := s.calls.begin(out.Exchange)
	c.session, c.modern = s, out.Routed || s.modern
	headers := s.headers
	if out.Routed {
		headers = postHeaders + out.Message.Headers()
	}
	c.identified = s.id != "" && !out.Routed
	var err error
	if c.Stream, err = s.host.HTTP("POST", "", headers, out.Message, c); err != nil {
		s.host.Fail(out.Exchange, transport.Unreachable, err.Error())
		s.calls.end(c)
		return
	}
	if s.phase != greeting || c.modern {
		return
	}
	switch out.Message.Method() {
	case "initialize":
		c.role = initialize
		if s.host.Config("/fallback") == "true" && out.Message.Keep() == nil {
			c.again = out.Message
		}
	case "notifications/initialized":
		c.role, s.phase = initialized, settling
	}
}

// release ends the handshake and sends what has waited for it.
func (s *session) release() {
	s.phase = running
	for out, ok := s.queue.Pop(); ok; out, ok = s.queue.Pop() {
		s.Send(out)
		out.Message.Drop()
	}
}

// fallBack sends a refused initialize again over HTTP+SSE.
func (s *session) fallBack(out transport.Outgoing, refusal string) {
	legacy, err := sse.OpenAfter(s.host, refusal+"; tried as a legacy SSE server: ")
	if err != nil {
		out.Message.Drop()
		s.host.Fail(out.Exchange, transport.Unreachable, err.Error())
		return
	}
	s.legacy = legacy
	legacy.Send(out)
}

func (s *session) Abandon(exchange int64, notice transport.Message) {
	if s.legacy != nil {
		s.legacy.Abandon(exchange, notice)
		return
	}
	if s.queue.Remove(exchange) {
		return
	}
	c := s.calls.find(exchange)
	if !notice.IsZero() && !s.modern && (c == nil || !c.modern) {
		s.Send(transport.Outgoing{Message: notice})
	}
	if c != nil {
		c.finish()
	}
}

func (s *session) expiredText() string { return s.host.URL() + " has forgotten the session" }

// expire notes that the server has forgotten the session.
func (s *session) expire() {
	s.expired = true
	s.listener.stop()
	s.release()
	s.closeIfSpent()
}

// closeIfSpent closes an expired session once no call is left: Expired promises
// that a request did not run, which only its own answer can tell.
func (s *session) closeIfSpent() {
	if s.expired && s.calls.live == 0 {
		s.host.Close(transport.Expired, s.expiredText())
	}
}

func (s *session) Close() {
	s.listener.stop()
	for s.calls.live > 0 {
		s.calls.all[0].finish()
	}
	if s.id != "" && !s.expired {
		if _, err := s.host.HTTP("DELETE", "", s.identity, transport.Message{}, farewell{s.host}); err == nil {
			return
		}
	}
	s.host.Close(transport.Lost, "")
}

// A farewell closes the session on any answer to its DELETE. The host bounds
// the wait.
type farewell struct{ host *transport.Session }

func (f farewell) Ready(int, bool)            {}
func (f farewell) Receive(transport.Incoming) {}
func (f farewell) End(transport.Ending)       { f.host.Close(transport.Lost, "") }
