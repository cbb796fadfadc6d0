//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// A kind of client.
type kind struct{ way, era string }

func kinds() []kind {
	return []kind{{viaStdio, legacy}, {viaStdio, modern}, {viaConnect, legacy}, {viaConnect, modern}, {viaHTTP, legacy}, {viaHTTP, modern}, {viaSSE, legacy}}
}

// A client checks all that it is sent, and unlike mcptest's keeps none of it.
type client struct {
	kind
	soak        *soak
	serial      int64
	direct      *connection // nil on the merged route
	interactive bool
	link        link
	// restarts is the soak's count when it connected, and kills the count that it is known to have come through.
	restarts int64
	kills    atomic.Int64

	ctx     context.Context
	cut     context.CancelFunc
	leaving atomic.Bool
	running sync.WaitGroup
	reading sync.RWMutex // locked while it reads nothing

	// Every client counts ids from 1 and uses them again, also as progress tokens,
	// so that equal ones overlap all the time.
	mu      sync.Mutex
	pending map[int64]*call
	free    []int64
	lastID  int64
}

func (c *client) String() string {
	route := "merged"
	if c.direct != nil {
		route = "direct"
	}
	return fmt.Sprintf("client %d (%s, %s, %s, interactive %v)", c.serial, c.way, c.era, route, c.interactive)
}

var (
	errHanging   = errors.New("nothing came")
	errNoReply   = errors.New("the response ended without a reply")
	errCancelled = errors.New("the client cancelled the call")
	errVanished  = errors.New("the client has vanished")
)

// connect returns nil if the broker refuses the client, which only a direct route
// to an unhealthy connection may, or a broker that is being replaced.
func (s *soak) connect(k kind, direct *connection, interactive bool) *client {
	c := &client{kind: k, soak: s, serial: s.clients.Add(1), direct: direct, interactive: interactive, pending: map[int64]*call{}}
	c.ctx, c.cut = context.WithCancel(context.Background())
	c.restarts = s.restarts.Load() &^ 1
	c.kills.Store(s.kills.Load() &^ 1)
	s.count("clients, " + k.way)
	err := c.greet()
	if err == nil {
		return c
	}
	if (direct == nil || direct.healthy()) && !c.interrupted(c.request()) || errors.Is(err, errHanging) {
		s.violation("greeting failed", "%v: %v", c, err)
	}
	c.vanish()
	return nil
}

// request returns the call for what is not a use of a tool.
func (c *client) request() *call { return &call{kills: c.kills.Load()} }

func (c *client) capabilities() string {
	if c.interactive {
		return `{"elicitation":{"form":{}}}`
	}
	return "{}"
}

func (c *client) greet() (err error) {
	switch c.way {
	case viaStdio:
		c.link, err = dialPipes(c)
	case viaConnect:
		c.link, err = dialConnect(c)
	default:
		c.link, err = dialHTTP(c)
	}
	if err != nil || c.era == modern {
		return err
	}
	reply, err := c.exchange(new(call), "initialize",
		`"protocolVersion":"`+legacy+`","capabilities":`+c.capabilities()+`,"clientInfo":{"name":"soak","version":"1"}`)
	if err != nil {
		return err
	} else if !gjson.Get(reply, "result").Exists() {
		return errors.New(reply)
	}
	c.tell(`"method":"notifications/initialized"`)
	if c.way == viaHTTP {
		return c.link.(*httpLink).listen(c.receive)
	}
	return nil
}

// close leaves in good order.
func (c *client) close() {
	c.leaving.Store(true)
	if l, ok := c.link.(*httpLink); ok && l.session != "" {
		if response, err := l.do(c.ctx, http.MethodDelete, ""); err == nil {
			response.Body.Close()
		}
	}
	if l, ok := c.link.(*connectLink); ok {
		l.leave(c)
	}
	c.vanish()
}

// vanish drops every connection without a word.
func (c *client) vanish() {
	c.leaving.Store(true)
	c.mu.Lock()
	c.cut()
	c.mu.Unlock()
	c.running.Wait()
	if l, ok := c.link.(*httpLink); ok {
		l.transport.CloseIdleConnections()
	}
}

// react runs what a message calls for, unless it has come after the client vanished.
func (c *client) react(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.running.Go(work)
	}
}

// tell sends what gets no reply. If it is lost, some call hangs.
func (c *client) tell(members string) { _, _ = c.link.send(c.ctx, `{"jsonrpc":"2.0",`+members+`}`) }

func (c *client) register(k *call) (id int64, replies chan string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.free) - 1; last >= 0 {
		id, c.free = c.free[last], c.free[:last]
	} else {
		c.lastID++
		id = c.lastID
	}
	c.pending[id], k.replies = k, make(chan string, 1)
	return id, k.replies
}

// exchange sends one request and waits for its reply.
func (c *client) exchange(k *call, method, params string) (reply string, err error) {
	id, replies := c.register(k)
	meta := `"progressToken":` + strconv.FormatInt(id, 10)
	if c.era == modern {
		meta += `,"` + metaPrefix + `protocolVersion":"` + modern + `","` + metaPrefix + `logLevel":"error","` +
			metaPrefix + `clientCapabilities":` + c.capabilities()
	}
	if c.kind == (kind{viaHTTP, modern}) {
		// Where it cannot tell such calls apart, the broker holds a server's question for 30 s, and else for 3.
		meta += fmt.Sprintf(`,"%sclientInfo":{"name":"soak","version":"%d"}`, metaPrefix, k.n)
	}
	if params != "" {
		params += ","
	}
	raw := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"%s","params":{%s"_meta":{%s}}}`, id, method, params, meta)
	// Only where it must: net/http can fail another request when it aborts one
	// whose response has no body.
	ctx := c.ctx
	if c.kind == (kind{viaHTTP, modern}) {
		var abort context.CancelFunc
		ctx, abort = context.WithCancel(ctx)
		defer abort()
	}
	sent := make(chan error, 1)
	go func() {
		direct, err := c.link.send(ctx, raw)
		if err == nil && direct != "" {
			replies <- direct
		} else if err == nil && c.way == viaHTTP {
			err = errNoReply
		}
		sent <- err
	}()
	timer := time.NewTimer(c.soak.timeout)
	defer timer.Stop()
	if method == "subscriptions/listen" {
		timer.Stop()
	}
	for err == nil && reply == "" {
		select {
		case reply = <-replies:
		case err = <-sent:
		case <-k.cancel:
			if c.kind != (kind{viaHTTP, modern}) { // where closing the stream says it
				c.tell(fmt.Sprintf(`"method":"notifications/cancelled","params":{"requestId":%d}`, id))
			}
			err = errCancelled
			if c.kind == (kind{viaHTTP, legacy}) {
				err = c.awaitEnd(sent, timer.C)
			}
		case <-ctx.Done():
			select {
			case reply = <-replies: // it came just before the end of its stream
			default:
				err = errVanished
			}
		case <-timer.C:
			err = errHanging
		}
	}
	if err != nil {
		if c.ctx.Err() != nil {
			err = errVanished
		}
		return "", err // the id stays taken, since one reply may be on its way
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, id)
	if got := gjson.Get(reply, "id"); got.Int() != id && got.Type != gjson.Null {
		c.soak.violation("crossed", "%v: the reply to request %d is %.200s", c, id, reply)
	}
	if gjson.Get(reply, "result").Exists() { // after an error, progress may still come
		c.free = append(c.free, id)
	}
	return reply, nil
}

// awaitEnd reads a cancelled call's stream to its end, since another call's
// question may be on it.
func (c *client) awaitEnd(sent <-chan error, timeout <-chan time.Time) error {
	select {
	case err := <-sent:
		return errors.Join(errCancelled, err)
	case <-timeout:
		return errHanging
	}
}

func (c *client) receive(raw string) {
	m := gjson.Parse(raw)
	switch method := m.Get("method").Str; method {
	case "":
		c.mu.Lock()
		id := m.Get("id").Int()
		k := c.pending[id]
		delete(c.pending, id)
		if k == nil || c.way == viaHTTP {
			c.soak.violation("duplicated", "%v: a reply to no open request: %.200s", c, raw)
		} else {
			k.replies <- raw
		}
		c.mu.Unlock()
	case "elicitation/create":
		if answer := c.answer(m); answer != "" {
			c.react(func() { c.tell(`"id":` + m.Get("id").Raw + `,"result":` + answer) })
		}
	case "notifications/progress":
		if message := m.Get("params.message").Str; strings.HasPrefix(message, approvalProgress) {
			if _, id, forOperator := strings.Cut(message, approvalCommand); forOperator {
				c.react(func() { c.callOperator(id) })
			}
			return
		}
		n := c.own(m)
		c.mu.Lock()
		k := c.pending[m.Get("params.progressToken").Int()]
		c.mu.Unlock()
		if k != nil && k.n != n {
			c.soak.violation("crossed", "%v: the progress of call %d went to call %d", c, n, k.n)
		} else if k != nil && k.progress.Add(1) == 1 && k.cancel != nil && k.do == doHold {
			close(k.cancel)
		}
	case "notifications/message", "notifications/unheard_of":
		if m.Get("params.logger").Str != "wfmcp" { // the broker's word that a session has ended
			c.own(m)
		}
	}
}

// own checks that a message was caused by a call of this client's, and returns
// that call's number.
func (c *client) own(m gjson.Result) int64 {
	client, call, _ := strings.Cut(m.Get("params.message").Str, " ")
	if client != strconv.FormatInt(c.serial, 10) {
		c.soak.violation("crossed", "%v was sent another's message: %.200s", c, m.Raw)
	}
	n, _ := strconv.ParseInt(call, 10, 64) // zero is no call's
	return n
}

// answer returns "" for a question that is to get none.
func (c *client) answer(question gjson.Result) string {
	if message := question.Get("params.message").Str; strings.HasPrefix(message, approvalQuestion) {
		return c.answerApproval(message)
	}
	c.own(question)
	c.soak.count("questions answered")
	return `{"action":"accept","content":{"subject":` + question.Get("params.message").Raw + `}}`
}
