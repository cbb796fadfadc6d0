package connections

import (
	"context"
	"net/url"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/core/pool"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/platform/process"
	"github.com/wfmcp/wfmcp/internal/platform/vault"
	"github.com/wfmcp/wfmcp/internal/plugin/auth"
	"github.com/wfmcp/wfmcp/internal/plugin/guest"
	"github.com/wfmcp/wfmcp/internal/plugin/lifecycle"
	"github.com/wfmcp/wfmcp/internal/plugin/source"
	"github.com/wfmcp/wfmcp/internal/plugin/transport"
)

// An opener opens a connection's sessions: by a transport, or in a source plugin.
type opener interface {
	Dial(context.Context, transport.Receiver, transport.Credentials) (transport.Conn, error)
	Close()
}

// servingUse names the plugin that a connection's sessions run on.
func servingUse(c *config.Connection) lifecycle.Use {
	use := lifecycle.Use{Kind: manifest.Transport, Name: c.Transport.Plugin, Config: c.Transport.Config, Workspace: c.Workspace, Home: c.Home}
	if c.Transport.Source != "" {
		use.Kind, use.Name = manifest.Source, c.Transport.Source
	}
	return use
}

func (m *Manager) newOpener(p *manifest.Plugin, connection *config.Connection) opener {
	parser := m.Parser
	// In a small message the check of strings costs nothing that can be measured.
	parser.Lenient, parser.CheckStringsUpTo = true, 16<<10
	if p.Manifest.Kind == manifest.Transport {
		return transport.NewDialer(transport.Options{
			Engine: m.Plugins.Engine, Plugin: p, Connection: connection.Key(), Settings: connection.Transport,
			Parser: parser, Log: m.Log, Processes: m.Processes,
		})
	}
	scope := vault.Scope{Plugin: p.Identity(), Connection: connection.Key()}
	if u, err := url.Parse(connection.Transport.URL); err == nil {
		scope.Destination = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	}
	return source.NewDialer(source.Options{
		Engine: m.Plugins.Engine, Disk: &m.Plugins.Disk, Plugin: p, Connection: connection.ID, Settings: connection.Transport,
		Instances: connection.MaxConcurrent, Router: m.routeForSource, Parser: parser, Log: m.Log.With("connection", connection.Key()),
		State: func(owner string) (keyValue, secret guest.State) {
			own := scope
			own.Principal = owner
			return m.Vault.Plain(own), m.Vault.Secret(own)
		},
	})
}

// routeForSource is the source.Router of every source plugin.
func (m *Manager) routeForSource(ctx context.Context, call *relay.Call, permit func(source.Tool) error) {
	m.Broker.CallForSource(ctx, call, func(t catalog.Target) error {
		switch {
		case t.Source == nil || t.Local == "":
			return permit(source.Tool{Shown: call.Message.Name()})
		case t.Item == nil:
			return permit(source.Tool{Connection: t.Source.ID, Name: t.Local})
		}
		return permit(source.Tool{Connection: t.Source.ID, Name: t.Local, Shown: t.Item.Shown})
	})
}

// A dialer is closed once it is out of the config and its last session is over.
type dialer struct {
	opener
	hold lifecycle.Hold
}

// dialer returns the one that all scopes share which reach the network alike.
func (m *Manager) dialer(fingerprint string, p *manifest.Plugin, c *config.Connection) (*dialer, error) {
	return m.dialers.Share(dialerKey{fingerprint, *c.Transport.Ambient}, func(hold lifecycle.Hold) (*dialer, error) {
		return &dialer{m.newOpener(p, c), hold}, nil
	})
}

type dialerKey struct {
	fingerprint string
	ambient     config.Ambient
}

// dialFunc returns a Dial that gives each session its client's environment and its
// principal's credentials.
func (m *Manager) dialFunc(sc *scope, c *config.Connection, d *dialer, login *auth.Connection) pool.Dial {
	return func(ctx context.Context, client *relay.Client, r transport.Receiver) (transport.Conn, error) {
		credentials := transport.Credentials{Launch: func(spec *process.Spec) {
			sc.launch(c, client.Environment, spec)
			m.confine(sc, c, client.Principal.Name, spec)
			m.keepStderr(c, client.Principal.Name, spec)
		}}
		if login == nil {
			return d.Dial(ctx, r, credentials)
		}
		principal := client.Principal
		account := login.Account(principal.Name)
		credentials.Authorizer, credentials.Env = account, account.Env
		if login.Auth.Personal {
			credentials.Owner = principal.Name
			m.callers.Store(principal.Name, principal)
			// Also for a source, which might otherwise answer without a request.
			if err := account.Ready(ctx); err != nil {
				return nil, &transport.Error{Reason: transport.Unauthorized, Text: err.Error()}
			}
		}
		return d.Dial(ctx, r, credentials)
	}
}

// keepStderr has a process's lines go to the history too.
func (m *Manager) keepStderr(c *config.Connection, principal string, spec *process.Spec) {
	owner := ""
	if c.Auth.Personal {
		owner = principal
	}
	log := spec.OnStderr
	var keep func(line string)
	spec.OnStart = func(pid int) { keep = m.Logs.Stderr(c.Key(), owner, pid, m.Scrub) }
	spec.OnStderr = func(line string) {
		keep(line)
		log(line)
	}
}

// sourcesBusy reports whether a source plugin is at work.
func (m *Manager) sourcesBusy() bool {
	for _, d := range m.dialers.Values() {
		if plugin, ok := d.opener.(*source.Dialer); ok && plugin.Busy() {
			return true
		}
	}
	return false
}
