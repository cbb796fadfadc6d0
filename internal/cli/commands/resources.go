package commands

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/service/admin"
)

func resourcesCommand(g *globals) *cobra.Command {
	table := catalogTable[admin.ResourceList, admin.ListedResource]{
		operation: admin.ListResources,
		contents:  func(l admin.ResourceList) ([]admin.ListedResource, []admin.Status) { return l.Resources, l.Missing },
		headings:  []string{"URI", "CONNECTION", "TYPE", "NAME"},
		row: func(r admin.ListedResource) []any {
			return []any{r.URI, r.Connection, summary(r.MIMEType), summary(r.Name)}
		},
	}
	return catalogListing(g, &cobra.Command{
		Use:   "resources [SERVER]",
		Short: "List the resources of every server, or of one",
		Long:  "List resources, and the templates of those that take a part of their URI in place of {…}. `wfmcp read` shows one.",
		Example: `  wfmcp resources
  wfmcp resources docs --json`,
	}, table.show)
}

func readCommand(g *globals) *cobra.Command {
	var output string
	cmd := listing(&cobra.Command{
		Use:   "read URI",
		Short: "Show a resource",
		Long: "Show a resource's text, with its control characters spelt out. --output gives its exact bytes, also those of an image.\n" +
			"wfmcp://SERVER/URI reads any URI from that server.",
		Example: `  wfmcp read docs://guide/start
  wfmcp read docs://logo -o logo.png`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(g.completing(resourceURIs)),
		RunE: g.run(needsConfig, func(cmd *cobra.Command, broker admin.Runner, args []string) error {
			result, err := admin.ReadResource.Run(cmd.Context(), broker, admin.ResourceURI{URI: args[0]})
			switch {
			case err != nil:
				return fmt.Errorf("%w; `wfmcp resources` lists what can be read", err)
			case wantsJSON(cmd):
				return printJSON(cmd.OutOrStdout(), json.RawMessage(result))
			}
			contents := slices.Collect(wire.Elements(wire.Get(result, "contents")))
			if output != "" {
				return saveResource(cmd, contents, output)
			}
			return printResource(cmd, contents)
		}),
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the exact bytes to `FILE`, or to stdout for -")
	cmd.MarkFlagsMutuallyExclusive("output", "json")
	return cmd
}

func resourceURIs(cmd *cobra.Command, broker admin.Runner, _ string) (uris []string, _ error) {
	list, err := admin.ListResources.Run(cmd.Context(), broker, admin.Selection{})
	for _, resource := range list.Resources {
		uris = append(uris, resource.URI)
	}
	return uris, err
}

func printResource(cmd *cobra.Command, contents [][]byte) error {
	var text strings.Builder
	for _, content := range contents {
		if len(contents) > 1 {
			fmt.Fprintf(&text, "==> %s <==\n", wire.String(wire.Get(content, "uri")))
		}
		if wire.Get(content, "blob") == nil {
			fmt.Fprintln(&text, strings.TrimSuffix(wire.String(wire.Get(content, "text")), "\n"))
			continue
		}
		data, err := contentBytes(content)
		if err != nil {
			return err
		}
		kind := cmp.Or(wire.String(wire.Get(content, "mimeType")), "binary data")
		fmt.Fprintf(&text, "(%d bytes of %s; save them with --output FILE)\n", len(data), kind)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), plainText(text.String()))
	return err
}

func saveResource(cmd *cobra.Command, contents [][]byte, path string) error {
	if len(contents) != 1 {
		return fmt.Errorf("the resource has %d parts, and --output takes one; --json prints them all", len(contents))
	}
	data, err := contentBytes(contents[0])
	switch {
	case err != nil:
		return err
	case path != "-":
		return os.WriteFile(path, data, 0o600)
	case terminal(cmd.OutOrStdout()) != nil:
		return errors.New("a terminal would obey the control characters in these bytes; give --output a file, or use a pipe")
	}
	_, err = cmd.OutOrStdout().Write(data)
	return err
}

func contentBytes(content []byte) ([]byte, error) {
	blob := wire.Get(content, "blob")
	if blob == nil {
		return []byte(wire.String(wire.Get(content, "text"))), nil
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(wire.String(blob), "=\r\n"))
	if err != nil {
		return nil, fmt.Errorf("the server's blob is not base64 (%w); --json shows it as it came", err)
	}
	return data, nil
}
