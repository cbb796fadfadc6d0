package broker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/catalog"
	"github.com/wfmcp/wfmcp/internal/events"
	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/relay"
	"github.com/wfmcp/wfmcp/internal/wire"
)

// greetingPatience is how long a handshake waits for the instructions of
// sources that have no snapshot. It cannot be added to later.
const greetingPatience = 2 * time.Second

// Everything is declared, since a source that has it may be added at any time.
const mergedCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}`

// greeting describes the merged route as a server.
func (r Route) greeting(ctx context.Context, client *relay.Client) protocol.Server {
	catalog.Await(ctx, client, r.Sources(client.Principal), greetingPatience)
	capabilities := []byte(mergedCapabilities)
	if client.Version == protocol.V20251125 {
		capabilities = wire.Set(capabilities, []byte(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`), "tasks")
	}
	entries := r.View(client).Entries
	for _, group := range []string{"extensions", "experimental"} {
		if declared := mergeGroup(entries, group, client); declared != nil {
			capabilities = wire.Set(capabilities, wire.Object(declared...), group)
		}
	}
	var advice []string
	for _, e := range entries {
		if text := e.Server.Instructions(); text != "" {
			advice = append(advice, fmt.Sprintf("Instructions from the server whose tools are named %s*:\n\n%s", e.Prefix(), text))
		}
	}
	hello := wire.Object("protocolVersion", protocol.LatestLegacy, "capabilities", capabilities, "serverInfo", r.broker.info)
	if advice != nil {
		hello = wire.Set(hello, wire.Quote(strings.Join(advice, "\n\n---\n\n")), "instructions")
	}
	return protocol.Server{Version: protocol.LatestLegacy, Hello: hello}
}

// mergeGroup returns the names and settings, in turn, that the servers declare in
// a group of capabilities. The last server to declare a name gives its settings.
func mergeGroup(entries []catalog.Entry, group string, client *relay.Client) (members []any) {
	places := map[string]int{}
	for _, e := range entries {
		for name, settings := range wire.Members(e.Server.Capability(group)) {
			if name == protocol.TasksExtension && (!client.Modern() || !e.Server.Modern()) {
				continue
			}
			if places[name] == 0 {
				places[name], members = len(members)+1, append(members, name, nil)
			}
			members[places[name]] = settings
		}
	}
	return members
}

// list answers with one page, since many clients read no second one.
func (r Route) list(ctx context.Context, call *relay.Call, list protocol.List) {
	if !firstPage(call) {
		return
	}
	client := call.Client
	r.broker.arrivals(ctx, catalog.Patience, false)
	catalog.Await(ctx, client, r.Sources(client.Principal), catalog.Patience)
	view := r.View(client)
	var items [][]byte
	for _, e := range view.Entries {
		for _, item := range e.Lists[list].All {
			items = append(items, show(view, e.Source, list, item, client))
		}
	}
	r.answerList(call, view, list, items, r.broker.info)
}

// firstPage fails a call that asks for any other.
func firstPage(call *relay.Call) bool {
	first := wire.String(wire.Get(call.Message.Params(), "cursor")) == ""
	if !first {
		call.Fail(wire.Errorf(wire.InvalidParams, "unknown cursor: this list has one page"))
	}
	return first
}

func (r Route) answerList(call *relay.Call, view *catalog.View, list protocol.List, items [][]byte, info []byte) {
	client := call.Client
	r.noteListed(client, view, list)
	r.broker.events.Publish(events.Event{
		Kind: events.CatalogListed, Connection: r.only, Principal: client.Principal.Name, Method: list.Method(), Payload: wire.Object("count", len(items)),
	})
	result := wire.Object(list.Member(), wire.Array(items))
	if client.Modern() {
		call.Reply(protocol.Finish(wire.NewResult(nil, result), list.Method(), info))
	} else {
		call.Succeed(result)
	}
	r.broker.compareSoon() // a change since the view was taken has been told to nobody
}

func show(view *catalog.View, s *catalog.Source, list protocol.List, item *catalog.Item, client *relay.Client) []byte {
	raw := item.Legacy
	if client.Modern() {
		raw = item.Raw
	}
	uri, shown, paths := item.Local, "", [][]string{{list.Key()}}
	switch {
	case list == protocol.Resources:
		shown = view.ShowURI(s, uri)
	case list == protocol.Templates:
		shown = view.ShowTemplate(s, uri)
	case item.Page != "":
		uri, shown, paths = item.Page, view.ShowURI(s, item.Page), catalog.PagePaths()
	default:
		return raw
	}
	for _, path := range paths {
		if shown != uri && wire.String(wire.Get(raw, path...)) == uri {
			raw = wire.Set(raw, wire.Quote(shown), path...)
		}
	}
	return raw
}
