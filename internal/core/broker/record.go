package broker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/core/catalog"
	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/platform/calls"
	"github.com/wfmcp/wfmcp/internal/platform/events"
	"github.com/wfmcp/wfmcp/internal/platform/redact"
)

// A record follows one call. It publishes the call's events, counts and traces it,
// and adds its record once it has ended.
type record struct {
	relay.Sink
	broker *Broker
	call   *Call
	ctx    context.Context // the call's
	id     string          // empty for a notification
	level  calls.Level
	// asked is the message as it entered the chain.
	asked  *wire.Message
	began  time.Time // zero until the call is sent
	traced func(*wire.Message)
	// capability is that of the call's first event, which the others share.
	capability string

	// arguments are what is kept of the argumentBytes that were sent, or refused.
	arguments     []byte
	argumentBytes int
	edited        bool // by a link

	verdicts []calls.Verdict
	approver string
}

// ID returns the id of the call's record, which its events carry too.
func (c *Call) ID() string { return c.record.id }

// NoteVerdict adds an interceptor's verdict to the call's record. The stage is "request"
// or "result". A link calls it before it passes on the call, or its reply.
func (c *Call) NoteVerdict(interceptor, stage, verdict, reason string) {
	c.record.verdicts = append(c.record.verdicts, calls.Verdict{Interceptor: interceptor, Stage: stage, Verdict: verdict, Reason: reason})
}

// NoteApprover adds to the call's record who has approved it.
func (c *Call) NoteApprover(name string) { c.record.approver = name }

// SetRecordLevel says how much is recorded of calls to sources that have no level of their own.
func (b *Broker) SetRecordLevel(level calls.Level) { b.level.Store(&level) }

func (b *Broker) recordLevel(s *catalog.Source) calls.Level {
	if s != nil && s.Entry != nil && s.Entry.Record != "" {
		return calls.Level(s.Entry.Record)
	}
	return *b.level.Load()
}

// recordCalls is the first link, so that it sees what becomes of every call.
func (b *Broker) recordCalls(next Handler) Handler {
	return func(ctx context.Context, call *Call) {
		call.record = record{Sink: call.Sink, broker: b, call: call, ctx: ctx, level: b.recordLevel(call.Source), asked: call.Message}
		if call.Message.Kind == wire.Request {
			call.record.id = b.ids.Next(call.arrived)
		}
		call.Sink = &call.record
		next(ctx, call)
	}
}

// kinds returns the events of a message that reaches its source. A notification has only the first.
func kinds(m *wire.Message) (started, completed, failed events.Kind) {
	switch {
	case m.Kind == wire.Notification:
		return events.NotificationSent, "", ""
	case m.Method == protocol.CallTool:
		return events.ToolCallStarted, events.ToolCallCompleted, events.ToolCallFailed
	case m.Method == protocol.GetPrompt:
		return events.PromptGetStarted, events.PromptGetCompleted, events.PromptGetFailed
	case m.Method == protocol.ReadResource:
		return events.ResourceReadStarted, events.ResourceReadCompleted, events.ResourceReadFailed
	}
	return events.MethodStarted, events.MethodCompleted, events.MethodFailed
}

// argumentsOf returns a tool's or a prompt's arguments, and any other method's params.
func argumentsOf(m *wire.Message) []byte {
	switch {
	case m.Kind == wire.Notification:
	case m.Method == protocol.CallTool || m.Method == protocol.GetPrompt:
		return m.Arguments()
	case m.Method == protocol.ReadResource:
		return nil
	}
	return m.Params()
}

// quiet is true for the dashboard's reads of the broker's own sources.
func (r *record) quiet() bool {
	return r.call.Client.Watching && r.call.Source != nil && r.call.Source.Kind == catalog.System
}

// keepsPayloads reports whether the call's arguments and result may be kept.
func (r *record) keepsPayloads() bool {
	s := r.call.Source
	if s == nil {
		// It may have been meant for a server that keeps less than the others.
		return r.level.KeepsPayloads() && r.broker.keepsPayloadsOf(r.call.Client, r.name())
	}
	return r.level.KeepsPayloads() && !slices.Contains(s.SecretTools, r.call.Local)
}

// keepsPayloadsOf is for a name that could not be resolved, but may start with a source's.
func (b *Broker) keepsPayloadsOf(client *relay.Client, name string) bool {
	s := b.catalog.For(client).Named(name)
	return b.recordLevel(s).KeepsPayloads() && (s == nil || len(s.SecretTools) == 0)
}

// noteArguments keeps the arguments as they are now, after the links that have seen them.
func (r *record) noteArguments() {
	if !r.keepsPayloads() {
		return
	}
	whole := argumentsOf(r.call.Message)
	r.arguments, r.argumentBytes = redact.Shorten(whole, calls.MaxPayload), len(whole)
	r.edited = r.call.Message != r.asked && !bytes.Equal(whole, argumentsOf(r.asked))
}

// begin notes that the call has passed every link.
func (r *record) begin() {
	call, m := r.call, r.call.Message
	r.began = time.Now()
	if r.quiet() {
		return
	}
	r.noteArguments()
	e := r.event(r.began)
	e.Kind, _, _ = kinds(m)
	e.Input, e.InputBytes = r.arguments, r.argumentBytes
	if e.Kind == events.NotificationSent || e.Kind == events.MethodStarted {
		e.Method = m.Method
	}
	r.broker.events.Publish(e)
	if trace := r.broker.trace; trace != nil && m.Kind == wire.Request {
		call.Message, r.traced = trace(m, call.Source.ID, r.listedName())
	}
}

func (r *record) event(at time.Time) events.Event {
	e := events.Event{Time: at, Call: r.id, Principal: r.call.Client.Principal.Name}
	if s := r.call.Source; s != nil {
		e.Connection = s.ID
	}
	if r.capability == "" && r.call.Local != "" {
		r.capability = e.Connection + "." + r.call.Local
	} else if r.capability == "" && r.call.unresolved != nil {
		r.capability = r.name()
	}
	e.Capability = r.capability
	return e
}

// name returns the source's own name for what was called, or else the caller's.
func (r *record) name() string {
	switch {
	case r.call.Local != "":
		return r.call.Local
	case r.asked.Method == protocol.CallTool || r.asked.Method == protocol.GetPrompt:
		return r.asked.Name()
	case r.asked.Method == protocol.ReadResource:
		return r.asked.URI()
	}
	return ""
}

// listedName returns the target's name only if its source has listed it, since any
// other is the caller's own word.
func (r *record) listedName() string {
	if r.call.Item == nil {
		return ""
	}
	return r.call.Item.Local
}

func (r *record) Reply(m *wire.Message) {
	if r.began.IsZero() && r.call.refusal == "" && m.Failure() == nil {
		r.begin() // a link has answered in the source's place, which is no refusal
	}
	switch {
	case r.quiet():
	case r.began.IsZero():
		r.unsent(m)
	case r.call.Message.Kind == wire.Request:
		r.ended(m)
	}
	if r.traced != nil {
		r.traced(m)
	}
	r.Sink.Reply(m)
}

// unsent records a call that has reached no source.
func (r *record) unsent(reply *wire.Message) {
	r.noteArguments()
	e := r.event(time.Now())
	e.Kind, e.Method, e.Error = events.CallRefused, r.call.Message.Method, cmp.Or(r.call.refusal, failureText(reply))
	e.Input, e.InputBytes, e.Duration = r.arguments, r.argumentBytes, e.Time.Sub(r.call.arrived)
	outcome, counted := calls.Refused, calls.Refused
	// A caller who leaves just as it is refused does not hide the refusal.
	if cause := r.cancellation(); cause != nil && r.call.refusal == "" && strings.Contains(e.Error, cause.Error()) {
		e.Outcome, outcome, counted = calls.Cancelled, calls.Cancelled, calls.Cancelled
	} else if r.call.unreachable {
		outcome = calls.Failed
	}
	r.broker.events.Publish(e)
	r.count(e.Connection, counted, 0)
	r.addUsage(e.Time, outcome, reply)
	r.add(&e, outcome, reply)
}

func (r *record) ended(reply *wire.Message) {
	e := r.event(time.Now())
	_, completed, failed := kinds(r.call.Message)
	e.Kind, e.Outcome, e.Duration = completed, "ok", e.Time.Sub(r.began)
	if completed == events.MethodCompleted {
		e.Method = r.call.Message.Method
	}
	switch kind := reply.ResultType(); {
	case reply.Failure() != nil && r.cancellation() != nil:
		e.Kind, e.Outcome = failed, calls.Cancelled
	case reply.Failure() != nil:
		e.Kind, e.Outcome = failed, ""
	case reply.IsError():
		e.Outcome = calls.ErrorResult
	case kind == "input_required" || kind == "task":
		e.Outcome = kind
	}
	outcome := cmp.Or(e.Outcome, calls.Failed)
	if r.level.KeepsPayloads() {
		e.Meta = reply.Meta()
		if e.Kind == failed || outcome == calls.ErrorResult {
			e.Error = failureText(reply)
		}
	}
	r.broker.events.Publish(e)
	r.count(e.Connection, outcome, e.Duration)
	r.addUsage(e.Time, outcome, reply)
	r.add(&e, outcome, reply)
}

// cancellation returns why the caller has given the call up, by a notice or by closing its
// request, or nil. A timeout, a shutdown and a revoked token have other causes.
func (r *record) cancellation() error {
	cause := context.Cause(r.ctx)
	if _, byNotice := errors.AsType[*relay.Cancellation](cause); byNotice || errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

// failureText returns an error's message, or the text of an error result.
func failureText(reply *wire.Message) string {
	if failure := reply.Failure(); failure != nil {
		return failure.Message
	}
	var text strings.Builder
	for block := range wire.Elements(wire.Get(reply.Result(), "content")) {
		if text.Len() > calls.MaxPayload {
			break
		}
		// With room for escapes, so that a text which is shortened here is also cut by the record.
		if part := wire.String(redact.Shorten(wire.Get(block, "text"), 8*calls.MaxPayload)); part != "" {
			text.WriteString(part + "\n")
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func (r *record) count(connection, outcome string, took time.Duration) {
	if meter := r.broker.meter.Load(); meter != nil {
		(*meter)(connection, r.call.Message.Method, r.listedName(), outcome, took)
	}
}

// add stores the record of a call that has ended with this event.
func (r *record) add(end *events.Event, outcome string, reply *wire.Message) {
	if r.id == "" || r.level == calls.Off || r.broker.calls == nil {
		return
	}
	call, client := r.call, r.call.Client
	// The monotonic clock stops while the machine sleeps, and the other can be set back.
	took := max(end.Time.Sub(call.arrived), end.Time.Round(0).Sub(call.arrived.Round(0)))
	record := calls.Record{
		ID: r.id, Time: call.arrived.Add(took), DurationMS: float64(took.Microseconds()) / 1e3,
		Principal: client.Principal.Name, Rights: RightsOf(client.Principal), Client: client.Name, Address: client.Address,
		Project: r.broker.project, Dir: r.broker.project, Run: client.Run, ReplayOf: client.ReplayOf,
		Method: r.asked.Method, Name: r.name(), Listed: call.Item != nil, Outcome: outcome, Error: end.Error,
		Arguments: r.arguments, ArgumentsCut: r.argumentBytes > len(r.arguments), RequestBytes: r.asked.Len(), ResponseBytes: reply.Len(),
		Edited: r.edited, Verdicts: r.verdicts, Approver: r.approver, Connection: end.Connection,
	}
	if client.Environment != nil {
		record.Project, record.Dir = client.Environment.Workspace, client.Environment.Dir
	}
	if call.Local == "" && call.Source != nil {
		record.Name = withoutSource(record.Name, call.Source.ID)
	}
	record.Original, record.NoReplay = r.original()
	if r.level == calls.Full && r.keepsPayloads() {
		record.Result = redact.Shorten(reply.Result(), calls.MaxPayload)
		record.ResultCut = len(record.Result) < len(reply.Result())
	}
	r.broker.calls.Add(&record)
}

// withoutSource returns what follows a source's id in the name of one of its tools.
// It is for a disabled source, which resolves no names.
func withoutSource(name, id string) string {
	short := strings.TrimSuffix(id, ".default")
	for _, prefix := range []string{id + ".", short + ".", strings.ReplaceAll(short, ".", "_") + "__"} {
		if local, found := strings.CutPrefix(name, prefix); found {
			return local
		}
	}
	return name
}

// original returns the caller's arguments if a link has changed them, or why the call
// cannot be replayed. A replay passes the links again, so it must start from those.
func (r *record) original() (arguments []byte, noReplay string) {
	switch method := r.asked.Method; {
	case method != protocol.CallTool && method != protocol.GetPrompt && method != protocol.ReadResource:
		return nil, calls.NoReplayMethod
	case !r.keepsPayloads():
		return nil, calls.NoReplayOmitted
	case len(argumentsOf(r.asked)) > calls.MaxPayload:
		return nil, calls.NoReplayCut
	case !r.edited:
		return nil, ""
	case argumentsOf(r.asked) == nil:
		return protocol.Empty(), ""
	}
	return argumentsOf(r.asked), ""
}

// RightsOf returns what a record keeps of a principal beside its name.
func RightsOf(p relay.Principal) calls.Rights {
	return calls.Rights{Grant: p.Holder(), Profile: p.Profile, Within: p.Within}
}
