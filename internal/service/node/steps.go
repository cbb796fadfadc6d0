package node

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/core/broker"
	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/schema"
	"github.com/wfmcp/wfmcp/internal/plugin/wrapper"
)

// Options are the parts of a Steps.
type Options struct {
	Broker *broker.Broker
	// Wrapper returns the wrapper of a connection's tool.
	Wrapper func(c *config.Connection, tool string) (*wrapper.Wrapper, error)
	Events  *events.Bus
	Log     hclog.Logger
}

// Steps is the Library of a broker.
type Steps struct {
	Options
	route broker.Route
	// own holds the steps of Std and MCP.
	own func() map[string][]*step

	mu      sync.Mutex
	wrapped map[string]map[string]*wrapped // by source and tool
}

// A step is a Spec that can be run.
type step struct {
	Spec
	input func() (*schema.Schema, error)
	run   func(context.Context, *relay.Client, json.RawMessage) (Result, error)
}

func newStep(spec Spec, run func(context.Context, *relay.Client, json.RawMessage) (Result, error)) *step {
	return &step{spec, sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(spec.InputSchema) }), run}
}

// New returns a library that has loaded no wrapper yet.
func New(options Options) *Steps {
	s := &Steps{Options: options, route: options.Broker.Planner(), wrapped: map[string]map[string]*wrapped{}}
	s.own = sync.OnceValue(func() map[string][]*step {
		own := map[string][]*step{}
		for _, f := range functions() {
			own[Std] = append(own[Std], newStep(f.spec(), func(_ context.Context, _ *relay.Client, input json.RawMessage) (Result, error) {
				return f.call(input)
			}))
		}
		for _, r := range requests() {
			own[MCP] = append(own[MCP], newStep(r.spec(), func(ctx context.Context, client *relay.Client, input json.RawMessage) (Result, error) {
				return r.send(ctx, s, client, input)
			}))
		}
		return own
	})
	return s
}

// Definitions returns Std and MCP for the registry of sources.
func Definitions() []catalog.Definition {
	return []catalog.Definition{{
		ID: Std, Kind: catalog.System, Enabled: true, Description: "Workflow steps that shape data, and call nothing.",
		Visibility:  catalog.Visibility{Planner: true, MCPClient: true, Dashboard: true},
		Permissions: catalog.Permissions{SafeForWorkflow: true},
	}, {
		ID: MCP, Kind: catalog.System, Enabled: true, Description: "Workflow steps that call any tool, resource or prompt by name.",
		Visibility:  catalog.Visibility{Planner: true, Dashboard: true},
		Permissions: catalog.Permissions{SafeForWorkflow: true, CallsUpstream: true},
	}}
}

func specs(steps []*step) []Spec {
	all := make([]Spec, len(steps))
	for i, step := range steps {
		all[i] = step.Spec
	}
	return all
}

// EnabledSources returns the ids of the sources whose steps a caller may use.
func (s *Steps) EnabledSources(caller Caller) (ids []string) {
	for _, source := range s.route.Sources(caller.Client()) {
		ids = append(ids, source.ID)
	}
	return ids
}

// DisabledSources returns the ids of those that the caller could use if they were enabled.
func (s *Steps) DisabledSources(caller Caller) (ids []string) {
	for _, source := range s.Broker.Catalog().For(caller.Client()).Sources() {
		if !source.Enabled && s.route.Shows(caller.Principal, source) {
			ids = append(ids, source.ID)
		}
	}
	return ids
}

// Specs leaves out, and logs, a source whose wrapper fails.
func (s *Steps) Specs(ctx context.Context, caller Caller) []Spec {
	client := caller.Client()
	sources, all := s.route.Sources(client), []Spec{}
	catalog.Await(ctx, client, sources, catalog.ListWait)
	for _, source := range sources {
		steps, err := s.steps(ctx, client, source)
		if err != nil {
			s.Log.Warn("no node specs", "connection", source.Key(), "error", err)
		}
		all = append(all, specs(steps)...)
	}
	return all
}

// Source starts an upstream only if it is asked to, or has never been listed.
func (s *Steps) Source(ctx context.Context, caller Caller, id string, live bool) ([]Spec, error) {
	steps, err := s.reach(ctx, caller.Client(), id, live)
	return specs(steps), err
}

func (s *Steps) reach(ctx context.Context, client *relay.Client, id string, live bool) ([]*step, error) {
	if _, err := s.route.Direct(client, id); err != nil {
		return nil, err
	}
	source := s.Broker.Catalog().For(client).Source(id)
	if source == nil {
		return nil, fmt.Errorf("%s has just been removed", id)
	}
	if live || source.Listing(client) == nil {
		if err := source.Refresh(ctx, client); err != nil {
			return nil, err
		}
	}
	return s.steps(ctx, client, source)
}

func (s *Steps) steps(ctx context.Context, client *relay.Client, source *catalog.Source) ([]*step, error) {
	if source.Kind == catalog.System && !source.Embedded {
		return s.own()[source.ID], nil
	}
	listing := source.Listing(client)
	if listing == nil {
		return nil, nil
	}
	return s.wrap(ctx, source, listing.Lists[protocol.Tools].All)
}

// Run takes <server>.<name> for a step of the default account.
func (s *Steps) Run(ctx context.Context, caller Caller, name string, input json.RawMessage) (Result, error) {
	client := caller.Client()
	server, rest, _ := strings.Cut(name, ".")
	account, local, _ := strings.Cut(rest, ".")
	id := server + "." + account
	if s.Broker.Catalog().For(client).Source(id) == nil && s.Broker.Catalog().For(client).Source(server) != nil {
		id, local = server+".default", rest
	}
	steps, err := s.reach(ctx, client, id, false)
	if err != nil {
		return Result{}, err
	}
	i := slices.IndexFunc(steps, func(step *step) bool { return step.Name == id+"."+local })
	if i < 0 {
		return Result{}, fmt.Errorf("unknown node %.200q", name)
	}
	if len(input) == 0 || wire.IsNull(input) {
		input = protocol.Empty()
	}
	// A schema that cannot be compiled is left to the upstream that wrote it.
	if compiled, err := steps[i].input(); err != nil {
		s.Log.Debug("input is not checked", "node", name, "error", err)
	} else if err := compiled.Check(input); err != nil {
		return Result{}, fmt.Errorf("%w for %s: %w", ErrInput, name, err)
	}
	return steps[i].run(ctx, client, input)
}
