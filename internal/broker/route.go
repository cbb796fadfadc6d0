package broker

import (
	"context"
	"fmt"

	"github.com/wfmcp/wfmcp/internal/catalog"
	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/relay"
	"github.com/wfmcp/wfmcp/internal/wire"
)

// A Route serves one endpoint. Routes to the same thing are equal.
type Route struct {
	broker *Broker
	// only is the id of the source that is served as it is, or "" for all.
	only string
}

// Merged returns the route to every source.
func (b *Broker) Merged() Route { return Route{broker: b} }

// Direct returns the route to one source, with its names unchanged.
func (b *Broker) Direct(id string) (Route, error) {
	r := Route{broker: b, only: id}
	s, err := r.source()
	if err == nil {
		r.only = s.ID
	}
	return r, err
}

func (r Route) source() (*catalog.Source, error) {
	s := r.broker.catalog.Source(r.only)
	switch {
	case s == nil || !s.Visibility.MCPClient:
		return nil, fmt.Errorf("there is no connection %.100q", r.only)
	case !s.Enabled:
		return nil, disabled(s)
	}
	return s, nil
}

func disabled(s *catalog.Source) error {
	if s.Problem != "" {
		return fmt.Errorf("%s is disabled: %s", s.ID, s.Problem)
	}
	return fmt.Errorf("%s is disabled", s.ID)
}

// serves reports whether a source is part of the route.
func (r Route) serves(s *catalog.Source) bool {
	return s.Enabled && s.Visibility.MCPClient && (r.only == "" || r.only == s.ID)
}

// Sources returns the sources that the route serves.
func (r Route) Sources() (sources []*catalog.Source) {
	for _, s := range r.broker.catalog.Sources() {
		if r.serves(s) {
			sources = append(sources, s)
		}
	}
	return sources
}

func (r Route) view(client *relay.Client) *catalog.View {
	return r.broker.catalog.View(client, r.Sources())
}

// Handle takes a request, or a notification, which gets an empty reply.
func (r Route) Handle(ctx context.Context, call *relay.Call) {
	if call.Client.Modern() && protocol.Interactive(call.Message.Method) {
		r.broker.parking.Handle(ctx, r.only, call, relay.HandlerFunc(r.dispatch))
		return
	}
	r.dispatch(ctx, call)
}

func (r Route) dispatch(ctx context.Context, call *relay.Call) {
	if m := call.Message; m.Method == protocol.SetLevel {
		level := protocol.ParseLevel(wire.Get(m.Params(), "level"))
		if level == 0 {
			call.Fail(wire.Errorf(wire.InvalidParams, "the level must be one of debug, info, notice, warning, error, critical, alert and emergency"))
			return
		}
		call.Client.SetLevel(level)
	}
	if r.only == "" {
		r.merged(ctx, call)
		return
	}
	s, err := r.source()
	if err != nil {
		call.Fail(err)
		return
	}
	r.direct(ctx, s, call)
}

// direct changes nothing that the upstream and the client could settle alone.
func (r Route) direct(ctx context.Context, s *catalog.Source, call *relay.Call) {
	m, client := call.Message, call.Client
	target := catalog.Target{Source: s}
	switch m.Method {
	case protocol.Initialize, protocol.Discover, protocol.Listen:
		go r.greetOrListen(ctx, s, call)
		return
	case protocol.Tools.Method():
		listing := call
		call = call.OnReply(func(reply *wire.Message) {
			var server protocol.Server
			if session := s.Session(client); session != nil {
				server = session.Server()
			}
			listing.Reply(reply.Map(func(tool []byte) []byte {
				if !s.Passes(server, tool) {
					return nil
				}
				return tool
			}, "result", "tools"))
		})
	case protocol.CallTool:
		if target.Local = m.Name(); !s.Offers(target.Local) {
			call.Fail(catalog.Unknown(protocol.Tools, target.Local))
			return
		}
		// Headers and tasks go by the tool's definition, which two legacy peers do without.
		listing, session := s.Listing(client), s.Session(client)
		if target.Item = listing.Find(protocol.Tools, target.Local); target.Item == nil &&
			(client.Modern() || session != nil && session.Server().Modern()) {
			go r.callOnceListed(ctx, target, call)
			return
		}
	case protocol.GetPrompt:
		target.Local = m.Name()
	case protocol.ReadResource:
		target.Local = m.URI()
	}
	r.broker.forward(ctx, target, call)
}

func (r Route) callOnceListed(ctx context.Context, t catalog.Target, call *relay.Call) {
	if err := t.Source.Start(ctx, call.Client); err != nil {
		call.Fail(err)
		return
	}
	t.Item = t.Source.Listing(call.Client).Find(protocol.Tools, t.Local)
	r.broker.forward(ctx, t, call)
}

func (r Route) greetOrListen(ctx context.Context, s *catalog.Source, call *relay.Call) {
	server, err := s.Metadata(ctx, call.Client)
	switch {
	case err != nil:
		call.Fail(err)
	case call.Message.Method != protocol.Listen:
		call.Reply(server.Greeting(call.Client.Version))
	case server.Modern():
		r.broker.forward(ctx, catalog.Target{Source: s}, call)
	default:
		r.listen(ctx, call, server)
	}
}
