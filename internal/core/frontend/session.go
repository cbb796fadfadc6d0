package frontend

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strconv"
	"sync"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// A stream takes messages to a client. Its methods do not block.
type stream interface {
	// push reports false if the stream is closed or too far behind.
	push(*wire.Message) bool
	// finish takes the reply to a request, or nil if it is to get none.
	finish(*wire.Message)
}

// A session is the conversation with one client: a byte stream, a legacy HTTP
// session, or a single modern HTTP request.
type session struct {
	server    *Server
	route     Route
	principal relay.Principal
	// program is nil for a modern HTTP request, and environment for all over HTTP.
	program     *relay.Program
	environment *relay.Environment
	// address is that of the HTTP request that began the session.
	address string
	// standalone takes what belongs to no request.
	standalone stream
	// account counts what an HTTP client has left unread.
	account account

	mu       sync.Mutex
	client   *relay.Client // nil before initialize
	modern   *relay.Client // of the last modern request
	ready    bool          // it has sent notifications/initialized
	early    []*wire.Message
	ended    bool
	requests *request // the newest of those in flight
	inFlight int
	idle     sync.Cond
	lastAsk  int64
	asks     map[int64]ask
}

type ask struct {
	answer func(*wire.Message)
	stop   func() bool
}

// These bound what is held for a client that has yet to say that it is ready.
const (
	maxEarly      = 64
	maxEarlyBytes = 1 << 20
)

func (s *Server) newSession(route Route, principal relay.Principal, standalone stream) *session {
	c := &session{server: s, route: route, principal: principal, standalone: standalone}
	c.idle.L = &c.mu
	if standalone != nil {
		c.program = relay.NewProgram(s.SessionPrefix + rand.Text())
	}
	return c
}

// receive takes one message. It calls out.finish exactly once.
func (s *session) receive(m *wire.Message, out stream, header http.Header) {
	switch m.Kind {
	case wire.Request:
		s.request(m, out, header)
		return
	case wire.Batch:
		s.batch(m, out)
		return
	case wire.Notification:
		s.notification(m)
	case wire.Response:
		s.answer(m.Number(), m)
	case wire.Invalid:
		// An answer that is past a limit fails the request that it answers.
		if m.Method != "" || len(m.Bytes()) > 0 || !s.answer(m.Number(), wire.NewError(nil, m.Err)) {
			out.finish(wire.NewError(m.ID(), m.Err))
			return
		}
	}
	out.finish(nil)
}

// sender returns whom a message is from.
func (s *session) sender(m *wire.Message) (*relay.Client, error) {
	s.mu.Lock()
	client := s.client
	s.mu.Unlock()
	if m.Meta() != nil {
		meta := readModernMeta(m)
		if meta.version != nil && (client == nil || wire.String(meta.version) >= protocol.Modern) {
			return s.modernSender(m, &meta)
		}
	}
	switch {
	case m.Method == protocol.Initialize && m.Kind == wire.Request:
		return s.initialize(m)
	case client == nil:
		return nil, wire.Errorf(wire.InvalidParams, "send initialize first, or %s in params._meta", protocol.MetaVersion)
	case m.Method == protocol.Discover || m.Method == protocol.Listen:
		return nil, wire.Errorf(wire.InvalidParams, "params._meta needs %s", protocol.MetaVersion)
	}
	return client, nil
}

// modernSender returns the client of the request before, if this one presents the same.
func (s *session) modernSender(m *wire.Message, meta *modernMeta) (*relay.Client, error) {
	if err := meta.check(m); err != nil {
		return nil, err
	}
	level := protocol.ParseLevel(meta.level)
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.modern; last != nil && last.Level() == level &&
		bytes.Equal(last.Capabilities, meta.capabilities) && bytes.Equal(last.Info, meta.info) {
		return last, nil
	}
	client, err := newClient(s.principal, protocol.Modern, meta.capabilities, meta.info)
	if err != nil {
		return nil, err
	}
	client.SetLevel(level)
	client.Program, client.Environment, client.Address = s.program, s.environment, s.address
	s.modern = client
	return client, nil
}

func (s *session) initialize(m *wire.Message) (*relay.Client, error) {
	client, err := legacyClient(s.principal, m)
	if err != nil {
		return nil, err
	}
	client.Program, client.Environment, client.Address, client.Peer = s.program, s.environment, s.address, s
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended:
		return nil, errEnded
	case s.client != nil:
		return nil, wire.Errorf(wire.InvalidRequest, "the session is initialized already")
	}
	s.client = client
	s.route.Join(client)
	return client, nil
}

// forget drops the client, whose initialize has failed or whose session is over.
func (s *session) forget() {
	s.mu.Lock()
	client := s.client
	s.client, s.ready, s.early = nil, false, nil
	s.mu.Unlock()
	if client != nil {
		s.route.Leave(client)
	}
}

// A request is the sink of one call.
type request struct {
	session      *session
	out          stream
	id           []byte
	method       string
	newer, older *request
	ctx          relay.RequestContext
	dropped      bool // the client has cancelled it, and is told no more
	call         relay.Call
}

func (s *session) request(m *wire.Message, out stream, header http.Header) {
	client, err := s.sender(m)
	if err != nil && m.Method == protocol.Ping && !isModern(m) {
		out.finish(wire.NewResult(m.ID(), protocol.Empty())) // allowed before initialize
		return
	}
	r := &request{session: s, out: out, id: m.ID(), method: m.Method}
	s.mu.Lock()
	switch {
	case err != nil:
	case s.ended:
		err = errEnded
	case s.inFlight >= maxInFlight:
		err = wire.Errorf(wire.InvalidRequest, "%d requests of this client are in flight already", maxInFlight)
	default:
		s.inFlight++
		r.older, s.requests = s.requests, r
		if r.older != nil {
			r.older.newer = r
		}
	}
	// A client that skips notifications/initialized is ready all the same.
	skipped := err == nil && !s.ready && client == s.client && m.Method != protocol.Initialize && m.Method != protocol.Ping
	s.mu.Unlock()
	if err != nil {
		out.finish(wire.NewError(m.ID(), err))
		return
	}
	if skipped {
		s.becomeReady()
	}
	r.call = relay.Call{Client: client, Message: m, Sink: r, Header: header}
	s.route.Handle(&r.ctx, &r.call)
}

func (r *request) Notify(m *wire.Message) {
	r.session.mu.Lock()
	dropped := r.dropped
	r.session.mu.Unlock()
	if !dropped {
		r.out.push(m)
	}
}

func (r *request) SendRequest(ctx context.Context, m *wire.Message, answer func(*wire.Message)) {
	if r.call.Client.Modern() {
		relay.Notifications(nil).SendRequest(ctx, m, answer)
		return
	}
	r.session.ask(ctx, m, answer, func(m *wire.Message) bool { return r.out.push(m) || r.session.send(m) })
}

func (r *request) Reply(m *wire.Message) {
	s := r.session
	if r.method == protocol.Initialize && m.Failure() != nil {
		s.forget()
	}
	s.mu.Lock()
	s.unlink(r)
	if r.dropped {
		m = nil
	} else {
		m = m.WithID(r.id)
	}
	s.mu.Unlock()
	r.out.finish(m)
	r.ctx.End(nil)
	s.mu.Lock()
	s.inFlight--
	if s.inFlight == 0 {
		s.idle.Broadcast()
	}
	s.mu.Unlock()
}

func (s *session) unlink(r *request) {
	if r.newer == nil {
		s.requests = r.older
	} else {
		r.newer.older = r.older
	}
	if r.older != nil {
		r.older.newer = r.newer
	}
	r.newer, r.older = nil, nil
}

// named returns the request that has an id. Where a careless client has two
// under one id, nothing tells which is meant, and it returns nil.
func (s *session) named(id []byte) (found *request) {
	key := wire.Key(id)
	for r := s.requests; r != nil; r = r.older {
		if wire.Key(r.id) != key {
			continue
		}
		if found != nil {
			return nil
		}
		found = r
	}
	return found
}

func (s *session) notification(m *wire.Message) {
	switch m.Method {
	case protocol.Initialized:
		s.becomeReady()
	case protocol.Cancelled:
		s.mu.Lock()
		r := s.named(wire.Get(m.Params(), "requestId"))
		if r == nil || r.method == protocol.Initialize {
			s.mu.Unlock()
			return
		}
		r.dropped = true
		s.mu.Unlock()
		r.ctx.End(&relay.Cancellation{Notice: m})
	default:
		// A request without an id could be neither counted nor cancelled, and some
		// servers would run it.
		if client, err := s.sender(m); err == nil && !protocol.NeedsID(m.Method) {
			s.route.Handle(s.server.ctx, relay.NewCall(client, m, relay.Notifications(nil), func(*wire.Message) {}))
		}
	}
}

func (s *session) becomeReady() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.early {
		s.standalone.push(m)
	}
	s.ready, s.early = s.client != nil, nil
}

// send takes a message that belongs to no request.
func (s *session) send(m *wire.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready {
		return s.standalone.push(m)
	}
	size := 0
	for _, held := range s.early {
		size += held.Len()
	}
	if len(s.early) == maxEarly || size >= maxEarlyBytes {
		return false
	}
	s.early = append(s.early, m)
	return true
}

// Notify makes the session its client's relay.Peer.
func (s *session) Notify(m *wire.Message) { s.send(m) }

// SendRequest makes the session its client's relay.Peer.
func (s *session) SendRequest(ctx context.Context, m *wire.Message, answer func(*wire.Message)) {
	s.ask(ctx, m, answer, s.send)
}

func (s *session) ask(ctx context.Context, m *wire.Message, answer func(*wire.Message), send func(*wire.Message) bool) {
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		answer(wire.NewError(nil, errEnded))
		return
	}
	s.lastAsk++
	if s.asks == nil {
		s.asks = map[int64]ask{}
	}
	id, sent := s.lastAsk, make(chan struct{})
	s.asks[id] = ask{answer, context.AfterFunc(ctx, func() {
		<-sent
		if _, open := s.takeAsk(id); open {
			send(relay.Notice(context.Cause(ctx), strconv.AppendInt(nil, id, 10)))
		}
	})}
	s.mu.Unlock()
	ok := send(m.WithNumber(id))
	close(sent)
	if !ok {
		s.answer(id, wire.NewError(nil, errors.New("the client is not reading")))
	}
}

func (s *session) takeAsk(id int64) (ask, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, open := s.asks[id]
	delete(s.asks, id)
	return a, open
}

// answer reports whether a request to the client was waiting under this id.
func (s *session) answer(id int64, response *wire.Message) bool {
	a, open := s.takeAsk(id)
	if open {
		a.stop()
		a.answer(response)
	}
	return open
}

// hangUp is for when the client will send no more. It fails what waits for the
// client, and cancels the requests that match.
func (s *session) hangUp(cause error, match func(*request) bool) {
	s.mu.Lock()
	asks := s.asks
	s.ended, s.asks = true, nil
	for r := s.requests; r != nil; r = r.older {
		if match(r) {
			r.ctx.End(cause)
		}
	}
	s.mu.Unlock()
	for _, a := range asks {
		a.stop()
		a.answer(wire.NewError(nil, cause))
	}
}

// end cancels everything.
func (s *session) end(cause error) {
	s.hangUp(cause, func(*request) bool { return true })
	if s.program != nil {
		s.program.End()
	}
	s.forget()
}

func (s *session) waitIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.inFlight > 0 {
		s.idle.Wait()
	}
}
