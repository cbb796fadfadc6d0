package transport

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/platform/process"
	"github.com/wfmcp/wfmcp/internal/plugin/egress"
	"github.com/wfmcp/wfmcp/internal/plugin/sandbox"
)

// Export is the guest's resident call.
const Export = "wfmcp_transport"

// Options describe one connection's transport.
type Options struct {
	Engine     *sandbox.Engine
	Plugin     *manifest.Plugin
	Connection string // its key, for the log
	Settings   config.Transport
	Parser     wire.Parser // for what the upstream sends
	Log        hclog.Logger
	// Processes starts the children. Without one the Dialer keeps its own, which
	// costs a guard process for each connection.
	Processes *process.Supervisor
}

// A Dialer opens the sessions of one connection. They share one instance of the
// plugin, which starts with the first and is freed with the last.
type Dialer struct {
	engine        *sandbox.Engine
	plugin        *manifest.Plugin
	settings      config.Transport
	parser        wire.Parser
	log           hclog.Logger
	processes     *process.Supervisor
	ownsProcesses bool
	children      sync.WaitGroup // processes and sockets

	// dialing is a lock, held while a Dial finds or starts the instance, and by Close.
	dialing chan struct{}
	egress  *egress.Client // made by the first Dial
	closed  bool

	mu       sync.Mutex
	instance *instance
	sessions map[*session]struct{}
}

// NewDialer returns a Dialer, and starts nothing.
func NewDialer(o Options) *Dialer {
	d := &Dialer{
		engine: o.Engine, plugin: o.Plugin, settings: o.Settings, parser: o.Parser,
		log: hclog.NewNullLogger(), processes: o.Processes,
		dialing: make(chan struct{}, 1), sessions: map[*session]struct{}{},
	}
	if o.Log != nil {
		d.log = o.Log.With("connection", o.Connection)
	}
	if d.processes == nil {
		d.processes, d.ownsProcesses = new(process.Supervisor), true
	}
	return d
}

// Credentials are what the host adds for one session, out of the plugin's sight.
// The zero value adds nothing. An error of either reaches the caller with its
// text unchanged, as Unauthorized.
type Credentials struct {
	// Authorizer serves the session's HTTP requests and WebSocket handshakes.
	Authorizer egress.Authorizer
	// Env is called once by Dial, if the connection has a command. What it
	// returns wins over the config's env.
	Env func(context.Context) (map[string]string, error)
	// Owner names the principal whose own these are, and is empty where all
	// callers share them. A source plugin's memory and state are kept apart by it.
	Owner string
	// Launch, if set, says whom the connection's process is started for.
	Launch func(*process.Spec)
}

// Dial opens a session, and returns when the plugin says that it takes messages.
// The Receiver may be called from that moment, which can be before Dial returns.
// The error is an *Error, unless the context ended, which governs only the Dial.
func (d *Dialer) Dial(ctx context.Context, r Receiver, c Credentials) (Conn, error) {
	s := &session{receiver: r, launch: c.Launch, authorizer: c.Authorizer, env: d.settings.Env, opened: make(chan struct{}), ended: make(chan struct{})}
	if c.Env != nil && d.settings.Command != "" {
		extra, err := c.Env(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			return nil, &Error{Reason: Unauthorized, Text: err.Error()}
		}
		s.env = map[string]string{}
		maps.Copy(s.env, d.settings.Env)
		maps.Copy(s.env, extra)
	}
	s.unsettled.Store(1)
	select {
	case d.dialing <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	err := d.admit(ctx, s)
	<-d.dialing
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, &Error{Reason: Unreachable, Text: err.Error()}
	}
	s.in.unlockAndAct()

	select {
	case <-s.opened:
	case <-s.ended:
		if !s.open {
			return nil, s.err
		}
	case <-ctx.Done():
		s.Close()
		return nil, context.Cause(ctx)
	}
	return s, nil
}

// admit gives a session to the instance, which it starts if there is no live one.
// On success the instance is left locked, so that no Receiver runs while d.dialing is held.
func (d *Dialer) admit(ctx context.Context, s *session) error {
	if d.closed {
		return fmt.Errorf("%s was closed", d.plugin)
	}
	d.mu.Lock()
	in := d.instance
	if in == nil || in.dead.Load() != nil {
		d.mu.Unlock()
		var err error
		in, err = d.start(ctx)
		if err != nil {
			return err
		}
		d.mu.Lock()
		d.instance = in
	}
	s.in = in
	in.sessions++
	d.sessions[s] = struct{}{}
	d.mu.Unlock()

	in.mu.Lock()
	if dead := in.dead.Load(); dead != nil {
		in.end(s, &Error{Reason: Unreachable, Text: dead.Text})
		return nil //nolint:nilerr // the session has been told
	}
	s.handle = in.handles.add(s, s)
	if s.handle == 0 {
		in.end(s, &Error{Reason: Unreachable, Text: fmt.Sprintf("%s has reached its limit of handles", d.plugin)})
	} else {
		in.run(&event{kind: eventOpen, session: s})
	}
	return nil
}

func (d *Dialer) start(ctx context.Context) (*instance, error) {
	var err error
	if d.egress == nil {
		d.egress, err = egress.New(egress.Options{
			Plugin: d.plugin, Config: d.settings.Config, URL: d.settings.URL, Headers: d.settings.Headers,
			TLS: d.settings.TLS, Proxy: d.settings.Proxy, Ambient: d.settings.Ambient,
		})
		if err != nil {
			return nil, err
		}
	}
	in := &instance{dialer: d}
	in.guest, err = d.engine.Start(ctx, d.plugin, sandbox.Config{
		Funcs: in.funcs(), Settings: d.settings.Config, Logger: d.log, Limits: sandbox.Limits(d.settings.Limits),
	})
	if err != nil {
		return nil, err
	}
	if err := in.guest.Reside(Export, nil); err != nil {
		in.guest.Close()
		return nil, err
	}
	return in, nil
}

// forget drops a session that has ended, and with the last its instance.
func (d *Dialer) forget(s *session) {
	d.mu.Lock()
	delete(d.sessions, s)
	s.in.sessions--
	last := s.in.sessions == 0
	if last && d.instance == s.in {
		d.instance = nil
	}
	d.mu.Unlock()
	if last {
		s.in.guest.Close()
	}
}

// Close closes every session, and returns when their processes are gone.
func (d *Dialer) Close() {
	d.dialing <- struct{}{}
	d.closed = true
	<-d.dialing

	d.mu.Lock()
	sessions := slices.Collect(maps.Keys(d.sessions))
	d.mu.Unlock()
	var closing sync.WaitGroup
	for _, s := range sessions {
		closing.Go(s.Close)
	}
	closing.Wait()
	d.children.Wait()
	if d.ownsProcesses {
		d.processes.Close()
	}
	if d.egress != nil {
		d.egress.Close()
	}
}
