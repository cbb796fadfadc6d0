package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/wfmcp/wfmcp/host"
	"github.com/wfmcp/wfmcp/internal/cli/heap"
	"github.com/wfmcp/wfmcp/internal/platform/version"
	"github.com/wfmcp/wfmcp/internal/service/admin"
	"github.com/wfmcp/wfmcp/internal/service/daemon"
)

func serveCommand(g *globals) *cobra.Command {
	var address, advertise, profile string
	var adminTools, adminExec bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve every configured server, on stdio or over HTTP",
		Example: `  wfmcp serve --config mcp.json
  wfmcp serve --config mcp.json --http 127.0.0.1:8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer heap.Manage()()
			c, err := g.load(needsConfig)
			if err != nil {
				return err
			}
			if err := checkProfileFlag(cmd, profile); err != nil {
				return err
			}
			if profile != "" && address != "" {
				return fmt.Errorf("--profile is for stdio; over HTTP, use the route /mcp/p/%s or a token with that profile", profile)
			}
			if advertise != "" && address == "" {
				return errors.New("--advertise is for replicas, which need --http")
			}
			options := g.options(cmd, c)
			options.Profile, options.Advertise = profile, advertise
			options.Admin, options.AdminExec = adminTools || adminExec, adminExec
			return g.serve(cmd.Context(), options, address)
		},
	}
	cmd.Flags().StringVar(&address, "http", "", "serve HTTP on `ADDR`, such as 127.0.0.1:8080, instead of stdio")
	cmd.Flags().StringVar(&advertise, "advertise", "", "`HOST[:PORT]` at which other replicas reach this one, if not that of --http")
	cmd.Flags().BoolVar(&adminTools, "admin", false, "offer the tools of wf.admin to admins, and with --http the dashboard at /ui/")
	cmd.Flags().BoolVar(&adminExec, "admin-exec", false, "as --admin, and let them store connections that run commands or read variables and files here")
	cmd.Flags().StringVar(&profile, "profile", "", "on stdio, serve only what the profile `NAME` allows")
	return cmd
}

// serve serves HTTP on an address, or stdio if that is empty.
func (g *globals) serve(signals context.Context, options brokerOptions, address string) error {
	ctx, stop := context.WithCancelCause(signals)
	defer stop(nil)
	control := &serveControl{overHTTP: address != "", variables: g.variables, stop: stop}
	err := serving(ctx, options, func(broker *host.Command) error {
		if address == "" {
			defer control.listen(ctx, broker, options)()
			return broker.ServeStdio(ctx)
		}
		listener, err := broker.Listen(ctx, address)
		if err != nil {
			return err
		}
		defer control.listen(ctx, broker, options)()
		return broker.Serve(ctx, listener)
	})
	if control.exit != nil {
		control.exit.Done()
	}
	if reexec := control.reexec.Load(); reexec != nil && err == nil && signals.Err() == nil {
		return (*reexec)()
	}
	return err
}

// A serveControl lets other commands ask, stop and restart the broker of `wfmcp serve`.
type serveControl struct {
	overHTTP  bool
	variables []string
	stop      context.CancelCauseFunc
	exit      *daemon.Exit
	// reexec is set once a restart has been asked for.
	reexec atomic.Pointer[func() error]
}

// listen opens the broker's socket, until stop.
func (c *serveControl) listen(ctx context.Context, broker *host.Command, options brokerOptions) (stop func()) {
	*broker.Lifecycle = admin.Lifecycle{Kind: admin.StdioBroker, Stop: c.beginStop}
	if c.overHTTP {
		broker.Lifecycle.Kind = admin.HTTPBroker
	}
	place, err := locate(options)
	if err == nil {
		c.exit = new(place.Exit())
		stop, err = place.ServeAdmin(ctx, daemon.Info{PID: os.Getpid(), Build: daemon.Build{Version: version.String()}}, broker.ServeAdmin)
	}
	if err != nil {
		broker.Log.Warn("commands such as wfmcp status cannot ask this broker, and will open their own", "error", err)
		return func() {}
	}
	return stop
}

func (c *serveControl) beginStop(restart bool) error {
	var reexec func() error
	var err error
	switch {
	case restart && !c.overHTTP:
		return errors.New("this broker is one client's own `wfmcp serve`, whose session would end with it; restart it from that client, " +
			"or give the client `wfmcp connect`, which outlasts a restart")
	case restart:
		reexec, err = prepareReexec(c.variables)
	}
	if err == nil {
		err = c.exit.Begin()
	}
	if err != nil {
		return err
	}
	if restart {
		c.reexec.Store(&reexec)
	}
	c.stop(host.ErrDrain)
	return nil
}

// serving runs serve with a broker that follows its config.
func serving(ctx context.Context, options brokerOptions, serve func(*host.Command) error) error {
	broker, err := host.NewCommand(ctx, options.Config, options.Options)
	if err != nil {
		return err
	}
	defer broker.Close()
	if err := broker.CheckKey(ctx); err != nil {
		return err
	}
	broker.WatchConfig(ctx)
	return serve(broker)
}
