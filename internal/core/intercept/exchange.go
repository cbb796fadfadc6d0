package intercept

import (
	"context"
	"strings"

	"github.com/wfmcp/wfmcp/internal/core/broker"
	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/config"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/plugin/interceptor"
)

// maxInlineBytes is the largest message that is searched on the goroutine that
// brought it, which others wait for.
const maxInlineBytes = 64 << 10

// An exchange takes one call through its interceptors, and is the sink for its reply.
// It runs on the caller's goroutine for as long as nothing has to wait, and from
// there on has one of its own.
type exchange struct {
	relay.Sink // toward the client
	service    *Service
	ctx        context.Context
	call       *broker.Call // nil for a task's update, which has no record
	source     *catalog.Source
	next       broker.Handler
	entries    []interceptor.Entry

	caller caller
	view   interceptor.Call
	// depth counts the entries that have passed the request and not yet seen the response.
	depth int
	// answered is true once an interceptor has given the result in the server's place.
	answered bool
}

func (x *exchange) begin() {
	call := x.call
	x.caller = x.service.clients.of(call.Client)
	x.view = interceptor.Call{Phase: interceptor.Request, Connection: call.Source.ID, Client: call.Client, Caller: &x.caller}
	x.show(call.Message)
	if len(x.entries) == 0 || call.Message.Method == protocol.Listen {
		x.next(x.ctx, call)
		return
	}
	switch err := checkNames(call.Message); {
	case err != nil:
		call.Fail(err)
	case call.Message.Len() > maxInlineBytes:
		go x.checkRequest(true)
	default:
		x.checkRequest(false)
	}
}

// show makes a request the one that interceptors see.
func (x *exchange) show(request *wire.Message) {
	x.view.Request, x.view.Method, x.view.Name, x.view.Definition = request, request.Method, interceptor.NameOf(request), nil
	if item := x.call.Item; item != nil {
		x.view.Definition = item.Raw
	}
}

// checkNames refuses a request in which a server could read another name than an interceptor.
func checkNames(m *wire.Message) error {
	if (m.Method == protocol.CallTool || m.Method == protocol.GetPrompt) && m.Name() == "" {
		return wire.Errorf(wire.InvalidParams, "%s needs a name", m.Method)
	}
	return m.CheckNames()
}

func (x *exchange) checkRequest(mayWait bool) {
	for ; x.depth < len(x.entries); x.depth++ {
		entry := &x.entries[x.depth]
		verdict, decided := x.decide(entry, &x.view, mayWait)
		if !decided {
			go x.checkRequest(true)
			return
		}
		if !x.obey(entry, verdict) {
			return
		}
	}
	if x.view.Request == x.call.Message {
		x.next(x.ctx, x.call)
		return
	}
	if err := checkNames(x.view.Request); err != nil {
		x.call.Fail(err)
		return
	}
	x.call.Change(x.ctx, x.view.Request, func(context.Context, *broker.Call) { go x.recheck() })
}

// recheck shows every interceptor the request as it will be sent, so that no change
// gets past one that came earlier.
func (x *exchange) recheck() {
	x.view.Phase = interceptor.Recheck
	x.show(x.call.Message)
	for i := range x.entries {
		verdict, _ := x.decide(&x.entries[i], &x.view, true)
		if !x.obey(&x.entries[i], verdict) {
			return
		}
	}
	x.next(x.ctx, x.call)
}

// obey applies a verdict on the request, and reports whether the call goes on.
func (x *exchange) obey(entry *interceptor.Entry, verdict interceptor.Verdict) bool {
	switch verdict.Action {
	case interceptor.Pass:
		return true
	case interceptor.Ask:
		x.call.RequireApproval(config.ApprovalCaller, entry.Name+": "+verdict.Reason)
		return true
	case interceptor.Answer:
		x.answered = true
		x.call.Reply(answer(&x.view, verdict.Result))
	default:
		x.call.Refuse(explain(entry, &x.view, verdict))
	}
	return false
}

// Reply takes the call's reply, wherever in the rest of the chain it comes from.
func (x *exchange) Reply(m *wire.Message) {
	if x.view.Request.Kind == wire.Notification || x.view.Method == protocol.Listen {
		x.Sink.Reply(m)
		return
	}
	if x.depth > 0 && x.ctx.Err() != nil { // nobody reads it, so it is not worth an instance
		x.Sink.Reply(wire.NewError(nil, context.Cause(x.ctx)))
		return
	}
	x.view.Phase, x.view.Response = interceptor.Response, m
	isResult := m.Result() != nil && (x.answered || x.call.Sent()) && x.call.Source.Entry != nil
	// It is stored before the client has it, since the next call may come to another process.
	mustSave := isResult && x.caller.noteResult(x.view.Connection)
	concernsTask := x.depth > 0 && mayConcernTask(x.view.Request, m)
	if !mustSave && !concernsTask && (x.depth == 0 || m.Len() <= maxInlineBytes) {
		x.checkResponse(false)
		return
	}
	go func() {
		if mustSave {
			x.caller.save(x.view.Connection)
		}
		if concernsTask {
			x.followTask()
		}
		x.checkResponse(true)
	}()
}

func (x *exchange) checkResponse(mayWait bool) {
	for ; x.depth > 0; x.depth-- {
		if !x.showResponse(&x.entries[x.depth-1], &x.view, mayWait) {
			go x.checkResponse(true)
			return
		}
	}
	x.Sink.Reply(x.view.Response)
}

// showResponse applies one interceptor's verdict to a response. Unless it may wait,
// it reports false where it would have to.
func (x *exchange) showResponse(entry *interceptor.Entry, view *interceptor.Call, mayWait bool) bool {
	verdict, decided := x.decide(entry, view, mayWait)
	switch {
	case !decided || verdict.Action == interceptor.Pass:
	case verdict.Action == interceptor.Answer:
		view.Response = answer(view, verdict.Result)
	default:
		view.Response = broker.Refusal(view.Client, view.Request, explain(entry, view, verdict))
	}
	return decided
}

// decide asks one interceptor, and records what it says. It drops the edits and the
// verdict of one that only audits.
func (x *exchange) decide(entry *interceptor.Entry, view *interceptor.Call, mayWait bool) (interceptor.Verdict, bool) {
	verdict, decided := entry.Decide(x.ctx, view, mayWait)
	if !decided {
		return verdict, false
	}
	goesOn := verdict.Action == interceptor.Pass || verdict.Action == interceptor.Ask
	changed := goesOn && view.Phase != interceptor.Recheck && view.Edited()
	x.record(entry, view, verdict, changed)
	if entry.Audit || !changed {
		view.DropEdits()
	} else if view.Phase == interceptor.Request {
		view.Name = interceptor.NameOf(view.Request)
	}
	if entry.Audit {
		verdict = interceptor.Verdict{Action: interceptor.Pass}
	}
	return verdict, true
}

func (x *exchange) record(entry *interceptor.Entry, view *interceptor.Call, verdict interceptor.Verdict, changed bool) {
	word, stage := verdict.Action.String(), "request"
	if view.Phase == interceptor.Response {
		stage = "result"
	}
	isPlainPass := verdict.Action == interceptor.Pass && !changed
	if verdict.Action == interceptor.Pass && changed {
		word = "change"
	}
	if entry.Audit && !isPlainPass {
		word = "would_" + word
	}
	reason, _, _ := strings.Cut(verdict.Reason, "\n")
	if x.call != nil && (!isPlainPass || view.Phase == interceptor.Request) {
		x.call.NoteVerdict(entry.Name, stage, word, reason)
	}
	if isPlainPass {
		return
	}
	if verdict.Action == interceptor.Fail && x.ctx.Err() == nil {
		x.service.Log.Error("an interceptor has failed", "interceptor", entry.Name, "connection", x.source.Key(), "error", verdict.Reason)
	}
	e := events.Event{
		Kind: events.CallIntercepted, Connection: view.Connection, Principal: view.Client.Principal.Name, Method: view.Method,
		Details: map[string]any{"interceptor": entry.Name, "stage": stage, "verdict": word},
	}
	if x.call != nil {
		e.Call = x.call.ID()
	}
	if reason != "" {
		e.Details["reason"] = reason
	}
	if view.Name != "" {
		e.Capability = view.Connection + "." + view.Name
	}
	x.service.Events.Publish(e)
}

// explain words a refusal or a failure for the model. A guest's stack is only for the log.
func explain(entry *interceptor.Entry, view *interceptor.Call, verdict interceptor.Verdict) string {
	outcome := "The call was refused"
	if view.Phase == interceptor.Response {
		outcome = "The call's result was withheld"
	}
	if verdict.Action == interceptor.Fail {
		cause, _, _ := strings.Cut(verdict.Reason, "\n")
		return outcome + ", because the interceptor " + entry.Name + " failed: " + cause
	}
	return outcome + " by the interceptor " + entry.Name + ": " + verdict.Reason
}

// answer makes a reply of an interceptor's result, in the client's era.
func answer(view *interceptor.Call, result []byte) *wire.Message {
	reply := wire.NewResult(nil, result)
	if view.Client.Modern() {
		return protocol.Finish(reply, view.Method, nil)
	}
	return reply
}
