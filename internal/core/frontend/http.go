package frontend

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// sseParam names the session in the URL that a client of the 2024-11-05
// transport is told to post to.
const sseParam = "sessionId"

// first is Header.Get, without the respelling of the name.
func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// An exchange is one HTTP request to an MCP endpoint.
type exchange struct {
	responder
	server    *Server
	r         *http.Request
	route     Route
	principal relay.Principal
	stream    queue
	// asksForEvents is true if the client names event streams, and does not just accept anything.
	asksForEvents bool
}

// ServeMCP serves one HTTP request to an endpoint, for a caller who has been let in.
func (s *Server) ServeMCP(w http.ResponseWriter, r *http.Request, route Route, principal relay.Principal) {
	accept := strings.Join(r.Header["Accept"], ",")
	anything := accept == "" || strings.Contains(accept, "*/*")
	events := strings.Contains(accept, "text/event-stream")
	x := &exchange{server: s, r: r, route: route, principal: principal, asksForEvents: events, responder: responder{
		w: w, pulse: &s.pulse, json: anything || strings.Contains(accept, "application/json"), sse: anything || events,
	}}
	version, id := first(r.Header[protocol.VersionHeader]), first(r.Header[protocol.SessionHeader])
	switch {
	case s.ctx.Err() != nil:
		refuse(w, http.StatusServiceUnavailable, nil, errStopping)
	case r.Method == http.MethodPost:
		x.allowShortcut(r, s.posts.Add(1))
		defer s.posts.Add(-1)
		x.post(version, id)
	case r.Method == http.MethodGet && id == "" && version <= protocol.V20241105 && events:
		x.legacySSE()
	case r.Method != http.MethodGet && r.Method != http.MethodDelete || id == "" || version == protocol.Modern:
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, nil, refusal("this is an MCP endpoint: POST a JSON-RPC message; GET and DELETE need a session"))
	case r.Method == http.MethodGet && !x.sse:
		refuse(w, http.StatusNotAcceptable, nil, refusal("a GET must accept text/event-stream"))
	default:
		c := x.findSession(id, version, nil)
		if c == nil {
			return
		}
		defer func() { c.leave(x.queue) }()
		if r.Method == http.MethodGet {
			x.get(c)
			return
		}
		c.close(errEnded)
		w.WriteHeader(http.StatusOK)
	}
}

// get serves the stream of the call that Last-Event-ID names, or else the session's own.
func (x *exchange) get(c *httpSession) {
	if after, ok := parseEventID(x.r.Header.Get("Last-Event-ID")); ok {
		x.resume(c, after)
		return
	}
	c.listen(x.r.Context(), &x.responder, ":\n\n")
}

// read returns the message in a POST, or nil once it has refused it.
func (x *exchange) read() *wire.Message {
	kind, _, _ := strings.Cut(first(x.r.Header["Content-Type"]), ";")
	switch {
	case !strings.EqualFold(strings.TrimSpace(kind), "application/json"):
		refuse(x.w, http.StatusUnsupportedMediaType, nil, refusal("the Content-Type must be application/json"))
		return nil
	case !x.json && !x.sse:
		refuse(x.w, http.StatusNotAcceptable, nil, refusal("the client must accept application/json or text/event-stream"))
		return nil
	}
	m, err := x.server.Parser.ReadAll(x.r.Body, x.r.ContentLength)
	switch {
	case err != nil:
		refuse(x.w, http.StatusBadRequest, nil, refusal("the body was cut short"))
	case m.Kind != wire.Invalid:
		return m
	case errors.Is(m.Err, wire.ErrTooLarge):
		x.w.Header().Set("Connection", "close")
		refuse(x.w, http.StatusRequestEntityTooLarge, m.ID(), m.Err)
	default:
		refuse(x.w, http.StatusBadRequest, m.ID(), m.Err)
	}
	return nil
}

func (x *exchange) post(version, id string) {
	m := x.read()
	if m == nil || x.evicted(x.r.Context()) { // a body can be held back past a revocation
		return
	}
	if id == "" && x.r.URL.RawQuery != "" {
		id = x.r.URL.Query().Get(sseParam)
	}
	switch {
	case version == protocol.Modern && (m.Method != protocol.Initialize || isModern(m)), isModern(m) && id == "":
		x.postModern(m, version)
	case m.Method == protocol.Initialize && m.Kind == wire.Request && id == "":
		x.initialize(m)
	case id == "" && version != "" && !protocol.IsLegacy(version):
		refuse(x.w, http.StatusBadRequest, m.ID(), protocol.Unsupported(version))
	case id == "":
		refuse(x.w, http.StatusBadRequest, m.ID(), wire.Errorf(wire.InvalidParams,
			"send initialize first, and then its %s header; or send %s in params._meta", protocol.SessionHeader, protocol.MetaVersion))
	default:
		if c := x.findSession(id, version, m.ID()); c != nil {
			x.postLegacy(c, m)
		}
	}
}

// newQueue returns the stream of this request. A client that takes only JSON gets
// nothing on it but the reply.
func (x *exchange) newQueue(a account) *queue {
	if !x.sse {
		return x.stream.init(0, a)
	}
	return x.stream.init(maxBacklog, a)
}

func (x *exchange) postModern(m *wire.Message, version string) {
	x.modern = true
	if err := checkModern(x.r.Header, m, version); err != nil {
		refuse(x.w, http.StatusBadRequest, m.ID(), err)
		return
	}
	c := x.server.newSession(x.route, x.principal, nil)
	c.address = Address(x.r)
	q := x.newQueue(account{ledger: x.server.unread, principal: x.principal.Name})
	defer context.AfterFunc(x.server.ctx, func() { c.end(errStopping) })()
	if m.Method == protocol.Initialized {
		q.finish(nil)
	} else {
		c.receive(m, q, x.r.Header)
	}
	// In this era, closing the stream is how a client cancels.
	if !x.serve(x.r.Context(), q) {
		q.discard()
		c.end(streamClosed{})
	}
}

// streamClosed is the cause with which a modern client cancels over HTTP.
type streamClosed struct{}

func (streamClosed) Error() string { return "the client closed the stream" }
func (streamClosed) Unwrap() error { return context.Canceled }

func checkModern(header http.Header, m *wire.Message, version string) error {
	switch inBody := wire.Get(m.Meta(), protocol.MetaVersion); {
	case m.Kind == wire.Notification:
		return nil
	case m.Kind != wire.Request:
		return refusal("in this revision a POST holds one request or notification")
	case !wire.IsString(inBody):
		return wire.Errorf(wire.InvalidParams, "params._meta needs %s", protocol.MetaVersion)
	case wire.String(inBody) != version:
		return wire.Errorf(protocol.HeaderMismatch, "the header %s is missing, or does not match the body", protocol.VersionHeader)
	case version != protocol.Modern:
		return protocol.Unsupported(version)
	case !wire.IsObject(wire.Get(m.Meta(), protocol.MetaCapabilities)):
		return wire.Errorf(wire.InvalidParams, "params._meta needs %s", protocol.MetaCapabilities)
	}
	return protocol.CheckHeaders(header, m)
}

// findSession returns a legacy session, entered, or nil once it has refused the request.
func (x *exchange) findSession(id, version string, requestID []byte) *httpSession {
	if version != "" && !protocol.IsLegacy(version) {
		refuse(x.w, http.StatusBadRequest, requestID, protocol.Unsupported(version))
		return nil
	}
	c := x.server.find(id, x.route, x.principal)
	if c == nil {
		// With the request's id, go-sdk would take it for that call's failure alone.
		refuse(x.w, http.StatusNotFound, nil, refusal("the session is unknown or has ended; send initialize again"))
	}
	return c
}

func (x *exchange) open(requestID []byte) *httpSession {
	c, err := x.server.open(x.route, x.principal)
	if err != nil {
		refuse(x.w, http.StatusServiceUnavailable, requestID, err)
		return nil
	}
	c.address = Address(x.r)
	return c
}

func (x *exchange) initialize(m *wire.Message) {
	c := x.open(m.ID())
	if c == nil {
		return
	}
	defer c.leave(nil)
	q := x.newQueue(c.account)
	defer q.discard()
	x.w.Header().Set(protocol.SessionHeader, c.program.ID)
	c.receive(m, q, nil)
	delivered := x.serve(x.r.Context(), q)
	if _, reply, _ := q.take(); !delivered || reply == nil || reply.Failure() != nil {
		c.close(errEnded)
	}
}

func (x *exchange) postLegacy(c *httpSession, m *wire.Message) {
	if c.oneStream {
		defer c.leave(nil)
		c.receive(m, c, nil)
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	q := x.newQueue(c.account)
	defer c.leave(q)
	if m.Kind == wire.Request || m.Kind == wire.Batch {
		x.session, x.queue, x.requestID, x.primes = c, q, m.ID(), x.asksForEvents
	}
	if m.Kind == wire.Request {
		c.offer(q)
	}
	c.receive(m, q, nil)
	// In this era a disconnect cancels nothing.
	delivered := x.serve(x.r.Context(), q)
	switch {
	case x.call != nil:
		x.server.replays.release(x.call, delivered)
	case !delivered:
		q.discard()
	}
}

// legacySSE serves the transport of 2024-11-05, whose one stream is the session.
func (x *exchange) legacySSE() {
	c := x.open(nil)
	if c == nil {
		return
	}
	defer c.close(errEnded)
	c.oneStream = true
	// Relative, so that it holds behind a proxy or an embedder's prefix.
	c.listen(x.r.Context(), &x.responder, "event: endpoint\ndata: ?"+sseParam+"="+c.program.ID+"\n\n")
}
