package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// GetToolCosts estimates how much of a model's context the tools take. It is for People.
const GetToolCosts Operation[CostQuery, Costs] = "get_tool_costs"

const costMethod = "An estimate, since each model has its own tokenizer: one token for every 4 ASCII characters and one for each other character, " +
	"in a tool's name, description and input schema (as compact JSON), and in a server's instructions."

// A CostQuery selects servers.
type CostQuery struct {
	ID   string  `json:"id,omitempty" jsonschema:"one server, instead of all"`
	Wait float64 `json:"wait_seconds,omitempty" jsonschema:"how long to wait for servers that have never been listed; 5 unless set"`
}

// Costs are in estimated tokens. Servers and tools come largest first.
type Costs struct {
	Method  string       `json:"method"`
	Tokens  int          `json:"tokens"`
	Servers []ServerCost `json:"servers"`
	Missing []Status     `json:"missing" jsonschema:"the servers that could not be listed"`
}

// A ServerCost is that of a server's tools and its instructions.
type ServerCost struct {
	Connection   string     `json:"connection_id"`
	Tokens       int        `json:"tokens"`
	Instructions int        `json:"instructions_tokens"`
	Tools        []ToolCost `json:"tools"`
}

// A ToolCost is that of one tool.
type ToolCost struct {
	Name   string `json:"name"`
	Tokens int    `json:"tokens"`
}

func (a admin) getToolCosts(ctx context.Context, caller *relay.Client, in CostQuery) (Costs, error) {
	wait, err := waitTime(in.Wait)
	if err != nil {
		return Costs{}, err
	}
	entries, missing, err := a.listings(ctx, Caller{Client: caller}, protocol.Tools, Selection{Server: in.ID, Timeout: cmp.Or[time.Duration](wait, catalog.ListWait)})
	costs := Costs{Method: costMethod, Servers: []ServerCost{}, Missing: append([]Status{}, missing...)}
	for _, entry := range entries {
		server := serverCost(entry)
		costs.Tokens += server.Tokens
		costs.Servers = append(costs.Servers, server)
	}
	slices.SortStableFunc(costs.Servers, func(a, b ServerCost) int { return b.Tokens - a.Tokens })
	return costs, err
}

func serverCost(entry catalog.Entry) ServerCost {
	instructions := estimateTokens(entry.Server.Instructions())
	server := ServerCost{Connection: entry.ID, Tokens: instructions, Instructions: instructions, Tools: []ToolCost{}}
	for _, item := range entry.Lists[protocol.Tools].All {
		schema := wire.Get(item.Raw, "inputSchema")
		var compact bytes.Buffer
		if json.Compact(&compact, schema) == nil {
			schema = compact.Bytes()
		}
		tool := ToolCost{item.Shown, estimateTokens(item.Shown + wire.String(wire.Get(item.Raw, "description")) + string(schema))}
		server.Tokens += tool.Tokens
		server.Tools = append(server.Tools, tool)
	}
	slices.SortStableFunc(server.Tools, func(a, b ToolCost) int { return b.Tokens - a.Tokens })
	return server
}

// estimateTokens follows costMethod.
func estimateTokens(text string) int {
	const asciiPerToken = 4
	ascii, others := 0, 0
	for _, r := range text {
		if r < utf8.RuneSelf {
			ascii++
		} else {
			others++
		}
	}
	return (ascii+asciiPerToken-1)/asciiPerToken + others
}
