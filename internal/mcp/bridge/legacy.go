// Package bridge lets a client and a server of different revisions work
// together. Each function wraps one call, and touches only what the other side
// would refuse.
package bridge

import (
	"context"
	"strconv"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/relay"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
)

// toLegacy makes a modern client's call on a legacy server. The server's own
// requests go to the call's sink, where Parking turns them into rounds.
func toLegacy(ctx context.Context, call *relay.Call, serverInfo []byte, next relay.Handler) {
	request := protocol.WithoutMeta(call.Message,
		protocol.MetaVersion, protocol.MetaCapabilities, protocol.MetaClientInfo, protocol.MetaLogLevel)
	if protocol.Interactive(request.Method) {
		// Parking has taken every retry that it knows.
		if request.OtherParam("requestState") != nil {
			call.Fail(errBadState())
			return
		}
		responses := request.OtherParam("inputResponses")
		if declined(responses) {
			call.Fail(wire.Errorf(wire.InvalidRequest, "the server needs a step in the browser, which was declined"))
			return
		}
		if responses != nil {
			request = request.Without("params", "inputResponses")
		}
	}
	finish := func(reply *wire.Message) { call.Reply(modernReply(call, reply, serverInfo)) }
	if call.Tool.NeedsTask {
		runTask(ctx, call.With(request).OnReply(finish), next)
		return
	}
	next.Handle(ctx, call.With(request).OnReply(finish))
}

// urlKey starts the keys of URL elicitations that a legacy server sent as an error.
const urlKey = "wfmcp.url."

func declined(responses []byte) bool {
	first := wire.Get(responses, urlKey+"1")
	return first != nil && wire.String(wire.Get(first, "action")) != "accept"
}

func modernReply(call *relay.Call, reply *wire.Message, serverInfo []byte) *wire.Message {
	failure := reply.Failure()
	switch {
	case failure == nil:
		return protocol.Finish(reply, call.Message.Method, serverInfo)
	case failure.Code == protocol.ResourceNotFound:
		return withCode(reply, wire.InvalidParams)
	case failure.Code != protocol.URLElicitation:
		return reply
	}
	var requests []any
	for params := range wire.Elements(wire.Get(failure.Data, "elicitations")) {
		requests = append(requests, urlKey+strconv.Itoa(len(requests)/2+1),
			inputRequest(wire.NewRequest(protocol.Elicit, params)))
	}
	if len(requests) == 0 || !protocol.Interactive(call.Message.Method) {
		return withCode(reply, wire.InternalError)
	}
	if !call.Client.Declares("elicitation", "url") {
		return withCode(reply, protocol.MissingCapability).
			With([]byte(`{"requiredCapabilities":{"elicitation":{"url":{}}}}`), "error", "data")
	}
	return wire.NewResult(nil, wire.Object("resultType", inputRequired, "inputRequests", wire.Object(requests...)))
}

func withCode(reply *wire.Message, code int) *wire.Message {
	return reply.With([]byte(strconv.Itoa(code)), "error", "code")
}

// inputRequest returns a legacy server's request as a member of inputRequests.
func inputRequest(request *wire.Message) []byte {
	request = protocol.WithoutMeta(request, protocol.MetaRelatedTask, "progressToken").Without("params", "elicitationId")
	return wire.Object("method", request.Method, "params", request.Params())
}

// runTask calls a tool that runs only as a legacy task, and waits for its result.
func runTask(ctx context.Context, call *relay.Call, next relay.Handler) {
	call = call.Edit(func(m *wire.Message) *wire.Message {
		if m.Method == protocol.TaskStatus {
			return nil
		}
		return protocol.WithoutMeta(m, protocol.MetaRelatedTask)
	})
	next.Handle(ctx, call.With(call.Message.With(protocol.Empty(), "params", "task")).OnReply(func(created *wire.Message) {
		id := wire.Get(created.Result(), "task", "taskId")
		if id == nil {
			call.Reply(created)
			return
		}
		task := wire.Object("taskId", id)
		next.Handle(ctx, call.With(wire.NewRequest(protocol.TaskResult, task)).OnReply(func(result *wire.Message) {
			if ctx.Err() == nil {
				call.Reply(result)
				return
			}
			cancel := call.With(wire.NewRequest(protocol.CancelTask, task))
			next.Handle(context.WithoutCancel(ctx), cancel.OnReply(func(*wire.Message) { call.Reply(result) }))
		}))
	}))
}
