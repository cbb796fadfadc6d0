package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// The eras, as a config and the store name them.
const (
	Legacy = "legacy"
	Modern = "modern"
)

// Era returns that of a client.
func Era(client *relay.Client) string {
	if client.Modern() {
		return Modern
	}
	return Legacy
}

// probeTimeout is how long server/discover may go unanswered before initialize is
// sent as well: some legacy servers ignore what they do not know.
const probeTimeout = 3 * time.Second

// errOtherEra marks an upstream's clear refusal of the era that was tried.
var errOtherEra = errors.New("the server refused")

// A Link carries a handshake's requests to a server.
type Link interface {
	Request(context.Context, *wire.Message) <-chan Outcome
	// Redial starts afresh, with a new process or connection.
	Redial(context.Context) error
	Closed() bool
	// Throttled reports whether the server has asked for a pause, in which no other
	// handshake is to be tried.
	Throttled() bool
}

// An Outcome is the end of a request.
type Outcome struct {
	Result []byte
	Err    error
	// For a failure of the transport, these say that the server refused the request
	// with no JSON-RPC error, that it may have got it, or that it wants credentials.
	Rejected, Lost, Unauthorized bool
}

// A Handshake reaches a server in its client's era, or else in the other.
type Handshake struct {
	Link Link
	// Client is the one that the server is to see.
	Client *relay.Client
	// Era, if it is Legacy or Modern, rules out the other.
	Era string
	// OnlyEra is the one that the server has been found to speak, or empty. Run sets
	// it when it finds that out.
	OnlyEra string
	// Revision is the legacy one to offer first, and Run leaves the one that was taken.
	// Empty is the latest, whatever the client's is, so that one session and one
	// snapshot serve clients of all of them.
	Revision string

	server protocol.Server
}

// Run returns what the server has said about itself. A legacy server is still to be
// sent Upstream.Initialized.
func (h *Handshake) Run(ctx context.Context) (Upstream, error) {
	h.Revision = cmp.Or(h.Revision, protocol.LatestLegacy)
	known := h.OnlyEra
	h.OnlyEra = ""
	var err error
	switch {
	case h.Era == Legacy:
		err = h.initializeAny(ctx)
	case h.Era == Modern:
		err = h.discovered(<-h.discover(ctx))
	case cmp.Or(known, Era(h.Client)) == Modern:
		err = h.modernFirst(ctx)
	default:
		err = h.legacyFirst(ctx)
	}
	return Upstream{Server: h.server, own: h.Client, info: h.server.Info()}, err
}

func (h *Handshake) legacyFirst(ctx context.Context) error {
	err := h.initializeAny(ctx)
	if !errors.Is(err, errOtherEra) || h.Link.Throttled() {
		return err
	}
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if h.Link.Closed() && h.Link.Redial(ctx) != nil {
		return err
	}
	answer := <-h.discover(probe)
	if answer.Unauthorized {
		return answer.Err // the era may well be right, and this names the fix
	}
	if h.discovered(answer) != nil {
		return err
	}
	h.OnlyEra = Modern
	return nil
}

func (h *Handshake) modernFirst(ctx context.Context) error {
	probe := h.discover(ctx)
	var answer Outcome
	select {
	case answer = <-probe:
	case <-time.After(probeTimeout):
		// The server is slow to start, or silent. Silence proves nothing, so
		// what follows from it is not remembered.
		select {
		case answer = <-probe:
		case result := <-h.Link.Request(ctx, Initialize(h.Client, h.Revision)):
			err := h.initialized(result)
			if err == nil {
				return nil
			}
			// A slow server has answered the probe by now, and a silent one is a legacy one.
			if errors.Is(err, errOtherEra) && len(probe) == 0 && nextRevision(result, olderRevisions()) != "" {
				return h.initializeAnew(ctx)
			}
			answer = <-probe
		}
		if answer.Err == nil {
			if err := h.Link.Redial(ctx); err != nil {
				return err
			}
			answer = <-h.discover(ctx)
		}
	}
	// A server that refuses a revision names those that it takes, and is asked
	// once more if this one is among them after all.
	if failure, ok := errors.AsType[*wire.Error](answer.Err); ok && namesModern(wire.Get(failure.Data, "supported")) {
		answer = <-h.discover(ctx)
	}
	err := h.discovered(answer)
	if !errors.Is(err, errOtherEra) && !answer.Lost || h.Link.Throttled() {
		return err
	}
	// Some legacy servers exit on a first message that is not initialize, and
	// others refuse initialize after it, so they get a new start.
	if err := h.initializeAnew(ctx); err != nil {
		return err
	}
	h.OnlyEra = Legacy
	return nil
}

// initializeAny makes the legacy handshake. A server should answer a revision that it
// lacks with its own, but some refuse it. They get the one that they name, or else the
// older ones in turn.
func (h *Handshake) initializeAny(ctx context.Context) error {
	untried := append([]string{protocol.LatestLegacy}, olderRevisions()...)
	offered := h.Revision
	var first error
	for {
		o := <-h.Link.Request(ctx, Initialize(h.Client, offered))
		err := h.initialized(o)
		if err == nil {
			h.Revision = offered
			return nil
		}
		if !errors.Is(err, errOtherEra) || h.Link.Throttled() {
			return err
		}
		first = cmp.Or(first, err)
		untried = slices.DeleteFunc(untried, func(version string) bool { return version == offered })
		offered = nextRevision(o, untried)
		// Some servers take only one initialize.
		if offered == "" || h.Link.Redial(ctx) != nil {
			return first
		}
	}
}

func (h *Handshake) initializeAnew(ctx context.Context) error {
	if err := h.Link.Redial(ctx); err != nil {
		return err
	}
	return h.initializeAny(ctx)
}

func olderRevisions() []string {
	return slices.DeleteFunc(protocol.Versions(), func(version string) bool { return version >= protocol.LatestLegacy })
}

// nextRevision returns which of the untried revisions to offer after a refusal, or "".
func nextRevision(refusal Outcome, untried []string) string {
	said := wire.String(wire.Get(refusal.Result, "protocolVersion"))
	if refusal.Err != nil {
		said = refusal.Err.Error()
	}
	failure, _ := errors.AsType[*wire.Error](refusal.Err)
	if failure != nil {
		said += string(failure.Data)
	}
	if i := slices.IndexFunc(untried, func(version string) bool { return strings.Contains(said, version) }); i >= 0 {
		return untried[i]
	}
	onlyModern := strings.Contains(said, protocol.Modern) || failure != nil && failure.Code == wire.MethodNotFound
	if onlyModern || len(untried) == 0 {
		return ""
	}
	return untried[0]
}

// Initialize returns the request by which a client offers a legacy revision.
func Initialize(client *relay.Client, revision string) *wire.Message {
	capabilities := wire.Delete(client.Capabilities, "extensions", protocol.TasksExtension)
	return wire.NewRequest(protocol.Initialize, wire.Object("protocolVersion", revision, "capabilities", capabilities, "clientInfo", client.Info))
}

func (h *Handshake) discover(ctx context.Context) <-chan Outcome {
	return h.Link.Request(ctx, stamp(wire.NewRequest(protocol.Discover, nil), h.Client))
}

func stamp(m *wire.Message, client *relay.Client) *wire.Message {
	return protocol.Stamp(m, wire.Delete(client.Capabilities, "tasks"), client.Info, 0)
}

// refusal marks an error by which the upstream itself turned a method down.
func refusal(method string, o Outcome) error {
	if _, answered := errors.AsType[*wire.Error](o.Err); answered || o.Rejected {
		return fmt.Errorf("%w %s: %s", errOtherEra, method, o.Err.Error())
	}
	return o.Err
}

func (h *Handshake) initialized(o Outcome) error {
	if o.Err != nil {
		return refusal(protocol.Initialize, o)
	}
	version := wire.String(wire.Get(o.Result, "protocolVersion"))
	if !protocol.IsLegacy(version) && version != protocol.V20241007 {
		return fmt.Errorf("%w every known revision: it wants %.40q", errOtherEra, version)
	}
	h.server = protocol.Server{Version: version, Hello: o.Result}
	return nil
}

func (h *Handshake) discovered(o Outcome) error {
	if o.Err != nil {
		return refusal(protocol.Discover, o)
	}
	versions := wire.Get(o.Result, "supportedVersions")
	if !namesModern(versions) {
		return fmt.Errorf("%w %s: it supports %.100s", errOtherEra, protocol.Modern, versions)
	}
	h.server = protocol.Server{Version: protocol.Modern, Hello: o.Result}
	return nil
}

func namesModern(versions []byte) bool {
	return slices.ContainsFunc(slices.Collect(wire.Elements(versions)), func(v []byte) bool { return wire.String(v) == protocol.Modern })
}
