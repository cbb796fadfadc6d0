package pool

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/wfmcp/wfmcp/internal/mcp/bridge"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

var (
	errNobody    = errors.New("no call is in flight, so there is no client to ask")
	errAmbiguous = errors.New("nothing tells which of the calls on this session is meant")
)

// An origin is who caused a message from the upstream.
type origin struct {
	client   *relay.Client
	peer     relay.Peer
	exchange *exchange // nil outside any call
}

func (ex *exchange) origin() origin { return origin{ex.call.Client, ex.call.Sink, ex} }

// causes are what may be behind a message from the upstream. On stdio, SSE and
// WebSocket a message does not say which request it belongs to.
type causes struct {
	// client is set where it is known whose the message is. All the calls are then its.
	client *relay.Client
	// calls are in flight, or parked.
	calls []*exchange
	// others are the clients that the upstream may be working for, but on no call that
	// could carry the message: on a cancelled call, a task or a list.
	others []*relay.Client
}

// causesOf needs the connection locked.
func (s *Session) causesOf(m *wire.Message, stream int64) causes {
	if ex := s.exchanges[stream]; ex != nil && ex.job != nil {
		return causes{client: ex.call.Client, calls: []*exchange{ex}}
	}
	found := causes{client: s.knownCause(m)}
	if stream != 0 {
		return found // its call has ended, or is the pool's own
	}
	for _, ex := range s.exchanges {
		request, client := ex.call.Message, ex.call.Client
		if ex.job == nil || found.client != nil && !found.client.Same(client) {
			continue
		}
		if _, lists := protocol.ListOf(request.Method); lists && m.Method == protocol.Log {
			found.others = append(found.others, client)
		} else if s.mayCause(request, m, found.client != nil) {
			found.calls = append(found.calls, ex)
		}
	}
	if found.client != nil {
		return found
	}
	found.others = s.abandoned.appendClients(found.others, s.server.LogsOnRequest() && m.Method == protocol.Log)
	for _, t := range s.tasks {
		if t.running {
			found.others = append(found.others, t.client)
		}
	}
	return found
}

// knownCause returns the client whose a message is whatever is in flight, or nil.
func (s *Session) knownCause(m *wire.Message) *relay.Client {
	if t := s.tasks[taskNamedBy(m)]; t != nil {
		return t.client
	}
	if m.Method == protocol.ElicitationComplete {
		if client := s.elicitations.take(m.Params()); client != nil {
			return client
		}
	}
	if owner := s.owner(); owner != nil {
		return owner
	}
	if !s.several {
		return s.sole
	}
	return nil
}

// mayCause reports whether a request can be behind a message, whose client may be known.
func (s *Session) mayCause(request, m *wire.Message, known bool) bool {
	switch {
	case m.Method == protocol.Log && s.server.LogsOnRequest() && !namesLogLevel(request):
		return false
	case known:
	case m.Method == protocol.ElicitationComplete:
		return false
	case taskNamedBy(m) != "":
		// The task has been forgotten, or the reply that announces it is still to come.
		return protocol.AsksForTask(request)
	}
	return hasSideEffects(request)
}

// namesLogLevel reports whether a modern upstream may log for a request.
func namesLogLevel(request *wire.Message) bool {
	return wire.Get(request.Meta(), protocol.MetaLogLevel) != nil
}

// clients returns the client of each cause.
func (c causes) clients() []*relay.Client {
	clients := slices.Clone(c.others)
	for _, ex := range c.calls {
		clients = append(clients, ex.call.Client)
	}
	return clients
}

// all reports whether a relation holds between the clients of all the causes.
func (c causes) all(related func(a, b *relay.Client) bool) bool {
	clients := c.clients()
	return !slices.ContainsFunc(clients, func(other *relay.Client) bool { return !related(clients[0], other) })
}

func samePrincipal(a, b *relay.Client) bool { return a.Principal == b.Principal }

// indistinguishable reports whether two requests may come from one client, as two
// modern ones over HTTP may.
func indistinguishable(a, b *relay.Client) bool {
	return a.Program == b.Program && a.Principal == b.Principal && a.Profile == b.Profile && bytes.Equal(a.Info, b.Info)
}

// origin returns the one client that all causes lead to. It never guesses between
// clients. Among one client's calls it takes the one that was last set to work.
func (s *Session) origin(c causes) (origin, error) {
	switch {
	case len(c.calls) > 0 && !c.all((*relay.Client).Same):
		return origin{}, errAmbiguous
	case len(c.calls) > 0:
		calls := c.calls
		if running := notParked(calls); len(running) > 0 {
			calls = running
		}
		return slices.MaxFunc(calls, func(a, b *exchange) int { return cmp.Compare(a.order, b.order) }).origin(), nil
	case c.client != nil && c.client.HasSession():
		return origin{c.client, c.client.PeerFor(s.conn.id), nil}, nil
	}
	return origin{}, errNobody
}

// parked reports whether a call waits for a modern client to come back.
func (ex *exchange) parked() bool { return ex.serverRequests > 0 && bridge.Parks(ex.call.Client) }

func notParked(calls []*exchange) []*exchange {
	return slices.DeleteFunc(slices.Clone(calls), (*exchange).parked)
}
