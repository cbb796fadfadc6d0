package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wfmcp/wfmcp/internal/service/admin"
)

// catalogListing gives a command that lists what servers offer its arguments and flags.
func catalogListing(g *globals, cmd *cobra.Command, list func(*cobra.Command, admin.Runner, admin.Selection) error) *cobra.Command {
	var wait time.Duration
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = g.run(needsConfig, func(cmd *cobra.Command, broker admin.Runner, args []string) error {
		return list(cmd, broker, admin.Selection{Server: strings.Join(args, ""), Timeout: wait})
	})
	cmd.Flags().DurationVar(&wait, "wait", admin.FirstListWait, "wait at most this `DURATION` for servers to start, beside the time that plugins take to compile and compute")
	return listing(cmd)
}

// awaitServers runs an operation that may have to start servers.
func awaitServers[In, Out any](cmd *cobra.Command, broker admin.Runner, operation admin.Operation[In, Out], in In) (Out, error) {
	defer progress(cmd, "Waiting for servers")()
	out, err := operation.Run(cmd.Context(), broker, in)
	// An interrupted wait gives only a part of the answer.
	return out, cmp.Or(err, context.Cause(cmd.Context()))
}

// reportMissing warns of the servers that are not listed. It is an error if they leave nothing to show.
func reportMissing(cmd *cobra.Command, missing []admin.Status, shown int) error {
	for _, s := range missing {
		warn(cmd, "%s is not listed: %s", s.ID, cmp.Or(s.Error, "it has not answered yet; give it longer with --wait"))
	}
	if shown == 0 && len(missing) > 0 {
		return errors.New("there is nothing to show without the servers that are not listed")
	}
	return nil
}

// A catalogTable is one of the lists that servers offer, as a command shows it.
type catalogTable[List, Item any] struct {
	operation admin.Operation[admin.Selection, List]
	// contents returns a list's items, and the servers that it lacks.
	contents func(List) ([]Item, []admin.Status)
	headings []string
	row      func(Item) []any
}

func (t catalogTable[List, Item]) show(cmd *cobra.Command, broker admin.Runner, selection admin.Selection) error {
	list, err := awaitServers(cmd, broker, t.operation, selection)
	if err != nil {
		return err
	}
	items, missing := t.contents(list)
	if err := reportMissing(cmd, missing, len(items)); err != nil {
		return err
	}
	return printList(cmd, items, t.headings, t.row)
}

func toolsCommand(g *globals) *cobra.Command {
	var cost bool
	table := catalogTable[admin.ToolList, admin.ListedTool]{
		operation: admin.ListTools,
		contents:  func(l admin.ToolList) ([]admin.ListedTool, []admin.Status) { return l.Tools, l.Missing },
		headings:  []string{"NAME", "CONNECTION", "DESCRIPTION"},
		row:       func(t admin.ListedTool) []any { return []any{t.Name, t.Connection, summary(t.Description)} },
	}
	cmd := catalogListing(g, &cobra.Command{
		Use:   "tools [SERVER]",
		Short: "List the tools of every server, or of one",
		Long: "List the tools of every server, or of one. Only servers that have never been listed are started.\n" +
			"`wfmcp call NAME --help` shows what a tool takes.",
		Example: `  wfmcp tools --config mcp.json
  wfmcp tools github --cost
  wfmcp tools --json --wait 10s`,
	}, func(cmd *cobra.Command, broker admin.Runner, selection admin.Selection) error {
		if cost {
			return showCosts(cmd, broker, selection)
		}
		return table.show(cmd, broker, selection)
	})
	cmd.Flags().BoolVar(&cost, "cost", false, "estimate the tokens that each server and tool takes of a model's context")
	return cmd
}

func showCosts(cmd *cobra.Command, broker admin.Runner, selection admin.Selection) error {
	// The list does the waiting, since it can say what for. To the costs, a wait of 0 means their default.
	if _, err := awaitServers(cmd, broker, admin.ListTools, selection); err != nil {
		return err
	}
	costs, err := admin.GetToolCosts.Run(cmd.Context(), broker, admin.CostQuery{ID: selection.Server, Wait: time.Millisecond.Seconds()})
	if err != nil {
		return err
	}
	if err := reportMissing(cmd, costs.Missing, len(costs.Servers)); err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd.OutOrStdout(), costs)
	}
	var rows [][]any
	add := func(tokens int, connection, what string) {
		rows = append(rows, []any{tokens, fmt.Sprintf("%.0f%%", 100*float64(tokens)/float64(max(costs.Tokens, 1))), connection, what})
	}
	for _, server := range costs.Servers {
		add(server.Tokens, server.Connection, "(the whole server)")
		if server.Instructions > 0 {
			add(server.Instructions, "", "(its instructions)")
		}
		for _, tool := range server.Tools {
			add(tool.Tokens, "", tool.Name)
		}
	}
	if err := printList(cmd, rows, []string{"TOKENS", "SHARE", "CONNECTION", "TOOL"}, func(row []any) []any { return row }); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "\nAbout %d tokens in all.\n%s\n", costs.Tokens, costs.Method)
	return err
}
