package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wfmcp/wfmcp/host"
	"github.com/wfmcp/wfmcp/internal/cli/heap"
	"github.com/wfmcp/wfmcp/internal/core/frontend"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/store"
	"github.com/wfmcp/wfmcp/internal/platform/version"
	"github.com/wfmcp/wfmcp/internal/service/admin"
	"github.com/wfmcp/wfmcp/internal/service/daemon"
	"github.com/wfmcp/wfmcp/internal/service/resume"
)

const defaultLinger = time.Minute

type connectFlags struct {
	*globals
	wanted   daemon.Flags
	profile  string
	linger   time.Duration
	asBroker bool
}

func connectCommand(g *globals) *cobra.Command {
	f := &connectFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "connect",
		Short: "Serve on stdio from the one broker that all your clients share",
		Long: `Serve on stdio from the one broker that all your clients share.

The first client starts the broker, and it exits when it has had no client for a
while. If it dies, or a newer wfmcp replaces it, the session goes on with the next.
--http, --admin, --admin-exec, --linger and --log-level apply when this command
starts the broker, and then to all its clients.`,
		Example: `  wfmcp connect
  wfmcp connect --profile reader --project ~/src/shop
  wfmcp connect --http 127.0.0.1:8080 --admin`,
		Args: cobra.NoArgs,
		// Its client is to be told of a bad one.
		Annotations: map[string]string{checksFlags: "yes"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.wanted.Admin = f.wanted.Admin || f.wanted.AdminExec
			if f.asBroker {
				return f.serve(cmd)
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.profile, "profile", "", "serve this client only what the profile `NAME` allows")
	flags.StringVar(&f.wanted.HTTP, "http", "", "have the broker serve HTTP too, on `ADDR`, such as 127.0.0.1:8080")
	flags.BoolVar(&f.wanted.Admin, "admin", false, "have the broker offer the tools of wf.admin to admins, and with --http the dashboard")
	flags.BoolVar(&f.wanted.AdminExec, "admin-exec", false, "as --admin, and let them store connections that run commands or read variables and files here")
	flags.DurationVar(&f.linger, "linger", defaultLinger, "the `DURATION` for which the broker stays after its last client")
	flags.BoolVar(&f.asBroker, "as-broker", false, "be the broker")
	flags.Lookup("as-broker").Hidden = true
	return cmd
}

// locate makes the config's and the state's paths absolute, as the broker runs elsewhere.
func (f *connectFlags) locate() (_ daemon.Place, err error) {
	if f.config == "" {
		exists := false
		f.config, exists = config.DefaultPath()
		if !exists {
			return daemon.Place{}, errNoConfig(f.config)
		}
	}
	f.stateDir, err = absoluteStateDir(f.stateDir)
	if err != nil {
		return daemon.Place{}, err
	}
	f.config, err = filepath.Abs(f.config)
	if err != nil {
		return daemon.Place{}, err
	}
	return daemon.Locate(f.config, f.stateDir, f.store)
}

// run serves this process's client, or tells it why not.
func (f *connectFlags) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	in, releaseIn := frontend.Pollable(os.Stdin)
	defer releaseIn()
	out, releaseOut := frontend.Pollable(os.Stdout)
	defer releaseOut()

	client, err := f.client(cmd)
	var link resume.Link
	if err == nil {
		link, err = f.attach(cmd, client)
	}
	if err != nil {
		// First, as the client may end this process once it has its answer.
		warn(cmd, "%v", err)
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			resume.Refuse(ctx, in, out, err)
		}
		return errReported
	}
	return resume.Run(ctx, link, in, out, resume.Options{
		Reconnect: func(context.Context) (resume.Link, error) { return f.attach(cmd, client) },
		Warn:      func(text string) { warn(cmd, "%s", text) },
	})
}

func (f *connectFlags) client(cmd *cobra.Command) (*daemon.Client, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if err := checkProfileFlag(cmd, f.profile); err != nil {
		return nil, err
	}
	if f.linger <= 0 {
		return nil, errors.New("--linger must be above zero, such as 30s or 1h")
	}
	env, err := f.environment()
	if err != nil {
		return nil, err
	}
	place, err := f.locate()
	if err != nil {
		return nil, err
	}
	self, build, err := executable()
	if err != nil {
		return nil, err
	}
	client := &daemon.Client{Place: place, Profile: f.profile, Environment: env, Flags: f.wanted}
	client.Command = func(flags daemon.Flags) *exec.Cmd { return f.brokerCommand(self, flags, env) }
	started, _ := os.Stat(self)
	client.Supersedes = func(running daemon.Build) bool {
		if !build.NewerThan(running) {
			return false
		}
		// A file that has been replaced since may hold an older binary.
		if now, err := os.Stat(self); err != nil || !os.SameFile(now, started) || !now.ModTime().Equal(started.ModTime()) {
			return false
		}
		// A broker that works is not given up for one that could not start.
		_, err := config.Load(f.config)
		if err != nil {
			warn(cmd, "the running broker is older, and stays, as this version cannot load the config: %v", err)
		}
		return err == nil
	}
	return client, nil
}

// executable returns the path and the build of this program.
func executable() (string, daemon.Build, error) {
	path, err := os.Executable()
	if err != nil {
		return "", daemon.Build{}, err
	}
	file, err := os.Stat(path)
	if err != nil {
		return "", daemon.Build{}, err
	}
	return path, daemon.BuildOf(version.String(), file), nil
}

func (f *connectFlags) brokerCommand(self string, flags daemon.Flags, env *relay.Environment) *exec.Cmd {
	broker := exec.Command(self, "connect", "--as-broker", "--config="+f.config, "--state-dir="+f.stateDir,
		"--log-level="+f.logLevel, "--http="+flags.HTTP, fmt.Sprint("--linger=", f.linger),
		fmt.Sprint("--admin=", flags.Admin), fmt.Sprint("--admin-exec=", flags.AdminExec))
	broker.Dir = daemon.WorkingDir()
	inheritance := daemon.Inheritance{Named: config.SettingVariables(f.config), Store: f.store != "", HTTP: f.wanted.HTTP != ""}
	// Not as a flag, which every user of the machine could read.
	broker.Env = append(inheritance.Filter(env.Variables), store.URLVariable+"="+f.store)
	return broker
}

// attach connects to a broker, and says which.
func (f *connectFlags) attach(cmd *cobra.Command, client *daemon.Client) (resume.Link, error) {
	link, err := client.Attach(cmd.Context())
	if err != nil {
		return nil, err
	}
	if link.StartLog != "" {
		fmt.Fprintln(cmd.ErrOrStderr(), plainText(link.StartLog))
	}
	running, wanted := link.Broker, f.wanted
	if f.logLevel != "off" {
		warn(cmd, "attached to the shared broker, process %d; its version is %s, and its log %s", running.PID, running.Version, client.Place.Log)
	}
	const fix = "give every client's entry the same flags, and run `wfmcp stop`"
	if wanted.HTTP != "" && wanted.HTTP != running.HTTP {
		warn(cmd, "the broker was started without --http %s; %s", wanted.HTTP, fix)
	}
	if wanted.Admin && !running.Admin || wanted.AdminExec && !running.AdminExec {
		warn(cmd, "the broker was started without this client's --admin or --admin-exec; %s", fix)
	}
	return link, nil
}

func (f *connectFlags) serve(cmd *cobra.Command) error {
	defer heap.Manage()()
	place, err := f.locate()
	if err != nil {
		return err
	}
	_, build, err := executable()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	exit := place.Exit()
	defer exit.Done()
	server, err := place.Claim(ctx, f.linger)
	if err != nil {
		return err
	}
	// Last, so that the next broker finds this one's children and port gone.
	defer server.Close()
	c, err := f.load(needsConfig)
	if err != nil {
		return err
	}
	options := f.options(cmd, c)
	options.Admin, options.AdminExec = f.wanted.Admin, f.wanted.AdminExec
	info := daemon.Info{PID: os.Getpid(), Build: build, Flags: f.wanted, Linger: f.linger, LogLevel: f.logLevel}
	lifecycle := admin.Lifecycle{Kind: admin.SharedBroker, LogFile: place.Log, Stop: func(restart bool) error {
		if err := exit.Begin(); err != nil {
			return err
		}
		if !restart {
			server.Stop()
		}
		stop(host.ErrDrain)
		return nil
	}}
	return serving(ctx, options, func(broker *host.Command) error {
		*broker.Lifecycle = lifecycle
		return broker.ServeShared(ctx, server, info)
	})
}
