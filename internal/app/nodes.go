package app

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/wfmcp/wfmcp/internal/catalog"
	"github.com/wfmcp/wfmcp/internal/config"
	"github.com/wfmcp/wfmcp/internal/guest"
	"github.com/wfmcp/wfmcp/internal/node"
	"github.com/wfmcp/wfmcp/internal/plugin"
)

// wrappers holds which wrapper plugins the connections name, and those in use.
type wrappers struct {
	mu      sync.Mutex
	chosen  map[string]config.Connection // by id
	running map[wrapperKey]runningWrapper
}

// Only the default wrapper serves several connections with one set of instances.
type wrapperKey struct{ connection, plugin, config string }

type runningWrapper struct {
	plugin *plugin.Plugin
	*node.Wrapper
}

func (a *App) startNodes() {
	a.wrappers.chosen, a.wrappers.running = map[string]config.Connection{}, map[wrapperKey]runningWrapper{}
	a.nodes = node.New(node.Options{Broker: a.broker, Wrapper: a.wrapper, Events: a.events, Log: a.log})
	a.contribute(func(context.Context) ([]catalog.Definition, error) { return node.Definitions(), nil })
}

func (w *wrappers) choose(connection config.Connection) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.chosen[connection.ID] = connection
}

// wrapper returns the first of a connection's wrappers that takes a tool. A pool
// that it replaces frees its instances once they are idle.
func (a *App) wrapper(connection, tool string) (*node.Wrapper, error) {
	w := &a.wrappers
	w.mu.Lock()
	defer w.mu.Unlock()
	entry := w.chosen[connection]
	key, chosen := wrapperKey{plugin: "default"}, entry.Wrappers
	if i := slices.IndexFunc(chosen, func(c config.Wrapper) bool { return c.Tools == nil || slices.Contains(c.Tools, tool) }); i >= 0 {
		key = wrapperKey{connection, chosen[i].Plugin, string(chosen[i].Config)}
	}
	p, err := a.plugins.Get(plugin.Wrapper, key.plugin)
	if err != nil {
		return nil, err
	}
	if w.running[key].plugin != p {
		settings := json.RawMessage(key.config)
		if err := p.Manifest.CheckConfig(settings); err != nil {
			return nil, err
		}
		settings = p.Grants.File.Anchor(settings, entry.Workspace, entry.Home)
		pool := guest.NewPool(guest.Options{Engine: a.engine, Plugin: p, Config: settings, Log: a.log})
		w.running[key] = runningWrapper{p, &node.Wrapper{Name: p.String(), Call: pool.Call}}
	}
	return w.running[key].Wrapper, nil
}
