// Package source runs source plugins. Each session answers as an MCP server
// would, so that the pool and the catalog treat it like any other upstream.
package source

import (
	"cmp"
	"context"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/plugin/egress"
	"github.com/wfmcp/wfmcp/internal/plugin/guest"
	"github.com/wfmcp/wfmcp/internal/plugin/sandbox"
	"github.com/wfmcp/wfmcp/internal/plugin/transport"
)

const (
	defaultInstances = 16
	maxInstances     = 256
)

// Options describe one connection to a source plugin.
type Options struct {
	Engine     *sandbox.Engine
	Disk       *guest.Disk
	Plugin     *manifest.Plugin
	Connection string
	// Settings give the plugin's config, and the URL and headers of its HTTP.
	Settings config.Transport
	// Instances is how many calls of one owner run at once. Zero is the default.
	Instances int
	// State returns the stores of an owner, which is "" where all callers share them.
	State func(owner string) (keyValue, secret guest.State)
	// Router takes the plugin's calls of tools.
	Router Router
	// Parser holds the plugin's results to the broker's limits.
	Parser wire.Parser
	// Log names the connection in each line.
	Log hclog.Logger
}

// A Dialer opens the sessions of one connection. Its methods are safe for concurrent use.
type Dialer struct {
	options Options

	mu      sync.Mutex
	client  *egress.Client
	tenants map[string]*tenant // by owner
}

// A tenant is the instances that serve one owner. No other's call reaches their memory.
type tenant struct {
	owner    string
	pool     *guest.Pool
	sessions map[*session]struct{} // guarded by Dialer.mu
}

// NewDialer returns a Dialer that has started nothing.
func NewDialer(o Options) *Dialer {
	o.Instances = min(cmp.Or(o.Instances, defaultInstances), maxInstances)
	return &Dialer{options: o, tenants: map[string]*tenant{}}
}

// Dial opens a session. The plugin first runs when it is sent initialize.
func (d *Dialer) Dial(_ context.Context, r transport.Receiver, c transport.Credentials) (_ transport.Conn, err error) {
	o := &d.options
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.client == nil {
		t := o.Settings
		d.client, err = egress.New(egress.Options{Plugin: o.Plugin, Config: t.Config, URL: t.URL, Headers: t.Headers, TLS: t.TLS, Proxy: t.Proxy, Ambient: t.Ambient})
		if err != nil {
			return nil, &transport.Error{Reason: transport.Unreachable, Text: err.Error()}
		}
	}
	t := d.tenants[c.Owner]
	if t == nil {
		t = &tenant{owner: c.Owner, sessions: map[*session]struct{}{}, pool: guest.NewPool(Equip(guest.Options{
			Engine: o.Engine, Disk: o.Disk, Plugin: o.Plugin, Config: o.Settings.Config, Instances: o.Instances, Log: o.Log,
			Connection: d.client, Limits: sandbox.Limits(o.Settings.Limits),
		}))}
		d.tenants[c.Owner] = t
	}
	s := &session{
		dialer: d, tenant: t, receiver: r, calls: map[int64]context.CancelFunc{}, responses: map[int64]chan *wire.Message{},
		access: guest.Access{HTTP: d.client, Authorizer: c.Authorizer},
	}
	s.access.KeyValue, s.access.Secret = o.State(c.Owner)
	t.sessions[s] = struct{}{}
	return s, nil
}

// Busy reports whether the plugin is at work, rather than idle or waiting for a server.
func (d *Dialer) Busy() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.tenants {
		if t.pool.Busy() {
			return true
		}
	}
	return false
}

// leave frees a person's instances with their last session. Shared ones stay
// until they are idle, for sessions that last only a call.
func (d *Dialer) leave(s *session) {
	t := s.tenant
	d.mu.Lock()
	delete(t.sessions, s)
	last := len(t.sessions) == 0 && t.owner != "" && d.tenants[t.owner] == t
	if last {
		delete(d.tenants, t.owner)
	}
	d.mu.Unlock()
	if last {
		t.pool.Close()
	}
}

// announce sends a notification to each session of a tenant.
func (d *Dialer) announce(t *tenant, notice *wire.Message) {
	d.mu.Lock()
	receivers := make([]transport.Receiver, 0, len(t.sessions))
	for s := range t.sessions {
		receivers = append(receivers, s.receiver)
	}
	d.mu.Unlock()
	for _, r := range receivers {
		r.Receive(notice, 0)
	}
}

// Close frees every instance. Sessions that are still open fail their calls.
func (d *Dialer) Close() {
	d.mu.Lock()
	tenants, client := d.tenants, d.client
	d.tenants, d.client = map[string]*tenant{}, nil
	d.mu.Unlock()
	for _, t := range tenants {
		t.pool.Close()
	}
	if client != nil {
		client.Close()
	}
}
