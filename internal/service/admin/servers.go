package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// The operations on the caller's servers.
const (
	// ListTools lists the tools of the selected servers. It starts only those that have no snapshot.
	ListTools Operation[Selection, ToolList] = "list_tools"
	// ListKnownTools lists the tools of the stored catalog, and starts nothing.
	ListKnownTools Operation[None, []ListedTool] = "list_known_tools"
	// CallTool returns a tool's result, as its server sent it.
	CallTool Operation[ToolCall, []byte] = "call_tool"
	// CheckServers asks each enabled server for its lists. With no timeout it starts nothing.
	CheckServers Operation[Wait, []Status] = "check_servers"
)

// Wait says how long servers have to answer, beside the time that plugins take.
type Wait struct {
	Timeout time.Duration `json:"timeout"`
}

// A ListedTool is one tool of the merged list.
type ListedTool struct {
	Name        string          `json:"name"`
	Qualified   string          `json:"qualified_name"`
	Connection  string          `json:"connection_id"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
	// Annotations are the server's hints, such as readOnlyHint.
	Annotations json.RawMessage `json:"annotations,omitempty"`
}

// A ToolList has the tools, and the statuses of the servers that could not be listed.
type ToolList struct {
	Tools   []ListedTool `json:"tools"`
	Missing []Status     `json:"missing"`
}

// A ToolCall names a tool as it is listed, or by its qualified name.
type ToolCall struct {
	Name string `json:"name"`
	// Arguments are a JSON object, or empty. As bytes they reach the server unchanged.
	Arguments []byte `json:"arguments"`
}

func (o *Operations) serverOperations() []Definition {
	return []Definition{
		ListTools.Define(o.admin.listTools),
		ListKnownTools.Define(func(_ context.Context, caller Caller, _ None) (tools []ListedTool, _ error) {
			for _, s := range o.admin.Broker.Merged().Sources(caller.Client) {
				tools = append(tools, o.admin.toolsOf(s, s.Listing(caller.Client))...)
			}
			return tools, nil
		}),
		CallTool.Define(func(ctx context.Context, caller Caller, in ToolCall) ([]byte, error) {
			result, err := o.CallTool(ctx, caller.Client, in.Name, in.Arguments)
			if err == nil {
				return result, nil
			}
			if hint := o.admin.checkServedHere(caller.Client, in.Name); hint != nil {
				return nil, fmt.Errorf("%w; %w", err, hint)
			}
			return nil, err
		}),
		CheckServers.Define(func(ctx context.Context, caller Caller, in Wait) ([]Status, error) {
			return o.CheckServers(ctx, caller.Client, in.Timeout), nil
		}),
	}
}

func (a admin) listTools(ctx context.Context, caller Caller, in Selection) (ToolList, error) {
	entries, missing, err := a.listings(ctx, caller, protocol.Tools, in)
	list := ToolList{Missing: missing}
	for _, entry := range entries {
		list.Tools = append(list.Tools, a.toolsOf(entry.Source, entry.Listing)...)
	}
	return list, err
}

// toolsOf returns the tools of a listing, which may be nil.
func (a admin) toolsOf(s *catalog.Source, listing *catalog.Listing) (tools []ListedTool) {
	if listing == nil {
		return nil
	}
	for _, item := range listing.Lists[protocol.Tools].All {
		tools = append(tools, a.listedTool(s, item))
	}
	return tools
}

func (a admin) listedTool(s *catalog.Source, item *catalog.Item) ListedTool {
	member := func(name string) json.RawMessage {
		// A server's strings are not checked, and one that is broken would fail the whole list.
		value := wire.Get(item.Raw, name)
		if !json.Valid(value) {
			return nil
		}
		// A default or an example may be the server's own credential.
		if scrubbed := []byte(a.Scrub(string(value))); json.Valid(scrubbed) {
			return scrubbed
		}
		return value
	}
	return ListedTool{
		Name: item.Shown, Qualified: s.ID + "." + item.Name, Connection: s.ID, Description: a.text(item.Raw, "description"),
		InputSchema: member("inputSchema"), Annotations: member("annotations"),
	}
}

// CallTool is the operation of that name, for a client that may make many calls.
func (o *Operations) CallTool(ctx context.Context, client *relay.Client, name string, arguments []byte) ([]byte, error) {
	a := o.admin
	request, err := ToolRequest(a.Parser, name, arguments)
	if err != nil {
		return nil, err
	}
	if a.Broker.Catalog().For(client).Named(name) == nil { // so only the lists can tell whose it is
		a.awaitPlugins(ctx, client, catalog.ListWait)
	}
	return relay.Do(ctx, a.Broker.Merged(), client, request)
}

// CheckServers is the operation of that name, for use within another.
func (o *Operations) CheckServers(ctx context.Context, client *relay.Client, timeout time.Duration) (statuses []Status) {
	a := o.admin
	if timeout > 0 {
		a.awaitPlugins(ctx, client, timeout)
	}
	a.WithTimeout(ctx, timeout, func(ctx context.Context, limit time.Duration) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		statuses = Probe(ctx, client, Upstreams(a.Broker.Catalog().For(client).Sources()), timeout)
	})
	return statuses
}

// awaitLists waits for the sources that have never been listed.
func (a admin) awaitLists(ctx context.Context, client *relay.Client, sources []*catalog.Source, timeout time.Duration) {
	a.WithTimeout(ctx, timeout, func(ctx context.Context, limit time.Duration) { catalog.Await(ctx, client, sources, limit) })
}

// awaitPlugins waits for the source plugins that have yet to arrive, or to list.
func (a admin) awaitPlugins(ctx context.Context, client *relay.Client, timeout time.Duration) {
	a.AwaitBundles(ctx, timeout)
	sources := slices.Clone(a.Broker.Merged().Sources(client))
	a.awaitLists(ctx, client, slices.DeleteFunc(sources, func(s *catalog.Source) bool { return s.Kind != catalog.Plugin }), timeout)
}

// Upstreams returns the sources that are not part of the broker.
func Upstreams(sources []*catalog.Source) []*catalog.Source {
	return slices.DeleteFunc(slices.Clone(sources), func(s *catalog.Source) bool { return s.Kind == catalog.System })
}
