package auth

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/platform/vault"
	"github.com/wfmcp/wfmcp/internal/plugin/egress"
	"github.com/wfmcp/wfmcp/internal/plugin/guest"
	"github.com/wfmcp/wfmcp/internal/plugin/lifecycle"
)

const (
	// callTimeout bounds one call to a plugin, with its HTTP requests.
	callTimeout = time.Minute
	// An account has a limited number of instances, and frees those that are idle.
	instances    = 4
	instanceIdle = 20 * time.Second
	// maxAccounts bounds the principals whose credentials a connection caches.
	maxAccounts = 10000
)

// A Spec describes the auth of one connection.
type Spec struct {
	ID string
	// Key names the connection in the store, as config.Connection.Key does.
	Key       string
	Auth      config.Auth
	Transport config.Transport
	// Plugin has accepted the config. Where Auth names none, it runs only once
	// someone logs in.
	Plugin *manifest.Plugin
	// Command is the command line that logs in.
	Command string
	// Helper is set for a plugin with the command grant.
	Helper *Helper
}

// ClientDigest is the same for clients that get the same credentials. It is empty where all
// do. The receiver may be nil.
func (c *Connection) ClientDigest() string {
	if c == nil || c.Helper == nil {
		return ""
	}
	return c.Helper.Digest
}

// A Connection holds the accounts of one connection.
type Connection struct {
	Spec
	// Hold keeps the plugin's instances after the connection has been retired.
	Hold lifecycle.Hold

	service     *Service
	destination string
	// basis changes with what a stored credential follows from, and key with anything.
	basis, key   string
	env, headers []string // as granted

	helper atomic.Pointer[Helper] // of the client that came last
	// hasLogin is nil until the plugin has been asked.
	hasLogin atomic.Pointer[bool]

	// The service's lock guards accounts.
	accounts map[string]*Account

	mu   sync.Mutex
	http *egress.Client
}

func (s *Service) newConnection(spec Spec) *Connection {
	t, p := spec.Transport, spec.Plugin
	c := &Connection{
		Spec: spec, service: s, accounts: map[string]*Account{},
		destination: s.digest(t.URL, t.Command, t.Args), basis: s.digest(spec.Auth.Config),
		env: p.Grants.Env.Resolve(spec.Auth.Config), headers: p.Grants.Headers.Resolve(spec.Auth.Config),
	}
	c.key = s.digest(spec.Key, spec.Auth, t, t.Ambient, spec.Command, p.Digest, p.Author, p.Grants, c.ClientDigest())
	return c
}

// free leaves the connection usable, since a login may still be under way.
func (c *Connection) free() {
	c.service.mu.Lock()
	accounts := slices.Collect(maps.Values(c.accounts))
	c.service.mu.Unlock()
	for _, a := range accounts {
		a.guests.FreeIdle()
		if c.Helper != nil { // as many as there have been clients
			c.service.KeepSecret(a.secretsOwner("auth"))
			c.service.KeepSecret(a.secretsOwner("helper"))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.http != nil {
		c.http.Close()
	}
}

// Fingerprint changes when the connection's sessions and snapshots are no longer
// the right ones, which a token's refresh does not cause. The receiver may be nil.
func (c *Connection) Fingerprint() string {
	if c == nil {
		return ""
	}
	s := c.service
	s.mu.Lock()
	identity := s.logins[c.accountID("")].Identity
	s.mu.Unlock()
	if c.Auth.Personal {
		identity = "personal"
	}
	if c.Auth.Plugin == "" && identity == "" {
		return "" // nothing is attached
	}
	return s.digest(c.basis, c.Plugin.Identity(), c.Plugin.Digest, c.Plugin.Grants, identity)
}

// Snapshots names the snapshots of a principal's present login.
func (c *Connection) Snapshots(principal string) string {
	return c.service.snapshots(principal, c.Account(principal).identity)
}

// Account returns the account that a principal uses now.
func (c *Connection) Account(principal string) *Account {
	if !c.Auth.Personal {
		principal = ""
	}
	s := c.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := c.accounts[principal]; a != nil {
		return a
	}
	a := &Account{conn: c, id: c.accountID(principal), principal: principal, renewing: make(chan struct{}, 1)}
	a.identity = s.logins[a.id].Identity
	a.keyValue, a.secret = s.Vault.Plain(c.scope(principal)), s.Vault.Secret(c.scope(principal))
	// A pool of its own, since an instance's memory outlasts a call.
	a.guests = s.Host.NewPool(lifecycle.Resolved{Plugin: c.Plugin, Config: c.Auth.Config}, guest.Options{
		Funcs:     Funcs(c.Plugin, Actions{RunHelper: a.runHelper, Exchange: a.exchange}),
		Instances: instances, Idle: instanceIdle, Log: s.Log.With("connection", c.Key),
	})
	for other := range c.accounts { // any will do: its sessions keep it
		if len(c.accounts) < maxAccounts {
			break
		}
		delete(c.accounts, other)
	}
	c.accounts[principal] = a
	return a
}

// apply drops what a login or logout has made stale. The service is locked.
func (c *Connection) apply(change Change) {
	if a := c.accounts[change.Principal]; change.Replaced {
		delete(c.accounts, change.Principal)
	} else if a != nil {
		a.held.Store(nil)
		a.byToken.Store(nil)
		a.lastFailure.Store(nil)
	}
}

func (c *Connection) scope(principal string) vault.Scope {
	return vault.Scope{Plugin: c.Plugin.Identity(), Connection: c.Key, Destination: c.destination, Principal: principal}
}

// ownScope holds what the host keeps for an account, out of the plugin's reach.
func (c *Connection) ownScope(principal string) vault.Scope {
	scope := c.scope(principal)
	scope.Plugin = "host/" + scope.Plugin
	return scope
}

func (c *Connection) accountID(principal string) string {
	return c.service.Vault.Secret(c.ownScope(principal)).ID()
}

// transient reports whether the credentials follow from what only this process knows: a
// client's folder and variables, or a caller's token. Those are never stored.
func (c *Connection) transient() bool { return c.Plugin.Grants.Command || c.Plugin.Grants.PerCaller() }

// stateless reports whether a renewal needs nothing of the store, and so no lease.
func (c *Connection) stateless() bool {
	return c.transient() && !c.Plugin.Grants.Secret && !c.Plugin.Grants.KeyValue
}

// configures reports whether a header comes from the config.
func (c *Connection) configures(header string) bool {
	for name := range c.Transport.Headers {
		if strings.EqualFold(name, header) {
			return true
		}
	}
	return header == "Authorization" // as the URL's userinfo would give
}

// client returns the plugin's HTTP client, which has none of the config's credentials.
func (c *Connection) client() (_ *egress.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.http == nil {
		address := c.Transport.URL
		if u, err := url.Parse(address); err == nil {
			u.User = nil
			address = u.String()
		}
		c.http, err = egress.New(egress.Options{
			Plugin: c.Plugin, Config: c.Auth.Config, URL: address, TLS: c.Transport.TLS, Proxy: c.Transport.Proxy, Ambient: c.Transport.Ambient,
		})
	}
	return c.http, err
}

// call runs one of the plugin's exports for this account.
func (a *Account) call(ctx context.Context, export string, in request) (out reply, _ error) {
	c := a.conn
	release := c.Hold()
	defer release()
	client, err := c.client()
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errors.New("it took more than a minute"))
	defer cancel()
	if export == ExportDescribe || export == ExportLogout {
		if has, err := a.guests.Has(ctx, export); err != nil || !has {
			return out, err
		}
	}
	in.URL, in.Principal = client.URL(), a.principal
	ctx = a.withToken(ctx)
	if c.Plugin.Grants.Caller {
		in.Claims, _ = claimsOf(ctx)
	}
	if export != ExportSign && export != ExportDescribe {
		c.service.Log.Debug("calling the auth plugin", "connection", c.Key, "export", export)
	}
	access := guest.Access{HTTP: client, KeyValue: a.keyValue, Secret: a.secret}
	err = a.guests.Do(ctx, guest.Call{Export: export, Access: &access}, in, &out)
	return out, err
}
