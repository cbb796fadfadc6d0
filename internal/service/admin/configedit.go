package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/secrets"
	"github.com/wfmcp/wfmcp/internal/platform/store"
	"github.com/wfmcp/wfmcp/internal/service/servers"
)

// A configEdit is one change to a server, which is planned whole before anything is written.
type configEdit struct {
	admin  admin
	caller *relay.Client
	file   *servers.File
	batch  *secrets.Batch
	change ServerChange

	// formerly and entry are the server's entry before and after. Either may be nil.
	formerly, entry json.RawMessage
	// inStore makes the change to a server that the store rules.
	inStore func() error
	// forgetSwitch lets the file say again whether the server is enabled.
	forgetSwitch bool
}

func (e *configEdit) warn(format string, args ...any) {
	e.change.Warnings = append(e.change.Warnings, fmt.Sprintf(format, args...))
}

// editConfig plans a change, saves it, and serves it before it returns.
func (a admin) editConfig(ctx context.Context, caller *relay.Client, kind events.Kind, plan func(*configEdit) error) (ServerChange, error) {
	unlock, err := servers.Lock(ctx, a.StateDir)
	if err != nil {
		return ServerChange{}, err
	}
	defer unlock()
	e := &configEdit{admin: a, caller: caller}
	e.batch = &secrets.Batch{Load: func() (map[string]string, error) { return a.Secrets.Values(ctx) }, Isolated: !a.mayNameSecrets(caller)}
	e.file, err = a.openConfig(caller)
	if err != nil {
		return ServerChange{}, err
	}
	err = plan(e)
	if err == nil && e.file.Changed() {
		err = errors.Join(e.file.Check(), e.file.Writable())
	}
	if err = errors.Join(err, e.batch.Err); err != nil {
		return ServerChange{}, err
	}
	// A command that is interrupted now must not leave the change half made.
	ctx = context.WithoutCancel(ctx)
	if err := e.save(ctx, kind); err != nil {
		return ServerChange{}, err
	}
	e.reportToolNames()
	err = e.report(ctx)
	return e.change, err
}

// reportToolNames warns of those that the server has not listed, since a guard on one holds nothing back.
func (e *configEdit) reportToolNames() {
	s := e.admin.Broker.Catalog().For(e.caller).Source(e.change.ID)
	if e.entry != nil && s != nil && s.Entry != nil && s.Entry.Project == e.change.Project {
		e.change.Warnings = append(e.change.Warnings, s.FilterWarnings(e.caller)...)
	}
}

// save stores the secrets first, so that no broker meets an entry without them.
func (e *configEdit) save(ctx context.Context, kind events.Kind) error {
	a, values := e.admin, e.batch.Values()
	if err := a.setSecrets(ctx, e.caller, values); err != nil {
		return err
	}
	e.change.StoredSecrets = slices.Sorted(maps.Keys(values))
	if e.inStore != nil {
		if err := e.inStore(); err != nil {
			return errors.Join(err, e.dropSecrets(ctx))
		}
		e.change.Changed = true
	} else {
		e.change.File = e.file.Path
	}
	if e.file.Changed() {
		if err := e.file.Save(); err != nil {
			return errors.Join(err, e.dropSecrets(ctx))
		}
		e.change.File, e.change.Changed = e.file.Path, true
		if a.Store.Shared() {
			e.warn("only this replica's file has changed; give the others the same")
		}
	}
	if err := e.dropSwitch(ctx); err != nil {
		return err
	}
	if e.change.Changed && e.inStore == nil {
		a.Events.Publish(events.Event{Kind: kind, Connection: e.change.ID, Principal: e.caller.Principal.Name})
	}
	if e.file.Changed() {
		e.change.Warnings = append(e.change.Warnings, a.ReloadConfig(ctx)...)
	}
	return a.Redefine(ctx)
}

func (e *configEdit) dropSecrets(ctx context.Context) (err error) {
	for _, name := range e.change.StoredSecrets {
		err = errors.Join(err, e.admin.Secrets.Remove(ctx, name))
	}
	return err
}

// dropSwitch removes what enable_source or disable_source has stored, which would win over the file.
func (e *configEdit) dropSwitch(ctx context.Context) error {
	if !e.forgetSwitch {
		return nil
	}
	scope := e.admin.Registry.scopeOf(e.admin.File(e.caller))
	stored, err := e.admin.Store.Registry(ctx, scope)
	key := store.SourceKey{Scope: scope, ID: (&config.Connection{ID: e.change.ID, Project: e.change.Project}).Key()}
	if _, switched := stored.Switches[key]; err != nil || !switched {
		return err
	}
	e.change.Changed = true
	return e.admin.Store.DeleteSwitch(ctx, key)
}

// report adds what is left for a person to do about secrets.
func (e *configEdit) report(ctx context.Context) error {
	if e.entry != nil {
		e.change.Target = servers.Target(e.entry, e.admin.Scrub)
	}
	named, formerly := config.NamedSecrets(e.entry), config.NamedSecrets(e.formerly)
	if len(named)+len(formerly) == 0 {
		return nil
	}
	all, err := e.admin.secretStatuses(ctx, e.caller)
	for _, secret := range all {
		switch {
		case !secret.Set && slices.Contains(named, secret.Name):
			e.change.MissingSecrets = append(e.change.MissingSecrets, secret.Name)
		case len(secret.UsedBy) == 0 && slices.Contains(formerly, secret.Name):
			e.change.UnusedSecrets = append(e.change.UnusedSecrets, secret.Name)
		}
	}
	return err
}

// replace gives a server that exists another entry, which has been permitted.
func (e *configEdit) replace(ctx context.Context, s foundServer, entry json.RawMessage) error {
	e.change.ServerID, e.formerly, e.entry = s.name(), s.entry(), entry
	if s.stored == nil {
		written, err := e.file.Set(s.inFile, entry)
		if err != nil {
			return err
		}
		return e.checkWritten(written, s.inFile.Connection.Names)
	}
	e.inStore = func() error {
		a := e.admin
		state, c, err := a.editExisting(ctx, e.caller, s.id)
		if err != nil {
			return err
		}
		before := *c
		c.entry.JSON, c.entry.Local = entry, c.entry.Local || a.mayUseMachine(e.caller)
		shown, err := a.save(ctx, e.caller, state, c, before, connectionUpdated)
		e.change.Warnings = append(e.change.Warnings, shown.Warnings...)
		return err
	}
	return nil
}

// checkWritten looks at an entry as its file reads it, since in Gemini CLI's a $NAME is a variable too.
func (e *configEdit) checkWritten(written *servers.Entry, knownVariables []string) error {
	e.change.Confined = written.Connection.Transport.Sandbox != nil
	if e.admin.mayUseMachine(e.caller) {
		return nil
	}
	if slices.ContainsFunc(written.Connection.Names, func(name string) bool { return !slices.Contains(knownVariables, name) }) {
		return fmt.Errorf("%s would hold a variable; %w", written.Connection.ID, config.ErrNeedsLocal)
	}
	return nil
}

// advice returns the one of two texts that the caller can act on, since the dashboard has no flags.
func (e *configEdit) advice(onCommandLine, inDashboard string) string {
	if e.caller.Person && !e.caller.Operator {
		return inDashboard
	}
	return onCommandLine
}

// foreign returns an entry without the secrets that this edit itself brings, which its caller knows.
func (e *configEdit) foreign(entry json.RawMessage) json.RawMessage {
	return secrets.MapStrings(entry, func(text string) string {
		return config.ReplaceSecrets(text, func(name string) (string, bool) {
			_, isOwn := e.batch.New[name]
			return "secret", isOwn
		})
	})
}

// permitEntry says why the caller cannot give a server this whole entry.
func (e *configEdit) permitEntry(id string, entry json.RawMessage) error {
	a, file := e.admin, e.admin.File(e.caller)
	if servers.HasMask(entry) {
		return fmt.Errorf("%s holds [redacted] in a value's place; write the value itself", id)
	}
	entry = e.foreign(entry)
	whole, err := a.wholeEntry(e.caller, entry)
	if err != nil {
		return err
	}
	if whole.Local && file.Path != "" {
		whole.Workspace = config.Workspace(file.Path)
	}
	read, err := file.ReadEntry(id, whole)
	if err != nil {
		return err
	}
	c, defaults := read.Connections[0], file.Defaults
	// In a file, an entry takes all of the defaults, whoever has written it.
	lendsAuth := c.Auth.Plugin == "" && (defaults.Auth.Config != nil || defaults.Auth.Plugin != "" && defaults.Auth.Plugin != config.NoAuth)
	if !whole.Local && (lendsAuth || defaults.Transport.TLS.Cert != "") {
		return fmt.Errorf("%s would get the auth or tls of wfmcp.defaults; %w", id, config.ErrNeedsLocal)
	}
	e.change.Warnings = append(e.change.Warnings, read.Warnings...)
	// A plugin's settings cannot be judged while a value in them is missing.
	if whole.Local && (c.Problem != "" || len(e.batch.New) > 0 && (c.Transport.Source != "" || c.Auth.Plugin != "")) {
		return nil
	}
	if err := a.Check(c, whole.Local); err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	return nil
}
