// Package pdk is the Go kit for wfmcp plugins. It holds what all kinds but
// transports share: config, logging, HTTP, state, files and schemas. Each kind
// has a package of its own below this one, such as pdk/source.
//
// A plugin is a main package that registers itself in an init function, built with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugin.wasm
//
// Importing this package exports the ABI's version marker. An instance takes one
// call at a time, so a plugin needs no locks; but there may be several, and each
// may be freed between calls, so what must last belongs in [KeyValue] or [Secret].
// A panic ends the instance, and is reported with its stack.
//
// The kit also compiles natively, where there is no host: calls to it fail, and
// the log goes to stderr. Package pdktest runs a plugin in the real sandbox.
package pdk

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Name returns the name under which the host runs this instance.
func Name() string { return string(setting("wfmcp.plugin")) }

// Config decodes the plugin's config into v, a pointer. Fields that the config
// leaves out keep their values, so set defaults first. The host has already held
// the config to the manifest's config_schema.
func Config(v any) error {
	config := setting("wfmcp.config")
	if len(config) == 0 {
		return nil
	}
	if err := json.Unmarshal(config, v); err != nil {
		return fmt.Errorf("config: %w", err)
	}
	return nil
}

type level int32 // as Extism numbers them

const (
	levelDebug level = iota + 1
	levelInfo
	levelWarn
	levelError
)

// Debugf writes a line to the broker's log, at debug level.
func Debugf(format string, args ...any) { logf(levelDebug, format, args...) }

// Infof writes a line to the broker's log.
func Infof(format string, args ...any) { logf(levelInfo, format, args...) }

// Warnf writes a warning to the broker's log.
func Warnf(format string, args ...any) { logf(levelWarn, format, args...) }

// Errorf writes an error to the broker's log.
func Errorf(format string, args ...any) { logf(levelError, format, args...) }

// Serve is the body of an export, for the package of a kind: it decodes the
// call's input, runs f, and hands the host its output or its error. An In or Out
// of type json.RawMessage is passed as it is.
func Serve[In, Out any](f func(In) (Out, error)) int32 {
	output, err := answer(input(), f)
	if err != nil {
		setError(err.Error())
		return 1
	}
	setOutput(output)
	return 0
}

func answer[In, Out any](input []byte, f func(In) (Out, error)) ([]byte, error) {
	var in In
	if raw, ok := any(&in).(*json.RawMessage); ok {
		*raw = input
	} else if err := json.Unmarshal(input, &in); err != nil {
		return nil, fmt.Errorf("malformed input: %w", err)
	}
	out, err := f(in)
	if err != nil {
		return nil, err
	}
	if raw, ok := any(out).(json.RawMessage); ok {
		return raw, nil
	}
	return json.Marshal(out)
}

// A Registry holds a module's plugins of one kind, for the package of that kind.
// The zero value is empty.
type Registry[T any] struct {
	setups  map[string]func() (T, error)
	current *T
}

// Add registers a plugin. Its setup runs at an instance's first call, and again
// at the next if it fails.
func (r *Registry[T]) Add(name string, setup func() (T, error)) {
	if r.setups[name] != nil {
		panic("pdk: two plugins of one kind are named " + name)
	}
	if r.setups == nil {
		r.setups = map[string]func() (T, error){}
	}
	r.setups[name] = setup
}

// Current returns the plugin that the host named, set up.
func (r *Registry[T]) Current() (plugin T, err error) {
	if r.current != nil {
		return *r.current, nil
	}
	setup := r.setups[Name()]
	if setup == nil {
		return plugin, fmt.Errorf("its module registers %q, not %q; register the name in plugin.json from an init function, since main never runs",
			slices.Sorted(maps.Keys(r.setups)), Name())
	}
	if plugin, err = setup(); err == nil {
		r.current = &plugin
	}
	return plugin, err
}
