package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

const (
	// statePrefix tells the broker's requestState from an upstream's.
	statePrefix = "wfmcp."
	// gatherTime lets requests that a server sends together share a round, on a busy machine too.
	gatherTime = 50 * time.Millisecond
	// These bound the notifications kept for a call between its rounds.
	maxHeld      = 64
	maxHeldBytes = 64 << 10
)

var errCallEnded = errors.New("the call ended before the client answered")

func errBadState() error {
	return wire.Errorf(wire.InvalidParams, "the requestState is unknown, expired, used already or for another request; make the call again without it")
}

// A Parking lets a modern client answer a legacy server. When the server asks
// something, the client gets input_required, and the upstream call stays open
// until the retry comes.
type Parking struct {
	limit, share int
	timeout      time.Duration

	mu     sync.Mutex
	parked map[string]*parkable // by requestState
	shares map[string]int       // how many of them each principal has
}

// NewParking returns a Parking that holds so many calls in all, and so many of
// one principal, each for so long.
func NewParking(limit, share int, timeout time.Duration) *Parking {
	return &Parking{limit: limit, share: share, timeout: timeout, parked: map[string]*parkable{}, shares: map[string]int{}}
}

// Waiting reports whether any call is parked.
func (p *Parking) Waiting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.parked) > 0
}

// refusal returns why a principal can park no more, or nil. It and unpark need p.mu.
func (p *Parking) refusal(principal string) error {
	const text = "%d calls %sare waiting for a client's answer already; try later, or raise wfmcp.limits.%s"
	switch {
	case p.shares[principal] >= p.share:
		return wire.Errorf(wire.InternalError, text, p.share, "of this caller ", "max_parked_per_principal")
	case len(p.parked) >= p.limit:
		return wire.Errorf(wire.InternalError, text, p.limit, "", "max_parked")
	case p.shares[principal] >= relay.Share(principal, p.limit):
		return wire.Errorf(wire.InternalError, text, p.shares[principal], "of this caller ", "max_parked")
	}
	return nil
}

func (p *Parking) unpark(state string, c *parkable) {
	delete(p.parked, state)
	c.expiry.Stop()
	p.shares[c.binding.principal]--
	if p.shares[c.binding.principal] == 0 {
		delete(p.shares, c.binding.principal)
	}
}

// A binding is what a retry must share with the call that it resumes.
type binding struct{ principal, scope, method, name, uri string }

// A parkable is one upstream call over all its rounds. Parking.mu guards it.
type parkable struct {
	parking *Parking
	binding binding
	cancel  context.CancelCauseFunc

	round  *relay.Call // nil while parked
	detach func() bool // from the round's context
	state  string      // under which it was last parked
	expiry *time.Timer

	questions []*question
	asked     int
	held      []*wire.Message
	heldBytes int
	reply     *wire.Message // that came while parked
}

type question struct {
	ctx     context.Context
	key     string
	request *wire.Message
	answer  func(*wire.Message)
}

// Handle passes a modern call to next, or resumes the call that it retries.
// A call can be resumed only within its scope, such as its route.
func (p *Parking) Handle(ctx context.Context, scope string, call *relay.Call, next relay.Handler) {
	m := call.Message
	bound := binding{call.Client.Principal.Name, scope, m.Method, m.Name(), m.URI()}
	if state := wire.String(m.OtherParam("requestState")); strings.HasPrefix(state, statePrefix) {
		p.resume(ctx, call, state, bound)
		return
	}
	if !call.Client.Interactive {
		next.Handle(ctx, call)
		return
	}
	upstream, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	c := &parkable{parking: p, binding: bound, cancel: cancel}
	p.mu.Lock()
	c.attach(ctx, call)
	p.mu.Unlock()
	detached := *call
	detached.Sink = c
	next.Handle(upstream, &detached)
}

func progressToken(call *relay.Call) []byte { return wire.Get(call.Message.Meta(), "progressToken") }

func (c *parkable) attach(ctx context.Context, round *relay.Call) {
	c.round, c.detach = round, context.AfterFunc(ctx, func() { c.cancel(context.Cause(ctx)) })
}

func (p *Parking) resume(ctx context.Context, call *relay.Call, state string, bound binding) {
	responses := wire.Get(call.Message.Params(), "inputResponses")
	if responses != nil && !wire.IsObject(responses) {
		call.Fail(wire.Errorf(wire.InvalidParams, "inputResponses must be an object"))
		return
	}
	p.mu.Lock()
	c := p.parked[state]
	if c == nil || c.binding != bound {
		p.mu.Unlock()
		call.Fail(errBadState())
		return
	}
	p.unpark(state, c)
	// What came in the meantime goes first, and the lock keeps it so: a sink
	// that takes a notification never calls back.
	for _, m := range c.held {
		notify(call, m)
	}
	c.held, c.heldBytes = nil, 0
	reply := c.reply
	if reply == nil {
		c.attach(ctx, call)
	}
	var answered []*question
	c.questions = slices.DeleteFunc(c.questions, func(q *question) bool {
		if !wire.IsObject(wire.Get(responses, q.key)) {
			return false
		}
		answered = append(answered, q)
		return true
	})
	p.mu.Unlock()
	for _, q := range answered {
		q.answer(wire.NewResult(nil, wire.Get(responses, q.key)))
	}
	if reply != nil {
		c.refuseQuestions()
		call.Reply(reply)
		return
	}
	c.park() // again, if questions are left
}

// refuseQuestions answers those that the client can no longer be asked.
func (c *parkable) refuseQuestions() {
	c.parking.mu.Lock()
	open := c.questions
	c.questions = nil
	c.parking.mu.Unlock()
	for _, q := range open {
		q.answer(wire.NewError(nil, errCallEnded))
	}
}

// notify hands a notification to a round, under that round's progress token.
func notify(round *relay.Call, m *wire.Message) {
	if m.Method == protocol.Progress {
		token := progressToken(round)
		if token == nil {
			return
		}
		m = m.With(token, "params", "progressToken")
	}
	round.Notify(m)
}

func (c *parkable) Notify(m *wire.Message) {
	c.parking.mu.Lock()
	defer c.parking.mu.Unlock()
	if c.round != nil {
		notify(c.round, m)
	} else if len(c.held) < maxHeld && c.heldBytes < maxHeldBytes {
		c.held, c.heldBytes = append(c.held, m), c.heldBytes+m.Len()
	}
}

func (c *parkable) SendRequest(ctx context.Context, request *wire.Message, answer func(*wire.Message)) {
	c.parking.mu.Lock()
	var refusal error
	switch {
	case c.reply != nil:
		refusal = errCallEnded
	case len(c.questions) >= maxRequests:
		refusal = errors.New("too many requests wait for the client already")
	default:
		c.asked++
		c.questions = append(c.questions, &question{ctx, strconv.Itoa(c.asked), request, answer})
	}
	c.parking.mu.Unlock()
	if refusal != nil {
		answer(wire.NewError(nil, refusal))
		return
	}
	time.AfterFunc(gatherTime, c.park)
}

// park ends the current round with the questions that are open, if any are.
func (c *parkable) park() {
	p := c.parking
	p.mu.Lock()
	c.questions = slices.DeleteFunc(c.questions, func(q *question) bool { return q.ctx.Err() != nil })
	round := c.round
	if round == nil || len(c.questions) == 0 {
		p.mu.Unlock()
		return
	}
	if err := p.refusal(c.binding.principal); err != nil {
		p.mu.Unlock()
		c.cancel(err)
		return
	}
	c.detach()
	state := statePrefix + rand.Text()
	c.round, c.state, p.parked[state] = nil, state, c
	p.shares[c.binding.principal]++
	c.expiry = time.AfterFunc(p.timeout, func() { p.expire(state) })
	var requests []any
	for _, q := range c.questions {
		requests = append(requests, q.key, inputRequest(q.request))
	}
	p.mu.Unlock()
	round.Succeed(wire.Object("resultType", inputRequired, "inputRequests", wire.Object(requests...), "requestState", state))
}

func (p *Parking) expire(state string) {
	p.mu.Lock()
	c := p.parked[state]
	if c == nil {
		p.mu.Unlock()
		return
	}
	p.unpark(state, c)
	ended := c.reply != nil
	p.mu.Unlock()
	c.cancel(errors.New("the client did not answer in time"))
	if ended {
		c.refuseQuestions()
	}
}

func (c *parkable) Reply(m *wire.Message) {
	c.parking.mu.Lock()
	round := c.round
	c.round, c.reply = nil, m
	c.detach()
	// A question that the client has been shown may be that of another of its calls,
	// so the answer is still passed on when the retry brings it.
	awaited := c.parking.parked[c.state] == c
	c.parking.mu.Unlock()
	if !awaited {
		c.refuseQuestions()
	}
	c.cancel(nil)
	if round != nil {
		round.Reply(m)
	}
}

// Close cancels every parked call.
func (p *Parking) Close() {
	p.mu.Lock()
	var states []string
	for state := range p.parked {
		states = append(states, state)
	}
	p.mu.Unlock()
	for _, state := range states {
		p.expire(state)
	}
}
