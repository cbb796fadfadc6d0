package app

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wfmcp/wfmcp/internal/config"
	"github.com/wfmcp/wfmcp/internal/events"
	"github.com/wfmcp/wfmcp/internal/guest"
	"github.com/wfmcp/wfmcp/internal/plugin"
	"github.com/wfmcp/wfmcp/internal/sink"
	"github.com/wfmcp/wfmcp/internal/vault"
	"github.com/wfmcp/wfmcp/internal/wire"
)

// startSinks comes before all that publishes events as it closes.
func (a *App) startSinks() {
	a.sinks = sink.NewSet(sink.Options{Bus: a.events, Engine: a.engine, Log: a.log, Scrub: a.secrets.scrub})
	a.onClose(a.sinks.Close)
}

// defineSinks follows the config and the plugins. The caller holds a.applying.
func (a *App) defineSinks() {
	var definitions []sink.Definition
	for _, s := range a.config.Sinks {
		d := sink.Definition{Name: s.Name, PluginName: s.Plugin}
		p, err := a.plugins.Get(plugin.Sink, s.Plugin)
		if err == nil {
			err = p.Manifest.CheckConfig(s.Config)
		}
		if err != nil {
			d.Problem, d.Fingerprint = err.Error(), a.fingerprint(s, err.Error())
		} else {
			scope := vault.Scope{Plugin: "sink/" + s.Plugin, Connection: s.Name, Destination: a.config.Path}
			d.Plugin, d.Config, d.Fingerprint = p, anchored(s, p.Grants.File), a.fingerprint(s, p.Digest, p.Grants)
			d.Access = guest.Access{KeyValue: a.vault.Plain(scope), Secret: a.vault.Secret(scope)}
		}
		for _, kind := range s.Kinds {
			d.Kinds = append(d.Kinds, events.Kind(kind))
		}
		definitions = append(definitions, d)
	}
	a.sinks.Replace(definitions)
}

// anchored makes the folders in a sink's config absolute, since a broker that a
// client starts has no working folder to speak of.
func anchored(s config.Sink, grants plugin.Files) json.RawMessage {
	settings := s.Config
	for _, key := range slices.Concat(grants.Read.Settings, grants.Write.Settings) {
		folder := wire.String(wire.Get(settings, key))
		if rest, tilde := strings.CutPrefix(folder, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
			settings = wire.Set(settings, wire.Quote(filepath.Join(s.Home, rest)), key)
		} else if folder != "" && !filepath.IsAbs(folder) {
			settings = wire.Set(settings, wire.Quote(filepath.Join(s.Workspace, folder)), key)
		}
	}
	return settings
}
