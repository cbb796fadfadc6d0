package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/spell"
)

// The operations that read what the caller's servers offer.
const (
	// DescribeTool returns one tool, by any name that calls it.
	DescribeTool Operation[Named, ListedTool] = "describe_tool"
	// ListResources lists resources and resource templates, as ListTools does tools.
	ListResources Operation[Selection, ResourceList] = "list_resources"
	// ListPrompts lists prompts, as ListTools does tools.
	ListPrompts Operation[Selection, PromptList] = "list_prompts"
	// ReadResource returns the result of resources/read, as the server sent it.
	ReadResource Operation[ResourceURI, []byte] = "read_resource"
	// GetPrompt returns the result of prompts/get, as the server sent it.
	GetPrompt Operation[PromptCall, []byte] = "get_prompt"
)

// A Selection is one server, or all. Those that have never been listed have Timeout to
// answer. With none, nothing is started.
type Selection struct {
	Server  string        `json:"server,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

// A ListedResource is a resource or, if Template is set, a template for URIs.
type ListedResource struct {
	URI         string `json:"uri"`
	Template    bool   `json:"template"`
	Name        string `json:"name"`
	Connection  string `json:"connection_id"`
	MIMEType    string `json:"mime_type,omitempty"`
	Description string `json:"description"`
}

// A ResourceList has the resources, and the statuses of the servers that could not be listed.
type ResourceList struct {
	Resources []ListedResource `json:"resources"`
	Missing   []Status         `json:"missing"`
}

// A ListedPrompt is one prompt of the merged list.
type ListedPrompt struct {
	Name        string           `json:"name"`
	Qualified   string           `json:"qualified_name"`
	Connection  string           `json:"connection_id"`
	Description string           `json:"description"`
	Arguments   []PromptArgument `json:"arguments"`
}

// A PromptArgument is one that a prompt takes.
type PromptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required"`
}

// A PromptList has the prompts, and the statuses of the servers that could not be listed.
type PromptList struct {
	Prompts []ListedPrompt `json:"prompts"`
	Missing []Status       `json:"missing"`
}

// A ResourceURI names a resource as the merged list does.
type ResourceURI struct {
	URI string `json:"uri"`
}

// A PromptCall names a prompt as it is listed, or by its qualified name.
type PromptCall struct {
	Name      string            `json:"name"`
	Arguments map[string]string `json:"arguments"`
}

func (a admin) browseOperations() []Definition {
	return []Definition{
		DescribeTool.Define(a.describeTool),
		ListResources.Define(a.listResources),
		ListPrompts.Define(a.listPrompts),
		ReadResource.Define(func(ctx context.Context, caller Caller, in ResourceURI) ([]byte, error) {
			return a.request(ctx, caller, protocol.ReadResource, in)
		}),
		GetPrompt.Define(func(ctx context.Context, caller Caller, in PromptCall) ([]byte, error) {
			return a.request(ctx, caller, protocol.GetPrompt, in)
		}),
	}
}

// listings returns what the selected servers offer a client, and the statuses of those
// of which one list is not known.
func (a admin) listings(ctx context.Context, caller Caller, list protocol.List, in Selection) (entries []catalog.Entry, missing []Status, _ error) {
	client := caller.Client
	if in.Timeout > 0 {
		a.AwaitBundles(ctx, in.Timeout)
	}
	sources, err := a.selectServers(client, in.Server)
	if err != nil {
		return nil, nil, err
	}
	if in.Timeout > 0 {
		enabled := slices.DeleteFunc(slices.Clone(sources), func(s *catalog.Source) bool { return !s.Enabled })
		done := announceWait(caller, enabled, in.Timeout)
		a.awaitLists(ctx, client, enabled, in.Timeout)
		done()
	}
	for _, s := range sources {
		// Its other lists may have come, though this one has not.
		listing := s.Listing(client)
		undiscovered, cause := s.Undiscovered(client)
		if listing != nil && (len(listing.Lists[list].All) > 0 || !undiscovered) {
			entries = append(entries, catalog.Entry{Source: s, Listing: listing})
			continue
		}
		status := StatusOf(s, client)
		if status.Error == "" && cause != nil {
			status.Error = a.Scrub(strings.TrimPrefix(cause.Error(), s.ID+": "))
		}
		missing = append(missing, status)
	}
	return entries, missing, nil
}

// selectServers returns the server of a name, or else all but those that are switched off.
func (a admin) selectServers(client *relay.Client, name string) ([]*catalog.Source, error) {
	scope := a.Broker.Catalog().For(client)
	sources := slices.DeleteFunc(slices.Clone(scope.Sources()), func(s *catalog.Source) bool {
		return s.Kind == catalog.System && !s.Embedded || !a.Broker.Merged().Shows(client.Principal, s)
	})
	if name == "" {
		return slices.DeleteFunc(sources, func(s *catalog.Source) bool { return !s.Enabled && s.Problem == "" }), nil
	}
	s := scope.Source(name)
	if !slices.Contains(sources, s) {
		if err := a.checkServedHere(client, name); err != nil {
			return nil, err
		}
		var ids []string
		for _, s := range sources {
			ids = append(ids, s.ID)
		}
		return nil, unknownServer(name, ids)
	}
	_, err := a.Broker.Merged().Direct(client, s.ID) // it says why a server is disabled
	return []*catalog.Source{s}, err
}

// text returns a string of a definition, without the credentials that a server may have put there.
func (a admin) text(definition []byte, member string) string {
	return a.Scrub(wire.String(wire.Get(definition, member)))
}

func (a admin) describeTool(ctx context.Context, caller Caller, in Named) (ListedTool, error) {
	client := caller.Client
	selection := Selection{Timeout: catalog.ListWait}
	if s := a.Broker.Catalog().For(client).Named(in.Name); s != nil && s.Kind != catalog.System {
		selection = Selection{Server: s.ID, Timeout: FirstListWait}
	} else {
		a.awaitDestination(ctx, caller, wire.NewRequest(protocol.CallTool, wire.Object("name", in.Name)))
	}
	entries, missing, err := a.listings(ctx, caller, protocol.Tools, selection)
	if err != nil {
		return ListedTool{}, err
	}
	if target, known := a.Broker.Merged().Resolve(client, protocol.Tools, in.Name); known && target.Item != nil {
		return a.listedTool(target.Source, target.Item), nil
	}
	if selection.Server != "" && len(missing) > 0 {
		return ListedTool{}, fmt.Errorf("%s has not listed its tools: %s", missing[0].ID, missing[0].Reason())
	}
	if err := a.checkServedHere(client, in.Name); err != nil {
		return ListedTool{}, fmt.Errorf("unknown tool %.200q; %w", in.Name, err)
	}
	var names []string
	for _, entry := range entries {
		for _, item := range entry.Lists[protocol.Tools].All {
			names = append(names, item.Shown)
		}
	}
	if nearest := spell.Nearest(in.Name, names); nearest != "" {
		return ListedTool{}, fmt.Errorf("unknown tool %.200q; did you mean %q?", in.Name, nearest)
	}
	return ListedTool{}, fmt.Errorf("unknown tool %.200q; `wfmcp tools` lists them", in.Name)
}

func (a admin) listResources(ctx context.Context, caller Caller, in Selection) (ResourceList, error) {
	entries, missing, err := a.listings(ctx, caller, protocol.Resources, in)
	list, view := ResourceList{Missing: missing}, a.Broker.Merged().View(caller.Client)
	add := func(s *catalog.Source, item *catalog.Item, uri string, template bool) {
		list.Resources = append(list.Resources, ListedResource{
			URI: a.Scrub(uri), Template: template, Name: a.text(item.Raw, "name"), Connection: s.ID,
			MIMEType: a.text(item.Raw, "mimeType"), Description: a.text(item.Raw, "description"),
		})
	}
	for _, entry := range entries {
		for _, item := range entry.Lists[protocol.Resources].All {
			add(entry.Source, item, view.ShowURI(entry.Source, item.Local), false)
		}
		for _, item := range entry.Lists[protocol.Templates].All {
			add(entry.Source, item, view.ShowTemplate(entry.Source, item.Local), true)
		}
	}
	return list, err
}

func (a admin) listPrompts(ctx context.Context, caller Caller, in Selection) (PromptList, error) {
	entries, missing, err := a.listings(ctx, caller, protocol.Prompts, in)
	list := PromptList{Missing: missing}
	for _, entry := range entries {
		for _, item := range entry.Lists[protocol.Prompts].All {
			prompt := ListedPrompt{
				Name: item.Shown, Qualified: entry.ID + "." + item.Name, Connection: entry.ID,
				Description: a.text(item.Raw, "description"), Arguments: []PromptArgument{},
			}
			for argument := range wire.Elements(wire.Get(item.Raw, "arguments")) {
				prompt.Arguments = append(prompt.Arguments,
					PromptArgument{a.text(argument, "name"), a.text(argument, "description"), wire.IsTrue(wire.Get(argument, "required"))})
			}
			list.Prompts = append(list.Prompts, prompt)
		}
	}
	return list, err
}

// request sends a request on the merged route, as an MCP client would.
func (a admin) request(ctx context.Context, caller Caller, method string, params any) ([]byte, error) {
	encoded, err := encode(params)
	if err != nil {
		return nil, err
	}
	request := a.Parser.Parse(wire.NewRequest(method, encoded).Bytes())
	if request.Err != nil {
		return nil, request.Err
	}
	a.awaitPlugins(ctx, caller.Client, catalog.ListWait)
	a.awaitDestination(ctx, caller, request)
	return relay.Do(ctx, a.Broker.Merged(), caller.Client, request)
}
