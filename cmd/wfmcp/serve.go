package main

import (
	"github.com/spf13/cobra"

	"github.com/wfmcp/wfmcp/internal/app"
)

func serveCommand(g *globals) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve every configured server, on stdio or over HTTP",
		Example: `  wfmcp serve --config mcp.json
  wfmcp serve --config mcp.json --http 127.0.0.1:8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := g.load(needsConfig)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			broker, err := app.New(ctx, g.options(cmd, c))
			if err != nil {
				return err
			}
			defer broker.Close()
			if address == "" {
				return broker.ServeStdio(ctx)
			}
			listener, err := broker.Listen(ctx, address)
			if err != nil {
				return err
			}
			return broker.Serve(ctx, listener)
		},
	}
	cmd.Flags().StringVar(&address, "http", "", "serve HTTP on `ADDR`, such as 127.0.0.1:8080, instead of stdio")
	return cmd
}
