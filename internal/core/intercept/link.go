// Package intercept is the link of the broker's chain that shows each call, and then
// its response, to the interceptors of its caller and its connection. It also
// remembers for them what each client has had results from.
package intercept

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/core/broker"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/plugin/interceptor"
)

// Options are the parts of a Service.
type Options struct {
	Plugins *interceptor.Set
	// Always are an embedding program's interceptors, which see every call first.
	Always []interceptor.Entry
	// OfProfile returns a profile's interceptors.
	OfProfile func(name string) config.Interceptors
	// Storage returns where a principal's history outlasts the process.
	Storage func(principal string) Storage
	// Shared says that brokers on other machines use the same storage.
	Shared bool
	Events *events.Bus
	Log    hclog.Logger
}

// A Service runs the interceptors of one broker.
type Service struct {
	Options
	clients *clients
	tasks   tasks
}

// New returns a service that costs nothing until an interceptor is configured.
func New(o Options) *Service {
	return &Service{Options: o, clients: newClients(o.Storage, o.Shared, o.Log)}
}

// Close stores what the clients that are still connected have had. Call it before closing the store.
func (s *Service) Close() { s.clients.close() }

// Link is the service's place in the chain.
func (s *Service) Link(next broker.Handler) broker.Handler {
	return func(ctx context.Context, call *broker.Call) {
		entries := s.entriesOf(call)
		// A result from a connection that has none may still matter to another's rules.
		if len(entries) == 0 && !s.Plugins.InUse() || !isIntercepted(call.Message) {
			next(ctx, call)
			return
		}
		x := &exchange{Sink: call.Sink, service: s, ctx: ctx, call: call, source: call.Source, next: next, entries: entries}
		call.Sink = x
		x.begin()
	}
}

// entriesOf returns a call's interceptors in the order in which they see its request.
// Those of the caller come first, so that none of a connection's can answer past them.
func (s *Service) entriesOf(call *broker.Call) []interceptor.Entry {
	entries := s.Always
	add := func(list config.Interceptors) {
		switch added := s.Plugins.For(list); {
		case len(entries) == 0:
			entries = added
		case len(added) > 0:
			entries = slices.Concat(entries, added)
		}
	}
	who := call.Client.Principal
	if who.Profile != "" {
		add(s.OfProfile(who.Profile))
	}
	if who.Within != "" && who.Within != who.Profile {
		add(s.OfProfile(who.Within))
	}
	if entry := call.Source.Entry; entry != nil {
		add(entry.Interceptors)
	}
	return entries
}

// isIntercepted leaves out what only keeps a session going or lists what it has. A method
// that MCP does not define stays in, and so does a call that comes as a notification.
func isIntercepted(m *wire.Message) bool {
	switch m.Method {
	case protocol.CallTool:
		return true
	case protocol.Initialize, protocol.Discover, protocol.Ping, protocol.SetLevel, protocol.Subscribe, protocol.Unsubscribe, protocol.ListTasks:
		return false
	}
	if _, isList := protocol.ListOf(m.Method); isList {
		return false
	}
	return m.Kind != wire.Notification || !strings.HasPrefix(m.Method, "notifications/")
}
