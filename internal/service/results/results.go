// Package results keeps a tool's result that is past max_result, gives the caller its
// start and a handle, and serves the rest through the tool wf__result.
package results

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wfmcp/wfmcp/internal/core/broker"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/store"
	"github.com/wfmcp/wfmcp/internal/platform/vault"
)

const (
	// maxAtOnce bounds the results that are being stored or read, each of which is whole in memory.
	maxAtOnce = 4
	// storeTimeout is how long a reply waits for its result to be stored.
	storeTimeout = 20 * time.Second
)

// Options are the parts of a Service.
type Options struct {
	Store *store.Store
	Vault *vault.Vault
	Log   hclog.Logger
	// Timeout is how long a result is kept, and MaxBytes bounds them all.
	Timeout  time.Duration
	MaxBytes int64
}

// A Service holds large results in the store, where every replica finds them.
type Service struct {
	options Options
	slots   chan struct{}
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	sweep *time.Timer // deletes what has expired once nothing newer does
}

// New returns a service that has started nothing.
func New(options Options) *Service {
	s := &Service{options: options, slots: make(chan struct{}, maxAtOnce)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close waits for the replies that are being cut.
func (s *Service) Close() {
	s.mu.Lock()
	s.cancel()
	if s.sweep != nil {
		s.sweep.Stop()
	}
	s.mu.Unlock()
	s.running.Wait()
}

// Link is the link of the chain that cuts results. It stands before any that changes
// them, so that what is kept is what the caller would have been given.
func (s *Service) Link(next broker.Handler) broker.Handler {
	return func(ctx context.Context, call *broker.Call) {
		if limit := call.ResultLimit(); limit > 0 {
			s.limit(call, limit)
		}
		next(ctx, call)
	}
}

func (s *Service) limit(call *broker.Call, limit int) {
	path := []string{"result"}
	switch call.Message.Method {
	case protocol.CallTool, protocol.TaskResult:
	case "tasks/get":
		path = append(path, "result")
	default:
		return
	}
	outer := call.Call
	call.Call = outer.OnReply(func(reply *wire.Message) {
		if reply.Len() <= limit {
			outer.Reply(reply)
			return
		}
		result := reply.Get(path...)
		if len(result) <= limit || !isToolResult(result) {
			outer.Reply(reply)
			return
		}
		s.spawn(func() { outer.Reply(reply.With(s.cut(call, result, limit), path...)) })
	})
}

// isToolResult is false for a task or a request for input, which come in a result's place.
func isToolResult(result []byte) bool {
	return wire.Get(result, "content") != nil || wire.Get(result, "structuredContent") != nil
}

// spawn runs work apart from the goroutine that reads the server, which must not wait for the store.
func (s *Service) spawn(work func()) {
	s.mu.Lock()
	closed := s.ctx.Err() != nil
	if !closed {
		s.running.Go(work)
	}
	s.mu.Unlock()
	if closed {
		work() // which stores nothing now
	}
}

func (s *Service) acquire(ctx context.Context) (release func(), _ error) {
	select {
	case s.slots <- struct{}{}:
		return func() { <-s.slots }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// cut returns what the caller gets in a result's place. The limit holds even if the rest cannot be kept.
func (s *Service) cut(call *broker.Call, result []byte, limit int) []byte {
	d := newDocument(result, limit)
	handle := strings.ToLower(rand.Text())
	more := fmt.Sprintf(`Call %s with handle "%s" and offset, grep or jq to read it, within %v.`, toolName, handle, s.options.Timeout)
	if err := s.put(call.Client.Principal, handle, d); err != nil {
		s.options.Log.Warn("a large result was cut, and the rest not kept", "connection", call.Source.Key(), "error", err)
		more = "The rest could not be kept; ask the tool for less."
	}
	return excerpt(result, d, outputOf(call), more)
}

func outputOf(call *broker.Call) output {
	item := call.Item
	if item == nil && call.Message.Method == protocol.CallTool {
		item = call.Source.Listing(call.Client).Find(protocol.Tools, call.Local)
	}
	if item == nil {
		return output{unknown: true}
	}
	definition := item.Legacy
	if call.Client.Modern() {
		definition = item.Raw
	}
	return output{schema: wire.Get(definition, "outputSchema")}
}

// recordName binds a result to all that says who its caller was, so that it cannot be
// decrypted for a later holder of the name, or under another profile.
func recordName(p relay.Principal, handle string) string {
	return fmt.Sprintf("result/%s/%q", handle, []string{p.Name, p.Grant, p.Profile, p.Within})
}

func (s *Service) put(p relay.Principal, handle string, d document) error {
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	release, err := s.acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	data, err := s.options.Vault.Encrypt(ctx, recordName(p, handle), d.encode())
	if err != nil {
		return err
	}
	kept := store.LargeResult{ID: handle, Principal: p.Name, Data: data, Expires: s.options.Store.Now().Add(s.options.Timeout)}
	if err := s.options.Store.PutLargeResult(ctx, kept, s.options.MaxBytes); err != nil {
		return err
	}
	s.sweepLater()
	return nil
}

func (s *Service) sweepLater() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweep != nil {
		s.sweep.Stop()
	}
	s.sweep = time.AfterFunc(s.options.Timeout+time.Second, func() {
		s.spawn(func() { _ = s.options.Store.DeleteExpiredResults(s.ctx) }) // so does the next that is stored
	})
}

var errNoHandle = errors.New("there is no result with this handle; it may have expired, so call the tool again if that is safe")

func (s *Service) get(ctx context.Context, p relay.Principal, handle string) (document, error) {
	data, err := s.options.Store.LargeResultData(ctx, handle, p.Name)
	if err != nil {
		return document{}, err
	}
	if !store.IsEncrypted(data) {
		return document{}, errNoHandle
	}
	plain, err := s.options.Vault.Decrypt(ctx, recordName(p, handle), data)
	if err != nil {
		return document{}, errNoHandle
	}
	return decodeDocument(plain)
}
