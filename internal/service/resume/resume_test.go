package resume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// An end is one side of a session, played by the test.
type end struct {
	t      *testing.T
	reader *io.PipeReader
	writer *io.PipeWriter
	mu     sync.Mutex
	got    bytes.Buffer
}

func newEnd(t *testing.T) *end {
	e := &end{t: t}
	e.reader, e.writer = io.Pipe()
	return e
}

func (e *end) Read(p []byte) (int, error) { return e.reader.Read(p) }

func (e *end) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.got.Write(p)
}

// say sends a message, given without its version, and lets the session deal with it.
func (e *end) say(members string, args ...any) {
	e.sayRaw(`{"jsonrpc":"2.0",` + fmt.Sprintf(members, args...) + "}\n")
}

func (e *end) sayRaw(text string) {
	_, _ = io.WriteString(e.writer, text)
	synctest.Wait()
}

func (e *end) hangUp() {
	e.writer.Close()
	synctest.Wait()
}

func (e *end) take() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.got.Reset()
	return slices.Collect(strings.Lines(e.got.String()))
}

// expect checks that exactly these lines have come since the last look, by a part of each.
func (e *end) expect(parts ...string) []string {
	e.t.Helper()
	lines := e.take()
	if !slices.EqualFunc(lines, parts, strings.Contains) {
		e.t.Fatalf("got:\n%swant lines with %q", strings.Join(lines, ""), parts)
	}
	return lines
}

// answer gives each of these requests a result.
func (e *end) answer(result string, requests ...string) {
	for _, request := range requests {
		e.say(`"id":%s,"result":%s`, gjson.Get(request, "id").Raw, result)
	}
}

type fakeBroker struct {
	*end
	retiring   chan bool
	inputEnded bool
	stopped    bool
}

func (b *fakeBroker) Parser() wire.Parser   { return wire.Parser{MaxBytes: 1000, MaxDepth: 10} }
func (b *fakeBroker) AwaitRetirement() bool { return <-b.retiring }
func (b *fakeBroker) Stopped() bool         { return b.stopped }

func (b *fakeBroker) Streams() (io.Reader, io.WriteCloser) { return b, brokerInput{b} }

type brokerInput struct{ *fakeBroker }

func (b brokerInput) Close() error {
	b.inputEnded = true
	return nil
}

func (b *fakeBroker) Close() error {
	select {
	case b.retiring <- false:
	default:
	}
	return b.reader.Close()
}

func (b *fakeBroker) retire() {
	b.retiring <- true
	synctest.Wait()
}

type rig struct {
	t      *testing.T
	client *end
	broker *fakeBroker
	// next hands Reconnect a broker, or nil for a failure.
	next chan *fakeBroker
	done chan error
}

func newBroker(t *testing.T) *fakeBroker {
	return &fakeBroker{end: newEnd(t), retiring: make(chan bool, 1)}
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, client: newEnd(t), broker: newBroker(t), next: make(chan *fakeBroker), done: make(chan error, 1)}
		defer r.client.writer.Close()
		reconnect := func(ctx context.Context) (Link, error) {
			select {
			case broker := <-r.next:
				if broker != nil {
					return broker, nil
				}
			case <-ctx.Done():
			}
			return nil, errors.New("a broken config")
		}
		go func() {
			r.done <- Run(t.Context(), r.broker, r.client, r.client, Options{Reconnect: reconnect, Warn: func(string) {}})
		}()
		synctest.Wait()
		test(r)
	})
}

const greeting = `{"protocolVersion":"2025-03-26","capabilities":{"tools":{"listChanged":true}}}`

// succeed sends a request, and answers it.
func (r *rig) succeed(method, params, result string) {
	r.t.Helper()
	r.client.say(`"id":0,"method":%q,"params":%s`, method, params)
	r.broker.answer(result, r.broker.expect(params)...)
	r.client.expect(result)
}

func (r *rig) startBroker() {
	r.broker = newBroker(r.t)
	r.next <- r.broker
	synctest.Wait()
}

// restartLegacy brings a new broker through a handshake with nothing after it.
func (r *rig) restartLegacy() {
	r.t.Helper()
	r.startBroker()
	r.broker.answer(greeting, r.broker.expect(`"initialize"`)...)
	r.broker.expect("notifications/initialized")
	r.client.expect("was restarted", "tools/list_changed")
}

func TestALegacySessionIsSetUpAgainBeforeNewRequests(t *testing.T) {
	withRig(t, func(r *rig) {
		r.succeed("initialize", `{"clientInfo":{"name":"mine"}}`, greeting)
		r.succeed("logging/setLevel", `{"level":"debug"}`, "{}")
		r.succeed("logging/setLevel", `{"level":"error"}`, "{}")
		r.succeed("resources/subscribe", `{"uri":"a:kept"}`, "{}")
		r.succeed("resources/subscribe", `{"uri":"a:dropped"}`, "{}")
		r.succeed("resources/unsubscribe", `{"uri":"a:dropped"}`, "{}")
		r.client.say(`"id":"lost","method":"tools/call"`)
		r.client.say(`"id":"given up","method":"tools/call"`)
		r.client.say(`"method":"notifications/cancelled","params":{"requestId":"given up"}`)
		r.broker.sayRaw(`{"jsonrpc":"2.0","id":"lost","result":{"half`)
		r.broker.hangUp()
		r.client.expect(`"id":"lost","error":{"code":-32603,"message":"` + errBrokerGone.Error())

		r.client.say(`"id":"held","method":"tools/call"`)
		r.client.say(`"id":"withdrawn","method":"tools/call"`)
		r.client.say(`"method":"notifications/cancelled","params":{"requestId":"withdrawn"}`)
		r.startBroker()
		r.broker.answer(greeting, r.broker.expect(`"name":"mine"`)...)
		r.broker.answer("{}", r.broker.expect("notifications/initialized", `"level":"error"`, "a:kept")[1:]...)
		r.broker.expect(`"held"`)
		r.client.expect(`updated","params":{"uri":"a:kept"}`, "tools/list_changed")
	})
}

func TestAllThatWasHeldIsSentAfterTheEndOfInput(t *testing.T) {
	withRig(t, func(r *rig) {
		r.broker.hangUp()
		r.client.say(`"id":1,"method":"initialize"`)
		r.client.say(`"id":2,"method":"tools/call"`)
		r.client.hangUp()
		r.startBroker()
		r.broker.expect("initialize", "tools/call")
		if !r.broker.inputEnded {
			t.Error("the broker's input is still open")
		}
	})
}

func TestASlowSubscriptionHoldsRequestsOnlyForAWhile(t *testing.T) {
	withRig(t, func(r *rig) {
		r.succeed("initialize", "{}", greeting)
		for i := range 2 * repeatWindow {
			r.succeed("resources/subscribe", fmt.Sprintf(`{"uri":"a:%d"}`, i), "{}")
		}
		r.broker.hangUp()
		r.startBroker()
		r.client.say(`"id":"held","method":"tools/call"`)
		r.broker.answer(greeting, r.broker.expect("initialize")...)
		first := r.broker.take()[1:]
		time.Sleep(restoreTime)
		synctest.Wait()
		r.broker.expect(`"held"`)
		r.broker.answer("{}", first...)
		if rest := r.broker.take(); len(first) != repeatWindow || len(rest) != repeatWindow {
			t.Errorf("%d subscriptions, and then %d", len(first), len(rest))
		}
	})
}

func TestALateAnswerDoesNotReachTheNextBroker(t *testing.T) {
	withRig(t, func(r *rig) {
		r.succeed("initialize", "{}", greeting)
		r.broker.say(`"id":1,"method":"elicitation/create"`)
		r.broker.hangUp()
		r.client.expect(`"id":1,`, `cancelled","params":{"requestId":1,`)
		r.restartLegacy()

		r.broker.say(`"id":1,"method":"elicitation/create"`)
		r.broker.say(`"id":2,"method":"roots/list"`)
		r.broker.say(`"method":"notifications/cancelled","params":{"requestId":2}`)
		r.client.expect(`"id":2,`, `"id":3,`, `"requestId":3`)
		r.client.sayRaw(`[{"jsonrpc":"2.0","id":1,"result":"late"},{"jsonrpc":"2.0","id":2,"result":"meant"}]` + "\n")
		r.broker.expect(`[{"jsonrpc":"2.0","id":1,"result":"meant"}]`)
	})
}

func TestALostBatchIsAnsweredAsOne(t *testing.T) {
	withRig(t, func(r *rig) {
		r.succeed("initialize", "{}", greeting)
		r.client.sayRaw(`[{"jsonrpc":"2.0","id":1,"method":"a"},{"jsonrpc":"2.0","method":"b"},{"jsonrpc":"2.0","id":2,"method":"c"}]` + "\n")
		r.client.hangUp()
		r.broker.hangUp()
		if got := gjson.Get(r.client.expect("may have run")[0], "#.id").Raw; got != "[1,2]" || <-r.done == nil {
			t.Errorf("errors for %s, or none from Run", got)
		}
	})
}

func TestAnUnansweredHandshakeIsRepeatedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.client.say(`"id":7,"method":"initialize"`)
		r.broker.hangUp()
		r.startBroker()
		r.client.expect()
		r.broker.expect(`"id":7`)
		r.broker.hangUp()
		r.client.expect(`"id":7,"error"`)
	})
}

func TestAListenAndACallThatWaitsForInputOutlastARetirement(t *testing.T) {
	const (
		meta        = `"_meta":{"io.modelcontextprotocol/subscriptionId":"l"}`
		acknowledge = `"method":"notifications/subscriptions/acknowledged","params":{"notifications":` +
			`{"promptsListChanged":true,"resourceSubscriptions":["a:b"]},` + meta + `}`
	)
	withRig(t, func(r *rig) {
		r.client.say(`"id":"l","method":"subscriptions/listen"`)
		r.broker.say(acknowledge)
		r.client.say(`"id":1,"method":"tools/call"`)
		r.broker.retire()
		r.broker.say(`"id":1,"result":{"resultType":"input_required","requestState":"s"}`)
		r.client.say(`"id":2,"method":"tools/call","params":{"requestState":"s"}`)
		r.broker.expect(`"l"`, `"id":1`, `"id":2`)
		r.broker.say(`"id":2,"result":{}`)
		r.client.say(`"id":3,"method":"tools/call"`)
		r.broker.expect()
		if !r.broker.inputEnded {
			t.Fatal("the client has not left")
		}
		r.broker.say(`"id":"l","result":{}`)
		r.broker.hangUp()
		r.client.expect("acknowledged", `"id":1`, `"id":2`)

		r.startBroker()
		r.broker.expect(`"id":"l"`)
		r.broker.say(acknowledge)
		r.broker.expect(`"id":3`)
		r.client.expect(`prompts/list_changed","params":{`+meta, `"uri":"a:b",`+meta)
	})
}

func TestRequestsAreRefusedWhileNoBrokerStarts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.succeed("initialize", "{}", greeting)
		r.broker.hangUp()
		r.client.say(`"id":1,"method":"tools/call"`)
		r.client.say(`"id":2,"method":"ping"`)
		r.next <- nil
		synctest.Wait()
		r.client.expect("has not run this request: a broken config", `"id":2,"result"`)
		r.restartLegacy()
	})
}

func TestMessagesPastTheBrokersLimitsFailAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		long := strings.Repeat("x", 2000)
		r.client.say(`"id":1,"method":"tools/call","params":{"a":%q}`, long)
		r.client.expect(`"id":1,"error"`)
		r.broker.say(`"id":1,"method":"roots/list"`)
		r.client.say(`"id":1,"result":%q`, long)
		r.client.sayRaw("not JSON\n")
		r.broker.expect("max_message_size", "not JSON")
	})
}

// FuzzSession checks that, whatever a client and a broker say before that one dies,
// the client gets whole messages and the next broker gets no call.
func FuzzSession(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"tools/call"}`, `{"jsonrpc":"2.0","id":1,"method":"roots/list"}`+"\n"+`{"jsonrpc`)
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"initialize"}`, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	f.Add(`{"id":8`+strings.Repeat("x", 2000)+`}`, "")
	f.Fuzz(func(t *testing.T, fromClient, fromBroker string) {
		withRig(t, func(r *rig) {
			r.client.sayRaw(fromClient + "\n")
			r.broker.sayRaw(fromBroker)
			r.broker.hangUp()
			r.startBroker()
			for _, line := range r.broker.take() {
				if wire.Trusted([]byte(line)).Method == "tools/call" {
					t.Errorf("sent again: %s", line)
				}
			}
			for _, line := range r.client.take() {
				if m := wire.Trusted([]byte(line)); m.Kind == wire.Invalid && m.Err.Code == wire.ParseError {
					t.Errorf("the client got %s", line)
				}
			}
		})
	})
}

func TestAfterAStopOnlyARequestStartsTheNextBroker(t *testing.T) {
	withRig(t, func(r *rig) {
		r.succeed("initialize", "{}", greeting)
		r.broker.stopped = true
		r.broker.retire()
		r.broker.writer.Close()
		r.client.say(`"id":1,"method":"ping"`)
		r.client.expect(`"id":1,"result":{}`)
		time.Sleep(time.Hour)
		select {
		case r.next <- nil:
			t.Fatal("the client has asked for a broker")
		default:
		}
		r.client.say(`"id":2,"method":"tools/list"`)
		r.startBroker()
		r.broker.answer(greeting, r.broker.expect(`"initialize"`)...)
		r.broker.expect("notifications/initialized", "tools/list")
	})
}
