package commands

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/service/admin"
)

func promptsCommand(g *globals) *cobra.Command {
	table := catalogTable[admin.PromptList, admin.ListedPrompt]{
		operation: admin.ListPrompts,
		contents:  func(l admin.PromptList) ([]admin.ListedPrompt, []admin.Status) { return l.Prompts, l.Missing },
		headings:  []string{"NAME", "CONNECTION", "ARGUMENTS", "DESCRIPTION"},
		row:       promptRow,
	}
	return catalogListing(g, &cobra.Command{
		Use:   "prompts [SERVER]",
		Short: "List the prompts of every server, or of one",
		Long:  "List prompts with their arguments, the optional ones in brackets. `wfmcp prompt` shows one.",
		Example: `  wfmcp prompts
  wfmcp prompts github --json`,
	}, table.show)
}

func promptRow(p admin.ListedPrompt) []any {
	var names []string
	for _, argument := range p.Arguments {
		if argument.Required {
			names = append(names, argument.Name)
		} else {
			names = append(names, "["+argument.Name+"]")
		}
	}
	return []any{p.Name, p.Connection, summary(strings.Join(names, " ")), summary(p.Description)}
}

func promptCommand(g *globals) *cobra.Command {
	return listing(&cobra.Command{
		Use:               "prompt NAME [KEY=VALUE...]",
		Short:             "Show a prompt's messages",
		Example:           "  wfmcp prompt github__review number=42",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: firstArgument(g.completing(promptNames)),
		RunE: g.run(needsConfig, func(cmd *cobra.Command, broker admin.Runner, args []string) error {
			call := admin.PromptCall{Name: args[0], Arguments: map[string]string{}}
			for i, pair := range args[1:] {
				key, value, found := strings.Cut(pair, "=")
				if !found || key == "" {
					return fmt.Errorf("argument %d is not KEY=VALUE; `wfmcp prompts` lists each prompt's keys", i+1)
				}
				call.Arguments[key] = value
			}
			result, err := admin.GetPrompt.Run(cmd.Context(), broker, call)
			if err != nil {
				return fmt.Errorf("%w; `wfmcp prompts` lists the prompts and their arguments", err)
			}
			if wantsJSON(cmd) {
				return printJSON(cmd.OutOrStdout(), json.RawMessage(result))
			}
			var text strings.Builder
			for message := range wire.Elements(wire.Get(result, "messages")) {
				content := strings.ReplaceAll(blockText(wire.Get(message, "content")), "\n", "\n  ")
				fmt.Fprintf(&text, "%s:\n  %s\n", wire.String(wire.Get(message, "role")), content)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), plainText(text.String()))
			return err
		}),
	})
}

func promptNames(cmd *cobra.Command, broker admin.Runner, _ string) (names []string, _ error) {
	list, err := admin.ListPrompts.Run(cmd.Context(), broker, admin.Selection{})
	for _, prompt := range list.Prompts {
		names = append(names, prompt.Name)
	}
	return names, err
}
