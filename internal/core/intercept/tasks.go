package intercept

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/wfmcp/wfmcp/internal/mcp/protocol"
	"github.com/wfmcp/wfmcp/internal/mcp/wire"
	"github.com/wfmcp/wfmcp/internal/plugin/interceptor"
)

// A task's result comes in the reply to a later request, or in a notification.
// Interceptors see it as the response to the call that made the task.

const (
	getTask = "tasks/get"

	// The latest maxTasks calls are remembered, and their arguments if they are small.
	maxTasks            = 4096
	maxTaskRequestBytes = 8 << 10
	maxTaskIDBytes      = 1 << 10
)

type taskKey struct{ principal, connection, id string }

// tasks holds the calls that have made tasks. The zero value is empty.
type tasks struct {
	mu       sync.Mutex
	requests map[taskKey]*wire.Message
	order    []taskKey // oldest first
}

func (t *tasks) add(key taskKey, request *wire.Message) {
	if request.Len() > maxTaskRequestBytes {
		request = wire.NewRequest(request.Method, wire.Object("name", request.Name()))
	}
	if request.Len() > maxTaskRequestBytes || len(key.id) > maxTaskIDBytes {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.requests == nil {
		t.requests = map[taskKey]*wire.Message{}
	}
	if t.requests[key] == nil {
		t.order = append(t.order, key)
	}
	t.requests[key] = request.Without("params", "task")
	if len(t.order) > maxTasks {
		delete(t.requests, t.order[0])
		t.order = t.order[1:]
	}
}

// request returns the call that made a task. For one that is forgotten it is a tool call with no name.
func (t *tasks) request(key taskKey) *wire.Message {
	t.mu.Lock()
	defer t.mu.Unlock()
	if request := t.requests[key]; request != nil {
		return request
	}
	return wire.NewRequest(protocol.CallTool, protocol.Empty())
}

func mayConcernTask(request, reply *wire.Message) bool {
	return strings.HasPrefix(request.Method, "tasks/") || reply.ResultType() == "task" || protocol.AsksForTask(request)
}

func (x *exchange) taskKey(id []byte) taskKey {
	return taskKey{x.view.Client.Principal.Name, x.view.Connection, wire.String(id)}
}

// viewOf returns a response to another request as interceptors see it.
func (x *exchange) viewOf(request, response *wire.Message) interceptor.Call {
	return interceptor.Call{
		Phase: interceptor.Response, Method: request.Method, Name: interceptor.NameOf(request),
		Connection: x.view.Connection, Client: x.view.Client, Caller: &x.caller, Request: request, Response: response,
	}
}

// screen shows a response to every interceptor, waiting if need be, and returns what is left of it.
func (x *exchange) screen(request, response *wire.Message) *wire.Message {
	view := x.viewOf(request, response)
	for i := range slices.Backward(x.entries) {
		x.showResponse(&x.entries[i], &view, true)
	}
	return view.Response
}

// followTask notes a new task, or brings out the result of one.
func (x *exchange) followTask() {
	request, reply, tasks := x.view.Request, x.view.Response, &x.service.tasks
	switch result := reply.Result(); {
	case request.Method == protocol.TaskResult:
		x.view = x.viewOf(tasks.request(x.taskKey(wire.Get(request.Params(), "taskId"))), reply)
	case strings.HasPrefix(request.Method, "tasks/"):
		if hasOutcome(result) {
			x.view.Response = wire.NewResult(reply.ID(), x.screenOutcome(result))
		}
	case reply.ResultType() == "task":
		tasks.add(x.taskKey(wire.Get(result, "taskId")), request)
	case wire.Get(result, "task", "taskId") != nil:
		tasks.add(x.taskKey(wire.Get(result, "task", "taskId")), request)
	}
}

// hasOutcome reports whether a modern task holds its call's result or error.
func hasOutcome(task []byte) bool {
	return wire.IsObject(wire.Get(task, "result")) || wire.IsObject(wire.Get(task, "error"))
}

// screenOutcome returns a modern task with its result or error as the interceptors leave it.
func (x *exchange) screenOutcome(task []byte) []byte {
	outcome := wire.Trusted(wire.Object("jsonrpc", "2.0", "id", 0, "result", wire.Get(task, "result")))
	if !wire.IsObject(outcome.Result()) {
		outcome = wire.Trusted(wire.Object("jsonrpc", "2.0", "id", 0, "error", wire.Get(task, "error")))
	}
	screened := x.screen(x.service.tasks.request(x.taskKey(wire.Get(task, "taskId"))), outcome)
	if screened == outcome {
		return task
	}
	task = wire.Delete(wire.Delete(task, "result"), "error")
	if screened.Failure() != nil {
		return wire.Set(wire.Set(task, wire.Quote("failed"), "status"), screened.Get("error"), "error")
	}
	if outcome.Failure() != nil {
		task = wire.Set(task, wire.Quote("completed"), "status")
	}
	return wire.Set(task, screened.Result(), "result")
}

// Notify treats the end of a task as the answer to tasks/get that it stands for.
func (x *exchange) Notify(m *wire.Message) {
	if m.Method != protocol.TaskChanged || !hasOutcome(m.Params()) {
		x.Sink.Notify(m)
		return
	}
	connection, client := x.view.Connection, x.view.Client
	// The call's own view may be in use, so this has an exchange of its own.
	update := &exchange{service: x.service, ctx: context.WithoutCancel(x.ctx), source: x.source, entries: x.entries, caller: x.service.clients.of(client)}
	update.view = interceptor.Call{Connection: connection, Client: client}
	go func() {
		if update.caller.noteResult(connection) {
			update.caller.save(connection)
		}
		request := wire.NewRequest(getTask, wire.Object("taskId", wire.Get(m.Params(), "taskId")))
		reply := update.screen(request, wire.NewResult(nil, update.screenOutcome(m.Params())))
		if task := reply.Result(); task != nil {
			x.Sink.Notify(m.With(task, "params"))
		}
	}()
}
