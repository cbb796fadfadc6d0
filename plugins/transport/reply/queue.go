package reply

import (
	"slices"

	"github.com/wfmcp/wfmcp/pdk/transport"
)

// maxQueued bounds the messages of one session that wait for an earlier reply.
const maxQueued = 4096

// A Queue holds messages that must wait for an earlier request's reply.
type Queue struct{ waiting []transport.Outgoing }

// Push keeps a message, or fails it if there is no room.
func (q *Queue) Push(host *transport.Session, out transport.Outgoing) {
	if len(q.waiting) >= maxQueued {
		host.Fail(out.Exchange, transport.Unreachable, "too many messages are waiting for "+host.URL()+" to accept an earlier one")
	} else if err := out.Message.Keep(); err != nil {
		host.Fail(out.Exchange, transport.Unreachable, err.Error())
	} else {
		q.waiting = append(q.waiting, out)
	}
}

// Pop returns the oldest message, which the caller must drop.
func (q *Queue) Pop() (transport.Outgoing, bool) {
	if len(q.waiting) == 0 {
		return transport.Outgoing{}, false
	}
	out := q.waiting[0]
	q.waiting = q.waiting[1:]
	return out, true
}

// Remove drops an exchange's request, and reports whether it was waiting.
func (q *Queue) Remove(exchange int64) bool {
	i := slices.IndexFunc(q.waiting, func(out transport.Outgoing) bool { return out.Exchange == exchange })
	if i < 0 || exchange == 0 {
		return false
	}
	q.waiting[i].Message.Drop()
	q.waiting = slices.Delete(q.waiting, i, i+1)
	return true
}
