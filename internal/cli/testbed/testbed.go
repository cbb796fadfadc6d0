// Package testbed is the far end of pdk/pdktest. It runs one plugin in the real
// sandbox under its real grants, and leaves the network, state, time and the caller to the test, with
// which it exchanges one JSON message a line.
package testbed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/platform/manifest"
	"github.com/wfmcp/wfmcp/internal/plugin/egress"
	"github.com/wfmcp/wfmcp/internal/plugin/guest"
	"github.com/wfmcp/wfmcp/internal/plugin/interceptor"
	"github.com/wfmcp/wfmcp/internal/plugin/sandbox"
	"github.com/wfmcp/wfmcp/internal/plugin/sink"
	"github.com/wfmcp/wfmcp/internal/plugin/source"
)

// version changes when a message does. A plugin's copy of pdktest may be older than the binary.
const version = 1

// defaultCancelAfter is a connection's call_timeout.
const defaultCancelAfter = 10 * time.Minute

// A setup is the test's first message.
type setup struct {
	Version  int               `json:"version"`
	Manifest json.RawMessage   `json:"manifest"`
	Module   string            `json:"module"`
	Cache    string            `json:"cache"`
	Config   json.RawMessage   `json:"config"`
	Grants   json.RawMessage   `json:"grants"`
	URL      string            `json:"url"`
	Headers  map[string]string `json:"headers"`
	Timeout  time.Duration     `json:"timeout"`
}

// An order is each later one, but for answers. With no export it frees the instance.
type order struct {
	Export string          `json:"export"`
	Input  json.RawMessage `json:"input"`
	Now    time.Time       `json:"now"`
	// Batch is the JSON Lines of the events that a sink finds during the call.
	Batch []byte `json:"batch"`
	// These are for a source.
	Caller      source.Identity `json:"caller"`
	CancelAfter time.Duration   `json:"cancel_after"`
}

// A report is a message to the test, with one of its fields set. The test
// answers all but Log and Done, which ends the setup or an order.
type report struct {
	Log    string         `json:"log,omitempty"`
	HTTP   *httpRequest   `json:"http,omitempty"`
	State  *stateRequest  `json:"state,omitempty"`
	Dial   string         `json:"dial,omitempty"`
	Caller *callerRequest `json:"caller,omitempty"`
	Done   *outcome       `json:"done,omitempty"`
}

type outcome struct {
	Output []byte    `json:"output,omitempty"`
	Error  string    `json:"error,omitempty"`
	Fault  bool      `json:"fault,omitempty"`
	Now    time.Time `json:"now,omitzero"`
}

// A bed runs on one goroutine, as does the guest. Only the guest's tasks have others.
type bed struct {
	in      *json.Decoder
	out     *json.Encoder
	writing sync.Mutex // an idle instance may log as it is freed
	asking  sync.Mutex // the test answers one question at a time
	now     time.Time
	batch   []byte
	options guest.Options

	interceptions interceptions

	timeout, sleepLeft time.Duration // of any call, and of the running one
	// cancel is set while a source's call may sleep freely, which it may for sleepLeft.
	cancel func()
}

// maxCacheAge is shorter than a broker's, since each edit of a plugin leaves a compiled module behind.
const maxCacheAge = 7 * 24 * time.Hour

// Serve runs the plugin that the first message describes, until the input ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer, limits sandbox.Options) error {
	b := &bed{in: json.NewDecoder(in), out: json.NewEncoder(out)}
	var s setup
	if err := b.in.Decode(&s); err != nil {
		return fmt.Errorf("this command is for pdk/pdktest, and its input is not that package's: %w", err)
	}
	limits.CacheDir, limits.Timeout = s.Cache, cmp.Or(s.Timeout, limits.Timeout)
	sandbox.PruneCache(s.Cache, maxCacheAge)
	limits.Logger = hclog.New(&hclog.LoggerOptions{Output: b, Level: hclog.Debug, DisableTime: true})
	b.timeout = limits.Timeout
	b.options.Engine = sandbox.NewEngine(limits)
	defer b.options.Engine.Close()
	if err := b.prepare(ctx, s); err != nil {
		return b.send(report{Done: &outcome{Error: err.Error()}})
	}
	pool := guest.NewPool(b.options)
	defer func() { pool.Close() }()
	defer b.interceptions.stop()
	for done := new(outcome); ; {
		if err := b.send(report{Done: done}); err != nil {
			return err
		}
		var o order
		if err := b.in.Decode(&o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		done = new(outcome)
		if o.Export != "" {
			done = b.call(ctx, pool, o)
		} else {
			b.interceptions.stop()
			pool.Close()
			pool = guest.NewPool(b.options)
		}
	}
}

func (b *bed) prepare(ctx context.Context, s setup) error {
	if s.Version != version {
		return errors.New("this copy of pdktest does not match the wfmcp binary; renew it with `wfmcp plugin upgrade`")
	}
	m, err := manifest.ParseManifest(s.Manifest)
	if err != nil {
		return err
	}
	if err := m.CheckConfig(s.Config); err != nil {
		return err
	}
	module, err := manifest.ReadFile(s.Module, manifest.MaxModuleBytes)
	if err != nil {
		return err
	}
	p := &manifest.Plugin{Manifest: m, Grants: m.Capabilities, Digest: manifest.DigestOf(module), Load: func() ([]byte, error) { return module, nil }}
	if s.Grants != nil {
		p.Grants, err = manifest.ParseGrants(s.Grants)
		if err != nil {
			return fmt.Errorf("grants: %w", err)
		}
	}
	client, err := egress.New(egress.Options{Plugin: p, Config: s.Config, URL: s.URL, Headers: s.Headers, Network: b, Dial: b.dial})
	if err != nil {
		return err
	}
	o := &b.options
	o.Plugin, o.Config, o.Clock = p, s.Config, b
	o.Access = guest.Access{HTTP: client, KeyValue: state{b, "key_value"}, Secret: state{b, "secret"}}
	switch m.Kind {
	case manifest.Source:
		*o = source.Equip(*o)
	case manifest.Auth:
		o.Funcs = b.authFuncs(p)
	case manifest.Sink:
		o.Funcs = sink.Funcs(func() []byte { return b.batch })
	}
	return o.Engine.Compile(ctx, p)
}

func (b *bed) call(ctx context.Context, pool *guest.Pool, o order) *outcome {
	b.now, b.batch = o.Now, o.Batch
	call := guest.Call{Export: o.Export}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if o.Export == source.ExportList || o.Export == source.ExportDescribe {
		call.Timeout = source.ListTimeout
	} else {
		ctx = source.WithCaller(ctx, caller{b, o.Caller, ctx})
	}
	b.sleepLeft, b.cancel = max(b.timeout, call.Timeout), nil
	if b.options.FreeSleep {
		after := cmp.Or(o.CancelAfter, defaultCancelAfter)
		b.sleepLeft, b.cancel = after, func() { cancel(fmt.Errorf("the test cancelled the call after %s", after)) }
	}
	var output []byte
	var err error
	if o.Export == interceptor.Export {
		output, err = b.intercept(ctx, o.Input)
	} else {
		output, err = pool.Raw(ctx, call, o.Input)
	}
	done := &outcome{Output: output, Now: b.now}
	if err != nil {
		_, done.Fault = errors.AsType[*sandbox.Fault](err)
		done.Error = sandbox.WithTrace(err)
	}
	return done
}

func (b *bed) send(r report) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	return b.out.Encode(r)
}

func (b *bed) ask(r report, answer any) error {
	b.asking.Lock()
	defer b.asking.Unlock()
	if err := b.send(r); err != nil {
		return err
	}
	return b.in.Decode(answer)
}
