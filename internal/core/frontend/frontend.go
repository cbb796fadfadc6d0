// Package frontend speaks MCP to clients, on a byte stream and over HTTP, in
// both protocol eras. It owns sessions, ids and cancellation, and leaves what a
// request means to its Route.
package frontend

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// Limits on one client.
const (
	maxInFlight = 4096
	maxBatch    = 1000
	// maxBacklog is how many bytes may wait for a client that is not reading.
	// Past it, notifications are dropped.
	maxBacklog = 8 << 20
	// Past maxOwed, a byte stream's client gets errors in place of large replies.
	maxOwed = 256 << 20
	// maxHello bounds the capabilities and the clientInfo, which sessions keep.
	maxHello = 64 << 10
)

// A Route serves the requests of one endpoint. Routes must be comparable.
type Route interface {
	relay.Handler
	// Join and Leave bracket the life of a client that has a session.
	Join(*relay.Client)
	Leave(*relay.Client)
}

// Options are the settings of a Server.
type Options struct {
	Parser        wire.Parser
	MaxClients    int
	ClientTimeout time.Duration
	// SessionPrefix starts the ids of HTTP sessions. It may be set until the first is opened.
	SessionPrefix string
}

// A Server holds the clients' sessions.
type Server struct {
	Options
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	pulse   pulse
	posts   atomic.Int64 // that are open
	unread  *ledger
	replays *replays

	mu            sync.Mutex
	streams       map[*session]struct{}
	sessions      map[string]*httpSession
	sessionCounts map[string]int // by principal
}

var (
	errStopping = errors.New("the broker is stopping")
	errEnded    = errors.New("the client's session has ended")
)

// ErrEvicted is the cause with which to end the context of an HTTP request whose
// caller is no longer admitted.
var ErrEvicted = errors.New("the caller's access has ended")

// New returns a Server with no clients.
func New(options Options) *Server {
	s := &Server{
		Options: options, unread: newLedger(), replays: newReplays(),
		streams: map[*session]struct{}{}, sessions: map[string]*httpSession{}, sessionCounts: map[string]int{},
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.running.Go(s.expire)
	s.pulse.init()
	s.running.Go(func() { s.pulse.run(s.ctx) })
	return s
}

// Close ends every session and stream.
func (s *Server) Close() {
	s.cancel(errStopping)
	s.running.Wait()
}

// isModern reports whether a message says which revision it is in, as only
// modern ones do.
func isModern(m *wire.Message) bool {
	return m.Meta() != nil && wire.Get(m.Meta(), protocol.MetaVersion) != nil
}

// A modernMeta is what a modern request says of its sender, as raw JSON.
type modernMeta struct{ version, capabilities, info, level []byte }

func readModernMeta(m *wire.Message) (meta modernMeta) {
	for key, value := range wire.Members(m.Meta()) {
		switch key {
		case protocol.MetaVersion:
			meta.version = value
		case protocol.MetaCapabilities:
			meta.capabilities = value
		case protocol.MetaClientInfo:
			meta.info = value
		case protocol.MetaLogLevel:
			meta.level = value
		}
	}
	return meta
}

// check returns an error if the message that has this _meta is to be refused.
func (meta *modernMeta) check(m *wire.Message) error {
	switch {
	case !wire.IsString(meta.version):
		return wire.Errorf(wire.InvalidParams, "params._meta needs %s", protocol.MetaVersion)
	case wire.String(meta.version) != protocol.Modern:
		return protocol.Unsupported(wire.String(meta.version))
	case !wire.IsObject(meta.capabilities) && m.Kind == wire.Request:
		return wire.Errorf(wire.InvalidParams, "params._meta needs %s", protocol.MetaCapabilities)
	case meta.level != nil && protocol.ParseLevel(meta.level) == 0:
		return wire.Errorf(wire.InvalidParams, "%s is no log level", protocol.MetaLogLevel)
	case protocol.LegacyOnly(m.Method):
		return protocol.NoMethod(m.Method)
	}
	return nil
}

// legacyClient returns the sender of an initialize request. A revision that is
// unknown gets the latest, which the client may take or leave.
func legacyClient(principal relay.Principal, m *wire.Message) (*relay.Client, error) {
	params := m.Params()
	version := wire.String(wire.Get(params, "protocolVersion"))
	if version == "" {
		return nil, wire.Errorf(wire.InvalidParams, "initialize needs a protocolVersion")
	}
	if !protocol.IsLegacy(version) {
		version = protocol.LatestLegacy
	}
	return newClient(principal, version, wire.Get(params, "capabilities"), wire.Get(params, "clientInfo"))
}

func newClient(principal relay.Principal, version string, capabilities, info []byte) (*relay.Client, error) {
	if len(capabilities)+len(info) > maxHello {
		return nil, wire.Errorf(wire.InvalidParams, "the client's capabilities and info are larger than %d bytes", maxHello)
	}
	return relay.NewClient(principal, version, capabilities, info), nil
}

// Stopping reports whether Close has been called.
func (s *Server) Stopping() bool { return s.ctx.Err() != nil }
