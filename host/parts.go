package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/core/access"
	"github.com/wfmcp/wfmcp/internal/core/approval"
	"github.com/wfmcp/wfmcp/internal/core/broker"
	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/core/intercept"
	"github.com/wfmcp/wfmcp/internal/core/pool"
	"github.com/wfmcp/wfmcp/internal/core/quota"
	"github.com/wfmcp/wfmcp/internal/mcp/bridge"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/calls"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/logging"
	"github.com/wfmcp/wfmcp/internal/platform/process"
	"github.com/wfmcp/wfmcp/internal/platform/secrets"
	"github.com/wfmcp/wfmcp/internal/platform/store"
	"github.com/wfmcp/wfmcp/internal/platform/usage"
	"github.com/wfmcp/wfmcp/internal/platform/vault"
	"github.com/wfmcp/wfmcp/internal/platform/version"
	"github.com/wfmcp/wfmcp/internal/plugin/auth"
	"github.com/wfmcp/wfmcp/internal/plugin/interceptor"
	"github.com/wfmcp/wfmcp/internal/plugin/lifecycle"
	"github.com/wfmcp/wfmcp/internal/plugin/loader"
	"github.com/wfmcp/wfmcp/internal/plugin/sandbox"
	"github.com/wfmcp/wfmcp/internal/plugin/sink"
	"github.com/wfmcp/wfmcp/internal/plugin/wrapper"
	"github.com/wfmcp/wfmcp/internal/service/admin"
	"github.com/wfmcp/wfmcp/internal/service/connections"
	"github.com/wfmcp/wfmcp/internal/service/node"
	"github.com/wfmcp/wfmcp/internal/service/reload"
	"github.com/wfmcp/wfmcp/internal/service/results"
	"github.com/wfmcp/wfmcp/internal/service/server"
	"github.com/wfmcp/wfmcp/internal/service/state"
	"github.com/wfmcp/wfmcp/internal/service/telemetry"
	"github.com/wfmcp/wfmcp/internal/service/workflow"
)

// parts are what a broker is made of. This file only puts them together.
type parts struct {
	options Options
	// started is the config that the broker began with, whose limits and
	// listening settings hold for its whole life.
	started *config.Config
	log     hclog.Logger
	secrets logging.Secrets
	logs    logging.History
	parser  wire.Parser

	state     *state.State
	calls     *calls.Recorder
	usage     *usage.Counter
	plugins   lifecycle.Host
	loader    *loader.Loader
	sinks     *sink.Set
	logins    *auth.Service
	processes process.Supervisor

	parking     *bridge.Parking
	quotas      *quota.Service
	approvals   *approval.Service
	results     *results.Service
	broker      *broker.Broker
	connections *connections.Manager
	nodes       *node.Steps
	access      *access.Authority
	workflows   *workflow.Service
	server      *server.Server
	watcher     *reload.Watcher

	operations func() *admin.Operations
	lifecycle  admin.Lifecycle
	startTime  time.Time
	// adminDefined is true once wf.admin is wanted in the catalog. No other broker
	// spends its start on deriving the schemas.
	adminDefined atomic.Bool

	applying sync.Mutex
	// loaded is the last config that was applied, and config is that with the secrets of snapshot.
	loaded, config *config.Config
	snapshot       *secrets.Snapshot
	goTools        goTools
	closed         bool

	// closers undo what assemble did, last first.
	closers []func()
}

// assemble builds the parts in the order in which they need each other.
func (p *parts) assemble(ctx context.Context, c *config.Config, o Options) (err error) {
	if _, exists := c.Profiles[o.Profile]; !exists && o.Profile != "" {
		return fmt.Errorf("there is no profile %.80q; add it to the config under wfmcp.profiles", o.Profile)
	}
	p.options, p.started = o, c
	p.parser = wire.Parser{MaxBytes: c.Limits.MaxMessageBytes, MaxDepth: c.Limits.MaxDepth}
	p.log = logging.New(p.logs.Tee(o.Log), cmp.Or(o.LogLevel, c.LogLevel), func(line string) string { return auth.HideLinks(p.secrets.ScrubMessage(line)) })
	p.state, err = state.Open(ctx, state.Options{
		Location: state.Location{Dir: o.StateDir, URL: o.Store}, EventHistory: c.Limits.EventHistory, Log: p.log, Secrets: &p.secrets,
	})
	if err != nil {
		return err
	}
	p.onClose(p.state.Close)
	p.startRecords()

	// Sinks and traces come first, so that they get what the others publish as they close.
	p.startPlugins()
	trace := p.startTraces(ctx)
	p.startLogins()
	p.startBroker(trace)
	p.startSteps()
	p.startAdmin()
	if err := p.startLoader(); err != nil {
		return err
	}
	p.startServices(trace != nil)
	return p.apply(ctx, c)
}

func (p *parts) onClose(closer func()) { p.closers = append(p.closers, closer) }

func (p *parts) close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
}

func (p *parts) startRecords() {
	s, limits := p.state, p.started.Limits
	p.calls = calls.New(calls.Options{
		Store: s.Store, Cipher: s.Vault, KnownSecrets: s.Events.KnownSecrets, Log: p.log,
		Keep: store.CallRetention{Config: s.Store.ConfigName(p.started.Path), Age: limits.RecordAge, Bytes: limits.RecordSize},
	})
	p.onClose(p.calls.Close)
	p.usage = usage.New(s.Store, p.log)
	p.onClose(p.usage.Close)
}

func (p *parts) startPlugins() {
	s, limits := p.state, p.started.Limits
	p.plugins.Engine = sandbox.NewEngine(sandbox.Options{
		CacheDir: filepath.Join(s.Dir, "cache"), Logger: p.log, Memory: limits.PluginMemory, Timeout: limits.PluginTimeout,
	})
	p.plugins.Disk.Limit = limits.PluginDisk
	p.onClose(p.plugins.Close)
	p.sinks = sink.NewSet(sink.Options{Host: &p.plugins, Bus: s.Events, Store: s.Store, Vault: s.Vault, Log: p.log, Scrub: p.secrets.ScrubMessage})
	p.plugins.Register(p.sinks.Kind())
}

// startTraces returns nil unless traces are on.
func (p *parts) startTraces(ctx context.Context) broker.Trace {
	tracer, err := telemetry.NewTracer(ctx, version.String(), p.log)
	if err != nil {
		p.log.Warn("traces are off", "error", err)
	}
	if tracer == nil {
		return nil
	}
	p.state.KeepSecret("traces", tracer.Secrets...)
	p.onClose(tracer.Close)
	return tracer.Begin
}

func (p *parts) startLogins() {
	s := p.state
	p.logins = auth.New(auth.Options{
		Store: s.Store, Vault: s.Vault, Host: &p.plugins, Events: s.Events, Log: p.log,
		KeepSecret: s.KeepSecret, Scrub: p.secrets.ScrubMessage, Processes: &p.processes,
		Token:   func(principal string) auth.CallerToken { return p.access.Token(principal) },
		BaseURL: func() string { return p.server.BaseURL() },
		Changed: func(ctx context.Context, changes []auth.Change) { p.connections.LoginsChanged(ctx, changes) },
	})
	p.onClose(p.logins.Close)
}

func (p *parts) startInterceptors() *intercept.Service {
	s := p.state
	plugins := interceptor.NewSet(interceptor.Options{Host: &p.plugins, Store: s.Store, Vault: s.Vault, Credentials: s.Events.SecretFinder, Log: p.log})
	p.plugins.Register(plugins.Kind())
	service := intercept.New(intercept.Options{
		Plugins: plugins, Always: interceptorEntries(p.options.Interceptors), Shared: s.Store.Shared(), Events: s.Events, Log: p.log,
		OfProfile: func(name string) config.Interceptors { return p.broker.Policy().Interceptors(name) },
		Storage: func(principal string) intercept.Storage {
			return s.Vault.Plain(vault.Scope{Plugin: "host/history", Destination: s.Store.ConfigName(p.started.Path), Principal: principal})
		},
	})
	p.onClose(service.Close)
	return service
}

func (p *parts) startBroker(trace broker.Trace) {
	s, limits := p.state, p.started.Limits
	info := wire.Object("name", "wfmcp", "version", version.String())
	sessions := pool.New(pool.Options{MaxSessions: limits.MaxSessions, Info: info, Facts: s.Store.Hints(), Log: p.log, Scrub: p.secrets.ScrubMessage})
	p.parking = bridge.NewParking(limits.MaxParked, limits.MaxParkedPerPrincipal, limits.ParkTimeout)
	p.approvals = approval.New(approval.Options{
		Store: s.Store, Vault: s.Vault, Events: s.Events, Log: p.log, Scrub: p.secrets.Scrub, Timeout: limits.ApprovalTimeout,
	})
	p.results = results.New(results.Options{Store: s.Store, Vault: s.Vault, Log: p.log, Timeout: limits.ResultTimeout, MaxBytes: limits.ResultDisk})
	p.quotas = quota.New(quota.Options{Store: s.Store, Config: s.Store.ConfigName(p.started.Path), Log: p.log})
	p.onClose(p.quotas.Close)
	p.broker = broker.New(broker.Options{
		Catalog: catalog.Options{Pool: sessions, Store: s.Store.Hints(), Log: p.log, Dotted: p.started.DottedNames, Replicated: s.Store.Shared()},
		Events:  s.Events, Store: s.Store, Parking: p.parking, Info: info, Trace: trace, Calls: p.calls, Usage: p.usage, Project: p.options.Project,
		Links: []broker.Link{p.quotas.Link, p.results.Link, p.startInterceptors().Link, p.approvals.Link},
		AwaitPlugins: func(ctx context.Context, timeout time.Duration, required bool) {
			p.loader.AwaitPulls(ctx, timeout, required)
		},
	})
	p.connections = connections.New(connections.Options{
		Broker: p.broker, Registry: admin.NewRegistry(s.Store, s.Vault), Logins: p.logins, Plugins: &p.plugins,
		Processes: &p.processes, Store: s.Store, Vault: s.Vault, Parser: p.parser, Log: p.log,
		Project: p.options.Project, StateDir: s.Dir, StateFlags: s.Flags(), KeepSecret: s.KeepSecret, Redefine: p.redefine,
		Logs: &p.logs, Scrub: p.secrets.ScrubMessage,
		ResultsSource: p.results.Source(),
	})
	p.plugins.Register(p.connections.Kind())
	p.onClose(p.processes.Close)
	p.onClose(p.closeConnections)
	p.onClose(sessions.Close)
	p.onClose(p.broker.Close)
	p.onClose(p.results.Close)
	p.onClose(p.approvals.Close)
}

func (p *parts) startSteps() {
	wrappers := wrapper.NewSet(&p.plugins, p.log)
	p.plugins.Register(wrappers.Kind())
	p.nodes = node.New(node.Options{Broker: p.broker, Wrapper: wrappers.For, Events: p.state.Events, Log: p.log})
	p.plugins.Register(lifecycle.Kind{Retain: p.nodes.Retain}) // they remember what wrappers have described
}

func (p *parts) startLoader() (err error) {
	p.loader, err = loader.New(loader.Options{
		Registry: &p.plugins.Registry, Engine: p.plugins.Engine, Store: p.state.Store, Log: p.log, Changed: p.redefine,
	})
	return err
}

// startServices builds what faces the callers. Workflows are the first to stop,
// since steps in flight need all the rest.
func (p *parts) startServices(tracing bool) {
	s, c := p.state, p.started
	p.access = access.New(access.Options{Store: s.Store, StateDir: s.Dir, Log: p.log, Changed: func() { p.server.EvictRevoked() }})
	hostname, _ := os.Hostname() // machines that cannot tell count as one
	p.workflows = workflow.New(workflow.Options{
		Store: s.Store, Cipher: s.Vault, Nodes: p.nodes, Current: p.access.Current, Scrub: p.secrets.ScrubMessage, Publish: s.Events.Publish,
		Redefine: p.redefine, Log: p.log, Config: s.Store.ConfigName(c.Path), Lease: c.Workflows.Lease, KeepRuns: c.Workflows.KeepRuns,
		PendingPlugins: p.pendingBundles, Host: hostname, Sources: p.nodes.EnabledSources, Disabled: p.nodes.DisabledSources,
		AnswerTimeout: c.Limits.ApprovalTimeout,
	})
	p.server = server.New(server.Options{
		Config: c, Broker: p.broker, Parking: p.parking, Access: p.access, Connections: p.connections, Workflows: p.workflows,
		Store: s.Store, Events: s.Events, Sinks: p.sinks, Logins: p.logins, Parser: p.parser, Log: p.log,
		Dashboard: p.options.Admin, Tracing: tracing, Advertise: p.options.Advertise, OwnCalls: admin.ServeOwnCalls(p.calls),
		Operations: p.operations,
	})
	p.watcher = reload.New(reload.Options{
		Config: c, Apply: p.apply, ClientFiles: p.connections.Files, Redefine: p.redefine, KeepSecret: s.KeepSecret, Events: s.Events, Log: p.log,
	})
	p.onClose(p.server.Close)
	p.onClose(p.access.Close)
	p.onClose(p.loader.Close)
	p.onClose(p.watcher.Close)
	p.onClose(p.workflows.Close)
	p.redefineOn(store.RegistryTopic)
	p.redefineOn(store.DeploymentsTopic)
}

// awaitBundles waits for the first attempt at each pinned bundle that is not kept yet.
func (p *parts) awaitBundles(ctx context.Context, timeout time.Duration) {
	p.connections.WithTimeout(ctx, timeout, func(ctx context.Context, limit time.Duration) { p.loader.AwaitPulls(ctx, limit, true) })
}

// pendingBundles returns a wait for the bundles that are being pulled, or nil if none is.
func (p *parts) pendingBundles() func(context.Context) {
	if !p.loader.Pulling() {
		return nil
	}
	return func(ctx context.Context) { p.awaitBundles(ctx, time.Minute) }
}
