package frontend

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// SessionID returns the legacy session that a request names, or "".
func SessionID(r *http.Request) string {
	id := r.Header.Get(protocol.SessionHeader)
	if id == "" && r.Method == http.MethodPost && r.URL.RawQuery != "" {
		return r.URL.Query().Get(sseParam)
	}
	return id
}

// Peek returns the message in a POST, and leaves the body to be read again. It
// returns nil for whatever ServeMCP would refuse as no message.
func (s *Server) Peek(r *http.Request) *wire.Message {
	limit := int64(s.Parser.MaxBytes)
	if r.Method != http.MethodPost || r.ContentLength > limit {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(data), r.Body))
	if err != nil || int64(len(data)) > limit {
		return nil
	}
	if m := s.Parser.Parse(data); m.Kind != wire.Invalid {
		return m
	}
	return nil
}

// TurnAway is for a server that is about to stop. It answers a request that would
// begin new work, and reports false for one that may belong to work under way.
func (s *Server) TurnAway(w http.ResponseWriter, r *http.Request, principal relay.Principal) bool {
	id, m := SessionID(r), s.Peek(r)
	var requestID []byte
	switch {
	case m == nil && (r.Method != http.MethodGet || id != ""), m != nil && followsUp(s.Parser, m):
		return false
	case m != nil:
		requestID = m.ID()
	}
	if id != "" {
		s.mu.Lock()
		c := s.sessions[id]
		s.mu.Unlock()
		if c == nil || c.principal != principal {
			return false
		}
		// Its client may start afresh elsewhere, unless that would lose it a reply.
		if !c.busy() {
			c.close(errEnded)
			return false
		}
	}
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusServiceUnavailable, requestID, refusal("the broker is stopping, and has not run this request; send it again"))
	return true
}

// Continues reports whether a request can only belong to a call under way, as an
// answer or a cancellation does, or ends a session.
func (s *Server) Continues(r *http.Request) bool {
	m := s.Peek(r)
	if SessionID(r) == "" {
		return m != nil && m.OtherParam("requestState") != nil
	}
	return r.Method == http.MethodDelete || m != nil && m.Kind != wire.Request && followsUp(s.Parser, m)
}

func followsUp(parser wire.Parser, m *wire.Message) bool {
	if m.Kind == wire.Batch {
		return !slices.ContainsFunc(parser.Elements(m, maxBatch), func(m *wire.Message) bool { return !followsUp(parser, m) })
	}
	return m.Kind != wire.Request || strings.HasPrefix(m.Method, "tasks/") || m.OtherParam("requestState") != nil
}

// Busy reports whether a legacy HTTP session has a call in flight, which it may
// with no HTTP request open.
func (s *Server) Busy() bool {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.sessions))
	s.mu.Unlock()
	return slices.ContainsFunc(all, (*httpSession).busy)
}

// busy counts a reply that the one stream of the 2024-11-05 transport has yet to take.
func (c *httpSession) busy() bool {
	c.mu.Lock()
	calls := c.inFlight
	c.mu.Unlock()
	c.state.Lock()
	listening := c.listener != nil
	c.state.Unlock()
	c.backlog.mu.Lock()
	defer c.backlog.mu.Unlock()
	return calls > 0 || listening && len(c.backlog.messages) > 0
}
