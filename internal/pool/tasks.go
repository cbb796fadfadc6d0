package pool

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wfmcp/wfmcp/internal/protocol"
	"github.com/wfmcp/wfmcp/internal/relay"
	"github.com/wfmcp/wfmcp/internal/wire"
)

const (
	// taskMemory is how long a task is kept in mind that names no lifetime.
	taskMemory = 24 * time.Hour
	maxTasks   = 10000 // for one session
)

// A task is work that an upstream goes on with after its reply. It keeps its
// session alive, and on a shared session it stays its own client's.
type task struct {
	client  *relay.Client
	token   string
	running bool
	expires time.Time
}

// visibleTo reports whether a client may see the task. Modern clients have no
// session, so theirs belong to the principal.
func (t *task) visibleTo(client *relay.Client) bool {
	return t.client == client || t.client.Principal == client.Principal && !t.client.HasSession() && !client.HasSession()
}

func taskID(m *wire.Message) string {
	if m == nil || !strings.HasPrefix(m.Method, "tasks/") && m.Method != protocol.TaskStatus {
		return ""
	}
	return wire.String(wire.Get(m.Params(), "taskId"))
}

// taskSession returns the session that runs the task that a request is about.
func (c *Connection) taskSession(client *relay.Client, m *wire.Message) *Session {
	if id := taskID(m); id != "" {
		for s := range c.sessions {
			if t := s.tasks[id]; t != nil && t.visibleTo(client) && s.ctx.Err() == nil {
				return s
			}
		}
	}
	return nil
}

// taskOf returns the task that an upstream's message says it belongs to.
func (s *Session) taskOf(m *wire.Message) *task {
	if m.Method == protocol.TaskStatus {
		return s.tasks[taskID(m)]
	}
	return s.tasks[wire.String(wire.Get(m.Meta(), protocol.MetaRelatedTask, "taskId"))]
}

// guardTasks keeps a client to its own tasks. It returns nil once it has replied.
func (s *Session) guardTasks(call *relay.Call) *relay.Call {
	if s.Private() || !strings.HasPrefix(call.Message.Method, "tasks/") {
		return call
	}
	if err := wire.Unambiguous(call.Message.Params(), "taskId"); err != nil {
		call.Fail(err)
		return nil
	}
	foreign := func(id string) bool {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		t := s.tasks[id]
		return t != nil && !t.visibleTo(call.Client) || t == nil && s.several && !s.server.Modern()
	}
	if call.Message.Method == protocol.ListTasks {
		return call.OnReply(func(reply *wire.Message) {
			call.Reply(reply.Map(func(listed []byte) []byte {
				if foreign(wire.String(wire.Get(listed, "taskId"))) {
					return nil
				}
				return listed
			}, "result", "tasks"))
		})
	}
	if id := taskID(call.Message); foreign(id) {
		call.Fail(wire.Errorf(wire.InvalidParams, "task not found: %.100q", id))
		return nil
	}
	return call
}

// noteTask learns from a reply that a task has begun or ended. The connection is locked.
func (s *Session) noteTask(ex *exchange, reply *wire.Message) {
	request, result := ex.call.Message, reply.Result()
	if id := taskID(request); id != "" {
		if t := s.tasks[id]; t != nil && request.Method == protocol.TaskResult {
			s.finishTask(t)
		}
		s.noteTaskStatus(result)
		return
	}
	created, lifetime := result, "ttlMs"
	if !s.server.Modern() {
		// Looking at the request first spares other calls a search of their result.
		if !bytes.Contains(request.Params(), []byte(`"task"`)) {
			return
		}
		created, lifetime = wire.Get(result, "task"), "ttl"
	} else if reply.ResultType() != "task" {
		return
	}
	id := wire.String(wire.Get(created, "taskId"))
	if s.hasTasks(); id == "" || len(s.tasks) >= maxTasks {
		return
	}
	t := &task{client: ex.call.Client, token: ex.token, running: true, expires: time.Now().Add(taskMemory)}
	if ms, err := strconv.ParseInt(string(wire.Get(created, lifetime)), 10, 32); err == nil && ms > 0 {
		t.expires = time.Now().Add(time.Duration(ms) * time.Millisecond)
	}
	if s.tasks[id] = t; t.token != "" {
		s.tokens[t.token] = ex
	}
	s.noteTaskStatus(created)
}

func (s *Session) noteTaskStatus(state []byte) {
	t, status := s.tasks[wire.String(wire.Get(state, "taskId"))], wire.String(wire.Get(state, "status"))
	if t != nil && slices.Contains([]string{"completed", "failed", "cancelled"}, status) {
		s.finishTask(t)
		s.lastUsed = time.Now() // which leaves time to fetch the result
	}
}

func (s *Session) finishTask(t *task) {
	if t.running {
		t.running = false
		delete(s.tokens, t.token)
	}
}

// hasTasks forgets expired tasks, and reports whether any of the rest runs.
func (s *Session) hasTasks() (running bool) {
	for id, t := range s.tasks {
		if time.Now().After(t.expires) || t.client.Gone.Load() {
			s.finishTask(t)
			delete(s.tasks, id)
		}
		running = running || t.running
	}
	return running
}
