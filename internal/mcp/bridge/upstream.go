package bridge

import (
	"context"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// An Upstream is a server that a handshake has reached. Its methods say what follows
// from its era, so that those who hold its session need not know that.
type Upstream struct {
	protocol.Server
	own  *relay.Client // which the server has been told of
	info []byte        // Server.Info, which each reply to a modern client carries
}

// Send makes a client's call in the server's era, through next.
func (u *Upstream) Send(ctx context.Context, call *relay.Call, roots Roots, next relay.Handler) {
	client := call.Client
	if !u.Modern() {
		switch {
		case client.Modern():
			toLegacy(ctx, call, u.info, next)
		case call.Tool.NeedsTask && !client.HasSession():
			runTask(ctx, call, next) // the broker's own callers just want the result
		default:
			next.Handle(ctx, call)
		}
		return
	}
	if !roots.Forwarded {
		if err := wire.Unambiguous(call.Message.Params(), "inputResponses"); err != nil {
			call.Fail(err)
			return
		}
	}
	switch {
	case call.Message.Method == protocol.Ping || call.Message.Method == protocol.SetLevel:
		call.Succeed(protocol.Empty()) // it has neither
	case !client.Modern():
		toModern(ctx, roots.guard(call), roots.Declare(client), next)
	case roots.Forwarded:
		next.Handle(ctx, call)
	case roots.Fixed:
		Rounds(ctx, roots.guard(call).With(roots.strip(call)), next)
	default:
		next.Handle(ctx, call.With(roots.strip(call)))
	}
}

// Adapt returns the call with what the server sends for it in a form that its client accepts.
func (u *Upstream) Adapt(call *relay.Call) *relay.Call {
	version, method := call.Client.Version, call.Message.Method
	if version >= u.Version {
		return call
	}
	return call.Edit(func(m *wire.Message) *wire.Message { return Downgrade(m, method, version) })
}

// Initialized returns the notification that ends the handshake, or nil if none does.
func (u *Upstream) Initialized() *wire.Message {
	if u.Modern() {
		return nil
	}
	return wire.NewNotification(protocol.Initialized, nil)
}

// Request returns a request of the broker's own.
func (u *Upstream) Request(method string, params []byte) *wire.Message {
	m := wire.NewRequest(method, params)
	if u.Modern() {
		return stamp(m, u.own)
	}
	return m
}

// Probe returns a request that shows whether the server is there, and does nothing.
func (u *Upstream) Probe() *wire.Message {
	if u.Modern() {
		return u.Request(protocol.Discover, nil)
	}
	return u.Request(protocol.Ping, nil)
}

// HasSession reports whether the protocol gives the server a session. Roots,
// subscriptions and listed tasks then belong to that, and it can be lost.
func (u *Upstream) HasSession() bool { return !u.Modern() }

// TakesLogLevel reports whether the server's log has one level, which a request sets.
func (u *Upstream) TakesLogLevel() bool { return u.HasSession() && u.Capability("logging") != nil }

// LogsOnRequest reports whether the server logs only for requests that name a level.
func (u *Upstream) LogsOnRequest() bool { return u.Modern() }

// Listens reports whether the server sends changes only on subscriptions/listen streams.
func (u *Upstream) Listens() bool { return u.Modern() }

// NeedsHeaders reports whether a message must be mirrored in HTTP headers. It works
// during the handshake too.
func (u *Upstream) NeedsHeaders(m *wire.Message) bool {
	return u.Modern() || u.Version == "" && m.Method == protocol.Discover
}

// CreatedTask returns the task that a reply has made, or nil, and its lifetime in
// milliseconds as raw JSON.
func (u *Upstream) CreatedTask(request, reply *wire.Message) (task, lifetime []byte) {
	switch {
	case u.Modern() && reply.ResultType() == "task":
		return reply.Result(), wire.Get(reply.Result(), "ttlMs")
	case !u.Modern() && protocol.AsksForTask(request):
		task = wire.Get(reply.Result(), "task")
		return task, wire.Get(task, "ttl")
	}
	return nil, nil
}

// Parks reports whether a client can be asked something only in the reply to one of its
// calls, which Parking then holds open until the client comes back.
func Parks(client *relay.Client) bool { return client.Modern() }
