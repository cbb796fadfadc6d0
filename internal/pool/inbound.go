package pool

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/relay"
	"github.com/wfmcp/wfmcp/internal/transport"
	"github.com/wfmcp/wfmcp/internal/wire"
)

// A link is one transport connection of a session. Only a handshake replaces it.
type link struct {
	transport.Conn
	session *Session
	err     error // why it closed, under the connection's lock
	junk    int   // lines that were no message, likewise
}

func (l *link) Receive(m *wire.Message, stream int64) {
	s := l.session
	switch m.Kind {
	case wire.Response:
		s.reply(m, stream)
	case wire.Notification:
		s.notification(m, stream)
	case wire.Request:
		s.question(l, m, stream)
	case wire.Batch:
		const maxBatch = 100000
		for _, element := range (wire.Parser{Lenient: true}).Elements(m, maxBatch) {
			l.Receive(element, stream)
		}
	case wire.Invalid:
		l.invalid(m, stream)
	}
}

// invalid fails the one call that a bad message answers, if it answers any.
func (l *link) invalid(m *wire.Message, stream int64) {
	s := l.session
	pastLimit := len(m.Bytes()) == 0
	id := m.Number()
	if id == 0 && pastLimit {
		id = stream
	}
	switch {
	case m.Method != "" && m.ID() != nil:
		l.answer(m, wire.NewError(nil, m.Err))
	// A JSON log line may have an id too, but no result.
	case m.Method == "" && id != 0 && (pastLimit || m.Get("result") != nil || m.Get("error") != nil && m.Get("jsonrpc") != nil):
		s.failed(id, fmt.Errorf("the server's reply cannot be passed on: %s", m.Err.Message))
	default:
		const loudLines = 20
		s.conn.mu.Lock()
		l.junk++
		level := hclog.Info
		if l.junk > loudLines {
			level = hclog.Debug
		}
		s.conn.mu.Unlock()
		s.conn.log.Log(level, "skipped output that is no MCP message", "text", excerpt(m.Bytes()), "reason", m.Err.Message)
	}
}

func excerpt(raw []byte) hclog.Quote { return hclog.Quote(raw[:min(len(raw), 200)]) }

func (l *link) Failed(id int64, err *transport.Error) { l.session.failed(id, err) }

func (l *link) Closed(err *transport.Error) {
	s := l.session
	s.conn.mu.Lock()
	l.err = err
	current, greeted := s.link == l, s.greeted
	if current && greeted {
		s.stop(err)
	}
	s.conn.mu.Unlock()
	if current && !greeted {
		s.failExchanges(err)
	}
}

// answer responds to an upstream's request.
func (l *link) answer(request, response *wire.Message) {
	l.session.conn.mu.Lock()
	conn := l.Conn
	l.session.conn.mu.Unlock()
	if conn != nil {
		conn.Send(transport.Outgoing{Message: response.WithID(request.ID())})
	}
}

var (
	errNobody    = errors.New("no call is in flight, so there is no client to ask")
	errAmbiguous = errors.New("calls of several clients share this session, and nothing tells which of them is meant; " +
		`set the server's wfmcp.session to "client" or "call", or its wfmcp.max_concurrent to 1`)
)

// An origin is who caused a message from the upstream.
type origin struct {
	client   *relay.Client
	peer     relay.Peer
	exchange *exchange // nil outside any call
}

// origin never guesses. The connection is locked.
func (s *Session) origin(m *wire.Message, stream int64) (origin, error) {
	if ex := s.exchanges[stream]; ex != nil && ex.job != nil {
		return origin{ex.call.Client, ex.call.Sink, ex}, nil
	}
	known := s.slot.key.client
	if t := s.taskOf(m); t != nil {
		known = t.client
	}
	var newest *exchange
	for _, ex := range s.exchanges {
		switch {
		case stream != 0 || ex.job == nil || !works(ex.call.Message) || known != nil && !known.Same(ex.call.Client):
		case newest != nil && !newest.call.Client.Same(ex.call.Client):
			return origin{}, errAmbiguous
		case newest == nil || ex.id > newest.id:
			newest = ex
		}
	}
	if newest != nil {
		if known == nil && s.othersActive(newest.call.Client) {
			return origin{}, errAmbiguous
		}
		return origin{newest.call.Client, newest.call.Sink, newest}, nil
	}
	if known == nil && !s.several {
		known = s.sole
	}
	if known == nil || !known.HasSession() {
		return origin{}, errNobody
	}
	return origin{known, known.PeerFor(s.conn.id), nil}, nil
}

// othersActive reports whether the upstream may be at work for another client,
// on a call that was just cancelled or on a task.
func (s *Session) othersActive(client *relay.Client) bool {
	for _, a := range s.abandoned {
		if time.Since(a.at) < abandonGrace && !a.client.Same(client) {
			return true
		}
	}
	for _, t := range s.tasks {
		if t.running && !t.client.Same(client) {
			return true
		}
	}
	return false
}

func (s *Session) notification(m *wire.Message, stream int64) {
	if id := wire.Get(m.Meta(), protocol.MetaSubscription); id != nil {
		s.listened(id, m)
		return
	}
	switch m.Method {
	case protocol.Progress:
		s.progress(m)
	case protocol.Cancelled:
		s.withdrawn(m)
	case protocol.ResourceUpdated:
		s.updated(m)
	case protocol.Tools.Changed(), protocol.Prompts.Changed(), protocol.Resources.Changed():
		s.changed(m)
	default:
		s.conn.mu.Lock()
		from, err := s.origin(m, stream)
		if m.Method == protocol.TaskStatus {
			s.noteTaskStatus(m.Params())
		}
		s.conn.mu.Unlock()
		switch {
		case err != nil:
			s.conn.log.Debug("dropped a notification", "method", hclog.Quote(m.Method), "reason", err)
		case m.Method == protocol.Log && !from.client.Wants(m):
		case m.Method == "notifications/elicitation/complete" && from.client.Modern():
		default:
			from.peer.Notify(m)
		}
	}
}

func (s *Session) changed(m *wire.Message) {
	select {
	case <-s.ready:
		s.conn.observer.Changed(s, m)
	default: // nothing has been listed yet
	}
}

func (s *Session) progress(m *wire.Message) {
	token := wire.Key(wire.Get(m.Params(), "progressToken"))
	var peer relay.Peer
	s.conn.mu.Lock()
	ex := s.tokens[token]
	if ex != nil {
		if ex.heard, peer = time.Now(), ex.call.Sink; s.exchanges[ex.id] != ex {
			peer = ex.call.Client.PeerFor(s.conn.id) // the call has become a task
		}
	}
	s.conn.mu.Unlock()
	if ex == nil {
		return
	}
	if own := wire.Get(ex.call.Message.Meta(), "progressToken"); wire.Key(own) != token {
		m = m.With(own, "params", "progressToken")
	}
	peer.Notify(m)
}

// maxQuestions bounds an upstream's requests that await a client's answer.
const maxQuestions = 1000

// A question is an upstream's request to a client.
type question struct {
	client   *relay.Client
	token    string
	withdraw context.CancelCauseFunc
}

func (s *Session) question(l *link, m *wire.Message, stream int64) {
	answer := func(response *wire.Message) { l.answer(m, response) }
	if m.Method == protocol.Ping {
		answer(wire.NewResult(nil, protocol.Empty()))
		return
	}
	if m.Method == protocol.ListRoots {
		signal(s.rootsAsked)
		answer = func(response *wire.Message) {
			l.answer(m, response)
			signal(s.rootsGiven)
		}
		if response := s.spec.ownRoots(s.own); response != nil {
			answer(response)
			return
		}
	}
	key := wire.Key(m.ID())
	s.conn.mu.Lock()
	from, err := s.origin(m, stream)
	if err == nil && !s.Private() {
		err = from.client.Refuses(m)
	}
	if err == nil && (len(s.questions) >= maxQuestions || s.questions[key] != nil) {
		err = errors.New("too many requests wait for the client, or one with this id does")
	}
	if err != nil {
		s.conn.mu.Unlock()
		if errors.Is(err, errAmbiguous) {
			s.conn.log.Warn("refused the server's request", "method", hclog.Quote(m.Method), "reason", err)
		}
		answer(wire.NewError(nil, fmt.Errorf("wfmcp: %w", err)))
		return
	}
	ctx := s.track(key, from, m)
	withdraw := s.questions[key].withdraw
	s.conn.mu.Unlock()
	from.peer.Ask(ctx, m, func(response *wire.Message) {
		s.conn.mu.Lock()
		open := ctx.Err() == nil
		if open {
			delete(s.questions, key) // before the upstream can use the id again
		}
		s.conn.mu.Unlock()
		if withdraw(nil); open {
			answer(response)
		}
	})
}

// track notes a question until its context ends. The connection is locked.
func (s *Session) track(key string, from origin, m *wire.Message) context.Context {
	q := &question{client: from.client, token: wire.Key(wire.Get(m.Meta(), "progressToken"))}
	var ctx context.Context
	ctx, q.withdraw = context.WithCancelCause(s.ctx)
	if s.questions[key] = q; from.exchange != nil {
		from.exchange.questions++
	}
	context.AfterFunc(ctx, func() {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		if s.questions[key] == q {
			delete(s.questions, key)
		}
		if ex := from.exchange; ex != nil {
			ex.questions--
			ex.heard = time.Now()
		}
	})
	return ctx
}

// withdrawn takes the upstream's cancellation of its own request or, in the
// modern era, of a listen stream.
func (s *Session) withdrawn(m *wire.Message) {
	id := wire.Get(m.Params(), "requestId")
	number, _ := strconv.ParseInt(string(id), 10, 64)
	s.conn.mu.Lock()
	q, ex := s.questions[wire.Key(id)], s.exchanges[number]
	s.conn.mu.Unlock()
	if q != nil {
		q.withdraw(&relay.Cancellation{Notice: m})
	} else if ex != nil && ex.call.Message.Method == protocol.Listen {
		s.reply(wire.NewResult(id, wire.Object("resultType", "complete", "_meta", wire.Object(protocol.MetaSubscription, id))), 0)
	}
}

// passNotification sends a client's notification, if it concerns this session.
func (s *Session) passNotification(client *relay.Client, m *wire.Message) {
	s.conn.mu.Lock()
	link, pass := s.link, true
	switch m.Method {
	case protocol.RootsChanged:
		pass = s.Private() && !s.server.Modern() && s.spec.forwardsRoots(client)
	case protocol.Progress:
		pass = false
		for _, q := range s.questions {
			pass = pass || q.client.Same(client) && q.token != "" && q.token == wire.Key(wire.Get(m.Params(), "progressToken"))
		}
	case protocol.TaskStatus:
		pass = s.Private() && !s.server.Modern()
	}
	s.conn.mu.Unlock()
	if !pass {
		return
	}
	out := transport.Outgoing{Message: m}
	if s.server.Modern() {
		out.Headers = s.headers(&relay.Call{Message: m})
	}
	link.Send(out)
}
